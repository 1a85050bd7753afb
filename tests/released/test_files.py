"""Files that the releases wrote still open whole, and do what they did then.

Both were numbered 0.1.0. The folder of that name is from 9b950eb, and the later one is f5d9aa0.
"""

import json
import shutil
import tomllib
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from speech.data.manifest import read_manifest
from speech.data.pairs import read_pairs
from speech.formats.json_reader import ESTIMATED_TIMES
from speech.models.birnn.model import BiRNN
from speech.models.seq2seq.model import Seq2Seq
from speech.models.trigger.model import Trigger
from speech.models.whisper.adapters import WhisperAdaptation
from speech.models.whisper.checkpoint import load_whisper
from speech.settings import flattened
from speech.training.config import nested, presets, read_recipe
from speech.training.recognizers.birnn import SpeechRecipe
from speech.training.text.seq2seq import TextRecipe
from speech.transcribe.speakers.embedding import load_embedder
from tests.sounds import DATA, spoken

OLD = Path(__file__).parent / "0.1.0"
EXPECTED = json.loads((OLD / "expected.json").read_bytes())
LATER = OLD.with_name("f5d9aa0")
EXPECTED |= json.loads((LATER / "expected.json").read_bytes())
RECIPES = json.loads((LATER / "recipes.json").read_bytes())


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("recognizer", partial(BiRNN.load, dtype=torch.float32)),
        ("text", Seq2Seq.load),
        ("wake", Trigger.load),
    ],
)
def test_every_weight_is_loaded(name, load):
    path = OLD / f"{name}.safetensors"
    loaded = load(path, torch.device("cpu")).state_dict()
    saved = {key: tensor.to(loaded[key].dtype) for key, tensor in load_file(path).items()}
    torch.testing.assert_close(loaded, saved, rtol=0, atol=0)


def test_the_recognizer_hears_the_same(cli):
    model = ["--model", OLD / "recognizer.safetensors"]
    _, out, _ = cli("transcribe", DATA / "command.ogg", *model, "-f", "json", "--word-timestamps")
    (now,), (then,) = json.loads(out)["segments"], EXPECTED["recognizer"]
    assert now.keys() >= then.keys()
    assert now["words"] == [pytest.approx(word, abs=0.1) for word in then["words"]]


def test_the_text_model_answers_the_same(cli):
    assert cli("generate", OLD / "text.safetensors", "two")[:2] == (0, EXPECTED["text"])


def test_the_wake_model_wakes_the_same(cli):
    listen = ["listen", "--wake", OLD / "wake.safetensors", "--no-confirm", "--no-command"]
    _, out, _ = cli(*listen, "--json", "--input", DATA / "wake.ogg")
    now, then = json.loads(out), json.loads(EXPECTED["wake"])
    assert {key: now[key] for key in then} == pytest.approx(then, abs=0.02)


def test_an_adapter_is_merged_whole_and_writes_the_same(cli, tiny_folder):
    path = LATER / "adapter.safetensors"
    stock, adapted = (load_whisper(tiny_folder).decoder for _ in range(2))
    WhisperAdaptation.load(path).merge_into(adapted)
    saved, before, after = load_file(path), stock.state_dict(), adapted.state_dict()
    changed = {
        name.removesuffix(".weight") for name in before if not before[name].equal(after[name])
    }
    assert {f"{layer}.{part}" for layer in changed for part in ("up", "down")} == saved.keys()
    assert "Rivver" in EXPECTED["adapter"]  # which the stock model cannot know
    assert cli("transcribe", DATA / "river.ogg", "--model", path)[:2] == (0, EXPECTED["adapter"])


def test_the_speaker_model_hears_the_same_voice(cli):
    path = LATER / "speakers.safetensors"
    (vector,) = load_embedder(str(path), torch.device("cpu"))(
        [spoken("river")], [(0, np.arange(99))]
    )
    assert vector @ np.array(EXPECTED["speakers"]) > 0.99
    flags = ["--model", "tiny", "--speakers", "1", "--speaker-model", path]
    assert cli("transcribe", DATA / "river.ogg", *flags)[1].startswith("Speaker 1: A small boat")


def within(then, now):
    """`now`, without the keys that were added since."""
    if isinstance(then, dict):
        return {key: within(value, now[key]) for key, value in then.items()}
    if isinstance(then, list):
        return [within(*pair) for pair in zip(then, now, strict=True)]
    return now


@pytest.mark.parametrize(
    "path",
    sorted(OLD.parent.glob("*/transcript-*.json")),
    ids=lambda p: p.parent.name + p.stem[10:],
)
def test_a_transcript_keeps_every_value(cli, path):
    then = json.loads(path.read_bytes())
    status, out, _ = cli("convert", path, "-f", "json")
    now = json.loads(out)
    now["warnings"] = [warning for warning in now["warnings"] if warning != ESTIMATED_TIMES]
    assert (status, within(then, now)) == (0, then)


@pytest.mark.parametrize("name", sorted(RECIPES.keys() & presets().keys()))
def test_a_preset_has_the_settings_that_its_runs_were_begun_with(name):
    kind = TextRecipe if "kind" in RECIPES[name] else SpeechRecipe
    then = RECIPES[name] | ({"data.language_model": False} if name == "parakeet-birnn" else {})
    assert kind(**nested(read_recipe(name))) == kind(**nested(then))


def test_manifests_keep_every_field():
    whole, _, span = read_manifest(OLD / "train.jsonl")
    assert (whole.id, whole.offset_s, whole.duration_s) == ("wake.ogg", None, 0.731)
    assert (span.offset_s, span.duration_s, span.speaker) == (0.05, 1.15, "Zoë")
    assert (span.text, span.path.samefile(DATA / "other-wake.ogg")) == ("Good morning robot.", True)
    pair = read_pairs(OLD / "pairs.jsonl")[1]
    assert (pair.id, pair.source, pair.targets) == ("pairs.tsv:3", "two", ("deux",))


@pytest.mark.parametrize("config", ["config.toml", "run/settings.toml"])
def test_an_interrupted_run_ends_as_it_would_have(cli, tmp_path, config):
    run = shutil.copytree(OLD / "run", tmp_path / "run")
    status, _, err = cli("train", OLD / config, "--data", OLD, "-o", run, "--device", "cpu")
    assert status == 0, err
    history = [json.loads(line) for line in (run / "history.jsonl").read_text().splitlines()]
    assert history[0] == EXPECTED["run"][0]  # with its minutes, so it was not trained again
    for now, then in zip(history, EXPECTED["run"], strict=True):
        keys = "step", "train/loss", "dev/loss"
        assert [now[key] for key in keys] == pytest.approx([then[key] for key in keys], rel=1e-3)
    now, then = (tomllib.loads((f / "settings.toml").read_text()) for f in (run, OLD / "run"))
    assert flattened(now).items() >= flattened(then).items()
    assert (run / "model.safetensors").exists()
