import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch

import speech
from speech.engines.ctc_timed import CtcTimedEngine
from speech.models.checkpoint import shipped_model
from speech.models.whisper.checkpoint import find_checkpoint
from tests.sounds import DATA, RATE, TEXTS, errors, joined, melody, noise


@pytest.fixture(scope="module")
def hybrid():
    return speech.load("base", device="cpu")


@pytest.fixture(scope="module")
def plain(hybrid):
    return speech.load("base", device="cpu", ctc=False)


def altering(monkeypatch, engine, change):
    """Whisper's first readings pass through `change`."""
    search, calls = engine.search, []

    def altered(clips, *rest, **settings):
        readings = search(clips, *rest, **settings)
        if not clips or calls:
            return readings
        calls.append(1)
        return [replace(reading, words=change(reading.words)) for reading in readings]

    monkeypatch.setattr(engine, "search", altered)


def test_only_the_encoder_that_it_was_trained_on_gets_the_head(hybrid, recognizer, tmp_path):
    assert isinstance(hybrid._engine, CtcTimedEngine)
    assert not isinstance(recognizer._engine, CtcTimedEngine)
    assert not isinstance(speech.load("base", ctc=False)._engine, CtcTimedEngine)
    folder = shutil.copytree(find_checkpoint("base"), tmp_path / "tuned")
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    weights["model.encoder.layers.5.fc2.bias"] = weights["model.encoder.layers.5.fc2.bias"] + 0.01
    safetensors.torch.save_file(weights, tmp_path / "new")
    (tmp_path / "new").replace(folder / "model.safetensors")
    assert not isinstance(speech.load(folder)._engine, CtcTimedEngine)


def test_the_shipped_model_is_small_and_transcribes_by_itself():
    assert shipped_model("birnn-en").stat().st_size < 12e6
    results = speech.load("birnn-en").transcribe_many(DATA / f"{name}.ogg" for name in TEXTS)
    assert errors(" ".join(TEXTS.values()), " ".join(result.text for result in results)) <= 4


def test_the_text_is_whispers_and_the_times_are_the_sounds(hybrid, plain):
    audio, spans = joined(*TEXTS)
    heard = hybrid.transcribe(audio, sample_rate=RATE)
    assert heard.text == plain.transcribe(audio, sample_rate=RATE).text
    np.testing.assert_allclose([(s.start, s.end) for s in heard.segments], spans, atol=0.15)
    assert not heard.dropped


@pytest.mark.parametrize("task", ["transcribe", "translate"])
def test_other_languages_do_not_use_the_head(hybrid, plain, task):
    german = DATA / "german.ogg"
    assert hybrid.transcribe(german, task=task) == plain.transcribe(german, task=task)


def test_a_foreign_sentence_in_an_english_file_is_kept(hybrid, plain):
    heard = hybrid.transcribe(DATA / "german.ogg", language="en")
    assert len(heard.text.split()) > 4
    assert not heard.dropped


@pytest.mark.parametrize("vad", [True, False])
def test_noise_and_music_give_no_words(hybrid, vad):
    for sound in (noise(8), melody(), noise(5, 1e-4)):
        assert hybrid.transcribe(sound, sample_rate=RATE, language="en", vad=vad).text == ""


def test_a_model_in_use_is_not_loaded_again(hybrid, plain):
    assert speech.load("base", device="cpu")._engine is hybrid._engine
    assert plain._engine is hybrid._engine.whisper


@pytest.mark.parametrize("change", [lambda words: words[:-8], lambda words: words + words[-8:]])
def test_skipped_speech_is_read_again_and_a_doubled_phrase_goes(hybrid, monkeypatch, change):
    altering(monkeypatch, hybrid._engine.whisper, change)
    heard = hybrid.transcribe(joined("river", "train")[0], sample_rate=RATE)
    assert errors(f"{TEXTS['river']} {TEXTS['train']}", heard.text) == 0
