"""Clear speech with no words is decoded again, and reported if it still has none."""

import json

import numpy as np
import pytest
import torch

from speech.engines.engine import Capabilities, Engine, Recognition
from speech.formats.segments import Span, Word
from speech.transcribe.recognition import Checked
from speech.transcribe.recognizer import Recognizer
from speech.transcribe.untranscribed import Untranscribed
from tests.sounds import RATE, joined, noise

WORD_S = 0.25


class Deaf(Engine):
    """Writes a word in each quarter second with sound, but for the last seconds of long clips."""

    sample_rate, longest_clip_s, device = RATE, 30, torch.device("cpu")
    capabilities = Capabilities(("en",))

    def __init__(self, long_s, missed_s):
        self.long_s, self.missed_s = long_s, missed_s

    def memory_bytes(self, *_):
        return 1e6

    def encode(self, clips):
        return clips

    def decode(self, clips, *_):
        return [Recognition(self.words(clip), True, 0, 0, trimmed=True) for clip in clips]

    def words(self, clip):
        length_s = len(clip) / RATE
        starts_s = np.arange(0, length_s - self.missed_s * (length_s > self.long_s), WORD_S)
        return [
            Word(f" word{'abcdefg'[n % 7]}", at, min(at + WORD_S, length_s), 0.9)
            for n, at in enumerate(starts_s.tolist())
            if clip[round(at * RATE) :][: round(WORD_S * RATE)].std() > 0.005
        ]


def transcribe(engine, samples):
    return Recognizer(engine).transcribe(samples, sample_rate=RATE)


@pytest.mark.parametrize("long_s", [2.2, 30])
def test_speech_that_was_passed_over_gets_its_words(long_s):
    samples, ((_, end_s),) = joined("river")
    transcript = transcribe(Deaf(long_s, 1.8), samples[: round(3.5 * RATE)])
    words = [word for segment in transcript.segments for word in segment.words]
    assert words[-1].end > min(end_s, 3.5) - 0.3
    assert [word.start for word in words] == sorted(word.start for word in words)
    assert (transcript.untranscribed, transcript.warnings) == ((), ())


def test_speech_that_never_gets_words_is_reported_with_its_time():
    samples, ((start_s, end_s),) = joined("river")
    transcript = transcribe(Deaf(0, 99), samples)
    (span,) = json.loads(transcript.render("json"))["untranscribed"]
    assert span == pytest.approx({"start": start_s, "end": end_s}, abs=0.35)
    (warning,) = transcript.warnings
    assert warning.code == "untranscribed"
    assert f"{span['start']:.1f} to {span['end']:.1f} s" in warning


def test_a_gap_that_holds_only_a_filler_adds_nothing(monkeypatch):
    engine, filler = Deaf(2.2, 1.8), [Word(" um", 0, 0.3, 0.9)]
    words = engine.words
    monkeypatch.setattr(engine, "words", lambda it: words(it) if len(it) > 2.2 * RATE else filler)
    transcript = transcribe(engine, joined("river")[0][: round(3.5 * RATE)])
    assert transcript.text.startswith("word")
    assert ("um" in transcript.text, transcript.untranscribed) == (False, ())


def test_noise_is_not_reported():
    assert transcribe(Deaf(0, 99), noise(5)).untranscribed == ()


def test_where_chunks_overlap_the_words_of_either_will_do():
    record = Untranscribed()
    record.note(Checked([Word(" a", 17, 18, 1)], [], [Span(3, 5), Span(18.5, 20)]), None)
    record.note(Checked([Word(" b", 4, 5, 1)], []), 2)
    record.note(Checked([Word(" c", 19, 20, 1)], [], [Span(16.5, 18), Span(25, 27)]), None)
    assert record.spans == (Span(3, 5), Span(25, 27))
