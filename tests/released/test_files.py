"""Files that release 0.1.0 wrote still open whole, and do what they did then."""

import json
import shutil
import tomllib
from functools import partial
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from speech.data.manifest import read_manifest
from speech.data.pairs import read_pairs
from speech.models.birnn.model import BiRNN
from speech.models.seq2seq.model import Seq2Seq
from speech.models.trigger.model import Trigger
from speech.settings import flattened
from tests.sounds import DATA

OLD = Path(__file__).parent / "0.1.0"
EXPECTED = json.loads((OLD / "expected.json").read_bytes())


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
