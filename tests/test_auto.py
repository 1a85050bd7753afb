"""Which model gets a clip. A random Granite stands in for the real one, and `tiny` for `base`."""

import numpy as np
import pytest

import speech
from speech.engines import loading
from speech.engines.engine import Recognition
from speech.engines.granite import GraniteEngine
from speech.engines.scheduled import ScheduledEngine
from speech.engines.whisper import WhisperEngine
from speech.formats.segments import Word
from speech.models import hub
from speech.models.downloads import DownloadError
from tests.granites import random_checkpoint
from tests.sounds import RATE, TEXTS, errors, silence, spoken


@pytest.fixture(scope="module")
def granite(tmp_path_factory):
    return random_checkpoint(tmp_path_factory.mktemp("granite"))


@pytest.fixture
def asked(monkeypatch, granite, tiny_folder):
    """The names that were looked for."""
    names = []

    def find_folder(name, _):
        names.append(name)
        return {"granite": granite, "base": tiny_folder}[name]

    monkeypatch.setattr(hub, "find_folder", find_folder)
    return names


def writers(transcript):
    return [*dict.fromkeys(segment.model for segment in transcript.segments)]


@pytest.mark.parametrize(
    ("options", "loaded"),
    [
        ({}, ["base", "granite"]),
        ({"language": "English"}, ["granite"]),
        ({"language": "nl"}, ["base"]),
        ({"task": "translate"}, ["base"]),
        ({"language": "en", "initial_prompt": "Good morning."}, ["base"]),
    ],
)
def test_only_what_is_used_is_loaded(asked, granite, options, loaded):
    transcript = speech.load().transcribe(spoken("river"), sample_rate=RATE, **options)
    assert asked == loaded
    assert writers(transcript) == [str(granite) if "granite" in loaded else "tiny"]


def test_a_change_of_language_changes_the_model(asked, granite, tiny_folder, monkeypatch):
    monkeypatch.setattr("speech.engines.auto.LANGUAGES", ("de",))
    samples = np.concatenate([spoken("river"), silence(3), spoken("german")])
    transcript = speech.load().transcribe(samples, sample_rate=RATE)
    assert writers(transcript) == ["tiny", str(granite)]
    assert errors(TEXTS["river"], transcript.segments[0].text) == 0
    assert transcript.model == f"{granite}, tiny@{tiny_folder.name}"


@pytest.mark.parametrize(("dutch", "language"), [(0.4, "nl"), (0.05, "de")])
def test_unsure_words_go_to_a_likely_language_that_granite_lacks(
    asked, monkeypatch, dutch, language
):
    odds = {"de": 1 - dutch, "nl": dutch}
    words = [Word(" ja", n / 2, (n + 1) / 2, 0.4) for n in range(6)]
    unsure = Recognition(words, ended=True, score=-0.9, no_speech=0, trimmed=True)
    monkeypatch.setattr(WhisperEngine, "detect_language", lambda _, clips: [odds] * len(clips))
    monkeypatch.setattr(GraniteEngine, "decode", lambda _, clips, *__: [unsure] * len(clips))
    transcript = speech.load().transcribe(spoken("river"), sample_rate=RATE)
    assert (transcript.language, writers(transcript) == ["tiny"]) == (language, language == "nl")


def test_whispers_flags_and_the_batch_size_reach_the_models(asked):
    auto = loading.load_engine("auto", skip_padding=False, batch_size=5)
    ScheduledEngine(auto).warm_up()
    assert asked == ["base", "granite"]
    assert [engine.fixed_batch_size for engine in auto._engines.values()] == [5, 5]
    assert not auto._engines["base"]._skip_padding


def test_without_a_network_base_does_it_all_and_says_so_once(monkeypatch, tiny_folder, caplog):
    def find_folder(name, _):
        if name == "granite":
            raise DownloadError(name, "no network")
        return tiny_folder

    monkeypatch.setattr(hub, "find_folder", find_folder)
    recognizer = speech.load()
    for language in (None, "en"):
        transcript = recognizer.transcribe(spoken("river"), sample_rate=RATE, language=language)
        assert errors(TEXTS["river"], transcript.text) == 0
    (message,) = caplog.messages
    assert "using Whisper base" in message
    assert "no network" in message
