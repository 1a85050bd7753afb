import io
import itertools
import subprocess
import sys
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch

import speech
from speech.transcribe import chunking
from tests.sounds import (
    DATA,
    RATE,
    TEXTS,
    cut,
    encode,
    errors,
    melody,
    noise,
    silence,
    spoken,
    words,
)


@pytest.fixture
def hear(recognizer):
    def transcribe(*parts, **options):
        return recognizer.transcribe(np.concatenate(parts), sample_rate=RATE, **options)

    return transcribe


def test_a_file(recognizer):
    transcript = recognizer.transcribe(DATA / "river.ogg")
    assert transcript.text == TEXTS["river"]
    assert (transcript.language, transcript.warnings) == ("en", ())
    assert transcript.duration == pytest.approx(len(spoken("river")) / RATE, abs=0.01)
    assert transcript.render("txt") == TEXTS["river"] + "\n"


@pytest.mark.parametrize("gain", [0.01, 30_000])
def test_level_does_not_matter(hear, gain):
    assert errors(TEXTS["train"], hear(spoken("train") * gain).text) == 0


def test_telephone_audio(recognizer, tmp_path):
    soundfile.write(tmp_path / "a.wav", spoken("letter", 8000), 8000, "ULAW")
    assert errors(TEXTS["letter"], recognizer.transcribe(tmp_path / "a.wav").text) <= 1


@pytest.mark.parametrize(
    "sound", [silence(0), silence(10), noise(20), melody(), spoken("garden")[4000:4320]]
)
def test_what_is_not_speech_gives_no_text(hear, sound):
    transcript = hear(sound)
    assert (transcript.text, transcript.segments, transcript.language) == ("", (), None)


def test_language_comes_from_the_speech_and_not_the_silence_before_it(hear):
    transcript = hear(silence(40), spoken("german"))
    assert transcript.language == "de"
    assert "berlin" in words(transcript.text)
    assert transcript.segments[0].start == pytest.approx(40, abs=0.3)


def test_translation(hear):
    text = hear(spoken("german"), language="German", task="translate").text
    assert {"berlin", "and", "have"} <= set(words(text))


def test_the_prompt_sets_spellings(hear):
    assert "7" in hear(spoken("garden"), initial_prompt="We planted 5 pear trees and 7 figs.").text
    assert "seven" in hear(spoken("garden"), initial_prompt="We planted seven pear trees.").text


@pytest.mark.parametrize("beam_size", [1, 4])
def test_a_batch_equals_its_files_alone(recognizer, beam_size):
    paths = sorted(DATA.glob("*.ogg"))
    together = list(recognizer.transcribe_many(paths, beam_size=beam_size))
    assert [t.language for t in together] == ["de" if p.stem == "german" else "en" for p in paths]
    for path, transcript in zip(paths, together, strict=True):
        if path.stem in TEXTS:
            alone = recognizer.transcribe(path, beam_size=beam_size)
            assert transcript.text == alone.text
            assert transcript.segments[-1].end == pytest.approx(alone.segments[-1].end, abs=0.05)
            assert errors(TEXTS[path.stem], transcript.text) <= 1


def test_word_times_follow_the_audio(hear):
    names, parts, spans = ["river", "train", "letter"], [silence(3)], []
    for name in names:
        start = sum(map(len, parts))
        loud = np.flatnonzero(np.abs(spoken(name)) > 0.02)
        spans.append(((start + loud[0]) / RATE, (start + loud[-1]) / RATE))
        parts += [spoken(name), silence(1.2)]
    transcript = hear(*parts)
    assert len(transcript.segments) == 3
    for segment, span in zip(transcript.segments, spans, strict=True):
        assert (segment.start, segment.end) == pytest.approx(span, abs=0.3)
        assert all(a.start < a.end <= b.start for a, b in itertools.pairwise(segment.words))


def test_real_repeats_survive(hear):
    transcript = hear(*[spoken("river"), silence(0.3)] * 9)
    assert errors(" ".join([TEXTS["river"]] * 9), transcript.text) <= 2


def test_no_word_is_lost_or_doubled_where_there_is_no_pause(hear, monkeypatch):
    monkeypatch.setattr(chunking, "_SHORT_PAUSE", 10_000)
    monkeypatch.setattr(chunking, "MAX_CHUNK_S", 7)
    heard = hear(*map(spoken, TEXTS)).text
    assert len(words(heard)) == len(words(" ".join(TEXTS.values())))
    assert errors(" ".join(TEXTS.values()), heard) <= 2


@pytest.mark.parametrize("fault", ["loops", "stops early"])
def test_a_chunk_that_the_model_gets_lost_in_is_read_again(recognizer, hear, monkeypatch, fault):
    read = recognizer._engine.decode

    def lost_once(*arguments):
        monkeypatch.undo()
        (reading,) = read(*arguments)
        if fault == "loops":
            return [replace(reading, words=reading.words[:3] * 9, ended=False)]
        return [replace(reading, words=reading.words[:3])]

    monkeypatch.setattr(recognizer._engine, "decode", lost_once)
    heard = hear(spoken("river"), silence(0.4), spoken("train")).text
    assert errors(f"{TEXTS['river']} {TEXTS['train']}", heard) == 0


def test_the_sides_of_a_call_come_apart_and_in_order(recognizer):
    call = np.zeros((12 * RATE, 2), np.float32)
    for name, channel, start_s in [("river", 1, 0), ("train", 0, 2), ("letter", 1, 8)]:
        call[start_s * RATE :, channel][: len(spoken(name))] = spoken(name)
    segments = recognizer.transcribe(call, sample_rate=RATE, channels="each").segments
    assert [(s.channel, words(s.text)) for s in segments] == [
        (2, words(TEXTS["river"])),
        (1, words(TEXTS["train"])),
        (2, words(TEXTS["letter"])),
    ]


def test_segments_come_before_the_recording_has_been_read(recognizer):
    read = []

    class Watched(np.ndarray):
        def astype(self, *arguments):
            read.append(len(self))
            return np.asarray(self).astype(*arguments)

    hour = np.tile(np.concatenate([spoken("river"), silence(3)]), 700).view(Watched)
    assert next(recognizer.stream(hour, sample_rate=RATE)).text == TEXTS["river"]
    assert 0 < sum(read) < 120 * RATE


def test_bytes_files_tensors_and_iterables_are_audio(recognizer):
    content, samples = (DATA / "river.ogg").read_bytes(), spoken("river")
    unseekable = SimpleNamespace(read=io.BytesIO(content).read)
    with (DATA / "river.ogg").open("rb") as file:
        sources = [content, file, unseekable, torch.from_numpy(samples)[None].bfloat16()]
        sources.append(iter(np.array_split(samples, 7)))
        results = recognizer.transcribe_many(sources, sample_rate=RATE, word_timestamps=True)
        assert [result.text for result in results] == [TEXTS["river"]] * 5


@pytest.mark.parametrize(
    ("audio", "options", "cause"),
    [
        (b"", {"temperature": 0}, "'temperature'; the options are sample_rate, language,"),
        (3, {}, "not int"),
        (None, {}, "not NoneType"),
        (io.StringIO(), {}, "binary mode"),
    ],
)
def test_wrong_arguments_name_the_right_ones(recognizer, audio, options, cause):
    with pytest.raises(TypeError, match=cause):
        recognizer.transcribe(audio, **options)


def test_a_stream_is_steady_reports_progress_and_can_be_cancelled(recognizer):
    audio = np.tile(np.concatenate([spoken("river"), silence(12)]), 20)
    fed, lags_s, reports, cancel = [], [], [], threading.Event()
    blocks = (fed.append(1) or block for block in np.array_split(audio, len(audio) // RATE))

    def follow():
        watch = {"cancel": cancel, "progress": lambda *done: reports.append(done)}
        for segment in recognizer.stream(blocks, sample_rate=RATE, language="en", **watch):
            lags_s.append(len(fed) - segment.end)
            if segment.end > 70:
                cancel.set()

    with pytest.raises(CancelledError):
        follow()
    assert max(lags_s) < 75
    assert len(fed) < 150
    assert [done_s for done_s, _ in reports] == sorted(done_s for done_s, _ in reports)
    assert reports[-1][0] > 70


def test_progress_ends_at_the_length(recognizer):
    reports = []
    heard = recognizer.transcribe(DATA / "river.ogg", progress=lambda *done: reports.append(done))
    assert reports[-1] == pytest.approx((heard.duration, heard.duration), abs=0.001)


def test_a_bad_file_does_not_end_a_batch(recognizer, tmp_path):
    bad, good = recognizer.transcribe_many([tmp_path / "gone.wav", DATA / "river.ogg"])
    assert isinstance(bad, speech.AudioError)
    assert good.text == TEXTS["river"]
    with pytest.raises(speech.AudioError, match=r"gone\.wav"):
        recognizer.transcribe(tmp_path / "gone.wav")


def test_streaming_warns_of_damage(recognizer, tmp_path):
    samples = np.concatenate([spoken("river"), silence(5)])
    path = cut(encode(tmp_path / "a.wav", samples, RATE, "wav", "pcm_s16le"), 0.6)
    with pytest.warns(UserWarning, match="cut off"):
        assert [segment.text for segment in recognizer.stream(path)] == [TEXTS["river"]]


def test_threads_can_share_a_recognizer(recognizer):
    paths = [DATA / f"{name}.ogg" for name in TEXTS]
    with ThreadPoolExecutor(3) as pool:
        texts = [transcript.text for transcript in pool.map(recognizer.transcribe, paths)]
    assert texts == [recognizer.transcribe(path).text for path in paths]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"language": "klingon"}, "klingon"),
        ({"task": "sing"}, "task"),
        ({"beam_size": 0}, "beam size"),
        ({"initial_prompt": "word " * 300}, "300 tokens"),
    ],
)
def test_bad_options(hear, options, cause):
    with pytest.raises(speech.SpeechError, match=cause):
        hear(silence(1), **options)


def test_importing_and_asking_for_help_do_not_load_torch():
    code = """
import sys, speech
from speech.cli.main import main
try:
    main(["transcribe", "--help"])
finally:
    assert not {"torch", "numpy"} & set(sys.modules)
"""
    assert "--beam-size" in subprocess.check_output([sys.executable, "-c", code], text=True)
