"""From Granite's frames to words, on frames that the tests write."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import speech
from speech.engines.ctc_words import Lattice
from speech.engines.granite import GraniteEngine
from speech.engines.settings import Decoding
from tests.granites import BYTES, KANA, PIECES, random_checkpoint, real_weights
from tests.sounds import RATE, TEXTS, errors, joined, melody, noise

BLANK = "<unk>"


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    folder = random_checkpoint(tmp_path_factory.mktemp("granite"))
    return GraniteEngine(folder, torch.device("cpu"), torch.float32)


def heard(engine, frames, *hotwords):
    """A frame is a piece, or several with their log-probabilities."""
    scores = np.full((len(frames), len(PIECES)), -30.0)
    for row, frame in zip(scores, frames, strict=True):
        for piece, score in (frame if isinstance(frame, dict) else {frame: 0}).items():
            row[PIECES.index(piece)] = score
    tokens = np.argsort(-scores, 1, stable=True)[:, :16]
    clip = Lattice(tokens, np.take_along_axis(scores, tokens, 1), np.zeros(8 * len(frames)))
    return engine.decode([clip], [Decoding(language="en", hotwords=hotwords)])[0].words


def text(engine, frames, *hotwords):
    return "".join(word.word for word in heard(engine, frames, *hotwords))


def test_repeats_merge_and_control_tokens_write_nothing(engine):
    frames = ["<|nospeech|>", " on", " on", BLANK, " on", "ward", BLANK, "."]
    assert text(engine, frames) == " on onward."


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ([" Kim", {".": -0.5}, BLANK, {".": -0.1}], " Kim."),
        ([" Kim", ".", BLANK, ".", BLANK, "."], " Kim..."),
        ([" Kim", {".": -0.1}, {" on": -0.4, " On": -1.2}], " Kim. On"),
        ([" Kim", {".": -0.7}, {" on": 0, " On": -6}], " Kim on"),
        ([" Kim", ",", {" On": -0.3, " on": -1.5}], " Kim, on"),
        ([" on", ",", " Kim"], " on, Kim"),
        ([" Kim", {BLANK: -0.4, "'": -1.2}, "s"], " Kim's"),
        ([" Kim", {BLANK: -0.4, "'": -1.2}, " on"], " Kim on"),
        ([" ", "a", ".", "m", ".", " on"], " a.m. on"),
    ],
)
def test_marks_and_capitals_agree(engine, frames, expected):
    assert text(engine, frames) == expected


def test_a_doubtful_word_is_kept_and_a_doubtful_mark_is_not(engine):
    assert text(engine, [" on", {BLANK: -0.4, " us": -1.2}, {BLANK: -0.4, ",": -1.2}]) == " on us"


def test_a_character_in_bytes_is_one_word(engine):
    assert [word.word for word in heard(engine, [KANA[0], *BYTES])] == [f" {KANA[0]}", "\u732b"]


def test_late_punctuation_does_not_stretch_its_word(engine):
    first, second = heard(engine, [" Kim", *[BLANK] * 20, ".", BLANK, " on"])
    assert first.word == " Kim."
    assert first.end < 0.5 < 1.5 < second.start


@pytest.mark.parametrize(
    ("frames", "hotword", "expected"),
    [
        ([" on", {"ward": 0, "word": -3}, "."], "onword", " onword."),
        ([" on", {"ward": 0, "word": -12}, "."], "onword", " onward."),
        ([" on", BLANK, " ", "word", " us"], "OnWord", " OnWord us"),
        ([" ", "O", "n", {"ward": 0, "word": -1}], "onword", " Onword"),
        ([" on", "word", " us"], "on word", " on word us"),
        ([" on", {"ward": 0, "word": -3}, "s"], "onword", " onwards"),
        ([" us", " on"], "US", " us on"),
        ([{" us": 0, " US": -1}, " on"], "US", " US on"),
        ([KANA[0], {KANA[1]: 0, BYTES[0]: -1}, *BYTES[1:]], "\u732b", f" {KANA[0]}\u732b"),
    ],
)
def test_a_hotword_is_written_where_it_is_nearly_heard(engine, frames, hotword, expected):
    assert text(engine, frames, hotword) == expected


FRAMES = st.lists(
    st.dictionaries(st.sampled_from([BLANK, *PIECES[-16:]]), st.floats(-9, 0), min_size=1),
    min_size=1,
    max_size=12,
)


@given(FRAMES)
def test_an_absent_hotword_changes_nothing(engine, frames):
    assert heard(engine, frames, "zzz", "-", "\udcff") == heard(engine, frames)


@given(FRAMES, st.lists(st.sampled_from(["onword", "on ward", "US", "Kim's", "\u732b", KANA])))
def test_words_stay_in_order_whatever_the_hotwords(engine, frames, hotwords):
    times = [at for word in heard(engine, frames, *hotwords) for at in (word.start, word.end)]
    assert times == sorted(times)
    assert all(0 <= at <= 0.08 * len(frames) + 1e-9 for at in times)


def test_what_granite_cannot_do_is_refused(engine):
    for decoding in ({"language": "nl"}, {"task": "translate"}, {"initial_prompt": "Hello"}):
        with pytest.raises(speech.SpeechError, match="this model"):
            engine.resolve(Decoding(**decoding))
    assert engine.resolve(Decoding(initial_prompt="Hello", optional_prompt=True))


@real_weights
def test_real_weights_transcribe_and_time_speech_and_ignore_noise():
    recognizer = speech.load("granite", device="cpu")
    samples, spans = joined("river", "train")
    transcript = recognizer.transcribe(samples, sample_rate=RATE)
    assert errors(f"{TEXTS['river']} {TEXTS['train']}", transcript.text) == 0
    assert transcript.language == "en"
    assert abs(transcript.segments[0].start - spans[0][0]) < 0.15
    assert abs(transcript.segments[-1].end - spans[1][1]) < 0.15
    for sound in (noise(5), melody()):
        assert not recognizer.transcribe(sound, sample_rate=RATE).text
