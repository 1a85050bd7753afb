"""The names, arguments, flags, settings and routes of release 0.1.0 are still there."""

import json
import urllib.error
import urllib.request
from pathlib import Path

import pytest

import speech
from speech.training.config import presets, recipes
from tests.released import surface
from tests.serving import serving
from tests.sounds import DATA

OLD = Path(__file__).parent / "0.1.0"
RELEASED = json.loads((OLD / "surface.json").read_bytes())


def test_names_and_signatures():
    changed = {"load takes model='base'"}  # the changelog has the upgrade step
    assert set(RELEASED["python"]) - set(surface.python_facts()) == changed


def test_arguments_that_signatures_do_not_show(recognizer):
    clip = DATA / "command.ogg"
    options = {"language": "English", "task": "transcribe", "initial_prompt": "Hello."}
    options |= {"hotwords": ["light"], "beam_size": 1, "vad": False, "channels": "each"}
    assert "light" in recognizer.transcribe(clip, **options).text
    search = {"search": "joint", "ctc_weight": 0.5, "lm": None, "lm_weight": 0.5, "word_bonus": 1}
    trained = speech.load(str(OLD / "recognizer.safetensors"), **search)
    assert trained.transcribe(clip).text == "turn on the light"


def test_a_listeners_attributes():
    listener = speech.Listener(str(OLD / "wake.safetensors"), confirm=False, command=False)
    assert list(dict(listener.phrases)) == ["hey kitchen"]
    assert listener.state == "idle"
    assert listener.level_db < 0


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_flags(command):
    parser, then = surface.parser_of(command), RELEASED["commands"][command]
    lines = [f"{then['needs']} {flag}" for flag in ["", *then["flags"]]]
    lines += [f"{first} {then['needs'].partition(' ')[2]}" for first in then["first"]]
    assert not [line for line in lines if not surface.accepts(parser, line)]


def test_recipes():
    later = json.loads((OLD.with_name("f5d9aa0") / "recipes.json").read_bytes())
    assert not {*RELEASED["recipes"], *later} - set(recipes() | presets())


@pytest.mark.parametrize("kind", RELEASED["settings"])
def test_settings(cli, tmp_path, kind):
    settings = RELEASED["settings"][kind].items()
    (tmp_path / "a.toml").write_text("".join(f"{k} = {json.dumps(v)}\n" for k, v in settings))
    _, _, err = cli("train", "a.toml", "--data", ".", "-o", "run")
    assert ("needs init=" if kind == "trigger" else "train.jsonl") in err  # the next thing checked


def test_routes(recognizer):
    def status(path, body=None):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(server.url + path, body) as response:
                return response.status
        except urllib.error.HTTPError as error:
            with error:
                return error.code

    with serving(recognizer._engine) as server:
        for path in ("/", "/v1/models", "/v1/models/whisper-1"):
            assert status(path) == 200
        for path in ("/v1/audio/transcriptions", "/v1/audio/translations"):
            assert status(path, b"") == 400
        assert status("/v1/audio/other", b"") == 404
