"""Parakeet as an engine. SPEECH_TEST_PARAKEET=1 adds the real model, of 2.5 GB."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

import speech
from speech.engines.loading import load_engine
from speech.engines.parakeet import ParakeetClip
from speech.engines.settings import Decoding
from speech.formats.segments import Word
from speech.transcribe.unclear import UnclearSpeech
from tests.parakeets import CYRILLIC, GREEK, PIECES, WIDTH, random_checkpoint, real_weights
from tests.sounds import DATA, RATE, TEXTS, melody, noise, spoken


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return random_checkpoint(tmp_path_factory.mktemp("random"))


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    folder = random_checkpoint(tmp_path_factory.mktemp("transparent"), transparent=True)
    return load_engine(folder, device="cpu", precision="float32")


def clip(text, runner_up="", behind=0):
    """A frame for each letter, where "_" is the blank and "?" unknown. `behind` is in nats."""
    frames = torch.zeros(len(text), WIDTH)
    frames[:, len(PIECES) + 1] = 1  # every step lasts a frame
    for letters, logit in ((runner_up, 30 - behind), (text, 30)):
        for frame, letter in enumerate(letters):
            frames[frame, PIECES.index({"_": "<blank>", "?": "<unk>"}.get(letter, letter))] = logit
    return ParakeetClip(frames)


def decoded(engine, clip, detected="en", **options):
    settings = Decoding(**{"language": detected, "detected": "language" not in options} | options)
    return engine.decode([clip], [engine.resolve(settings)])[0].words


def text(words):
    return "".join(word.word for word in words)


def test_words_have_the_times_and_probabilities_of_their_tokens(engine):
    first, second = decoded(engine, clip("__ ab___. cd"))
    assert (first.word, first.start, first.end) == (" ab.", pytest.approx(0.24), pytest.approx(0.4))
    assert (second.word, second.end) == (" cd", pytest.approx(0.96))
    (unsure,) = decoded(engine, clip("ab", "xb"))
    assert unsure.probability == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("said", "runner_up", "behind", "expected"),
    [
        (" an cat", " an kat", 3, " an kat"),
        (" an cat", " an kat", 12, " an cat"),  # nothing like it was said
        (" an cats", " an kats", 3, " an cats"),  # it is only part of a word
        (" an ca", " an ka", 1, " an ca"),  # the clip ends before the hotword does
    ],
)
def test_a_hotword_wins_only_where_it_fits(engine, said, runner_up, behind, expected):
    assert text(decoded(engine, clip(said, runner_up, behind), hotwords=["kat"])) == expected


def test_a_hotword_goes_without_an_accent_that_the_model_lacks(engine):
    assert text(decoded(engine, clip(" cat", " kat", 3), hotwords=["k\u00e4t"])) == " kat"


def test_the_unknown_token_ends_a_greek_word_with_a_sigma(engine):
    said, expected = f" {GREEK}? {GREEK}", f" {GREEK}\u03c2 {GREEK}"
    assert text(decoded(engine, clip(said), "el")) == expected
    assert text(decoded(engine, clip(" a? a"))) == " a a"
    nearly = clip(said.replace("?", "_"), said, 3)
    assert text(decoded(engine, nearly, "el", hotwords=[f"{GREEK}\u03c2"])) == expected


def test_each_clip_of_a_batch_has_its_own_hotwords_and_language(engine):
    clips = [clip(" an cat", " an kat", 3)] * 2 + [clip(" da", f" {CYRILLIC}", 9)]
    settings = [
        Decoding(language="en", hotwords=["kat"]),
        Decoding(language="en"),
        Decoding(language="ru"),
    ]
    found = [text(each.words) for each in engine.decode(clips, settings)]
    assert found == [" an kat", " an cat", f" {CYRILLIC}"]


def test_a_named_language_keeps_its_script_and_loses_no_word(engine):
    assert text(decoded(engine, clip(f" {CYRILLIC}", " da", 9), language="en")) == " da"
    assert text(decoded(engine, clip(" da", f" {CYRILLIC}", 9), language="ru")) == f" {CYRILLIC}"
    with_name = f" {CYRILLIC} {CYRILLIC} ab"
    assert text(decoded(engine, clip(with_name), language="ru")) == with_name


def test_a_detected_language_changes_only_what_the_model_is_unsure_of(engine):
    assert text(decoded(engine, clip(f" {CYRILLIC}", " da", 0.1))) == " da"
    assert text(decoded(engine, clip(f" {CYRILLIC}", " da", 9))) == f" {CYRILLIC}"


def test_the_language_is_read_from_the_text(engine):
    texts = {"de": " das wetter ist heute sehr gut", "fr": " il fait beau dans le jardin", "en": ""}
    found = engine.detect_language([clip(f"{text}_") for text in texts.values()])
    assert [max(odds, key=odds.get) for odds in found] == list(texts)
    assert [sum(odds.values()) for odds in found] == pytest.approx([1, 1, 1])


@pytest.mark.parametrize(
    "flags",
    [
        ["--language", "Turkish"],
        ["--task", "translate"],
        ["--initial-prompt", "Hello."],
        ["--hotwords", "\u4e0a\u6d77"],
    ],
)
def test_what_parakeet_cannot_do_points_to_whisper(cli, folder, flags):
    status, out, err = cli("transcribe", DATA / "garden.ogg", "--model", folder, *flags)
    assert (status, out) == (1, "")
    assert "Whisper" in err


def test_nonsense_is_written_with_a_warning(cli, folder):
    status, out, err = cli("transcribe", DATA / "garden.ogg", "--model", folder, "-f", "json")
    result = json.loads(out)
    assert status == 0
    assert result["text"]
    (warning,) = result["warnings"]
    assert "Whisper" in warning
    assert warning in err


def test_speech_that_gave_no_words_is_decoded_again_in_halves(engine, monkeypatch):
    samples = np.concatenate([spoken("garden"), spoken("train")])
    lost = 0.8 * len(samples)
    monkeypatch.setattr(
        engine, "encode", lambda clips: [clip("_" if len(it) > lost else " ab_") for it in clips]
    )
    transcript = speech.Recognizer(engine).transcribe(samples, sample_rate=RATE, language="en")
    assert transcript.segments[-1].end > len(spoken("garden")) / RATE


@pytest.mark.parametrize(("sound", "expected"), [(melody(8), ""), (spoken("river"), "uh")])
def test_an_unsure_filler_is_kept_only_for_speech(engine, monkeypatch, sound, expected):
    monkeypatch.setattr(engine, "encode", lambda clips: [clip("uh", "xx", 0.1) for _ in clips])
    assert (
        speech.Recognizer(engine).transcribe(sound, sample_rate=RATE, vad=False, language="en").text
        == expected
    )


def test_a_live_session_warns_once(folder, caplog):
    session = speech.load(folder).live(sample_rate=RATE)
    for _ in range(2):
        session.feed(np.concatenate([spoken("garden"), np.zeros(RATE, "f4")]))
    session.finish()
    assert [record.message for record in caplog.records] == list(session.transcript().warnings)
    assert [record.code for record in caplog.records] == ["unclear_speech"]


@pytest.mark.parametrize(
    ("sentences", "warned"),
    [
        ([(30, 0.9)] + [(1, 0.4)] * 12, False),  # short replies in a conversation
        ([(300, 0.9), (10, 0.5)], True),
        ([(1, 0.4)], True),
        ([], False),
    ],
)
def test_doubt_takes_whole_sentences_or_most_of_the_speech(sentences, warned):
    doubt = UnclearSpeech("try another model")
    for count, probability in sentences:
        doubt.note([Word(" word", 0.4 * n, 0.4 * (n + 1), probability) for n in range(count)])
    assert bool(doubt.notices) == warned


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"model_type": "parakeet_ctc"}, "parakeet_tdt"), ({"num_decoder_layers": 3}, "do not fit")],
)
def test_another_architecture_is_refused(cli, folder, tmp_path, changes, cause):
    config = shutil.copytree(folder, tmp_path / "other") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    status, _, err = cli("transcribe", DATA / "garden.ogg", "--model", config.parent)
    assert status == 1
    assert cause in err


@real_weights
def test_the_real_model_loses_no_word_between_chunks_and_invents_none(cli):
    names = list(TEXTS) * 4
    soundfile.write("long.wav", np.concatenate([spoken(name) for name in names]), RATE)
    soundfile.write("music.wav", np.concatenate([melody(), noise(5)]), RATE)
    inputs = ["long.wav", "music.wav", DATA / "german.ogg"]
    cli("transcribe", *inputs, "--model", "parakeet", "-f", "json", "-o", "out")
    german, long, music = (
        json.loads(path.read_bytes()) for path in sorted(Path("out").glob("*.json"))
    )
    assert len(long["text"].split()) == sum(len(TEXTS[name].split()) for name in names)
    assert (long["language"], long["warnings"], music["text"]) == ("en", [], "")
    assert {segment["language"] for segment in german["segments"]} == {"de"}
