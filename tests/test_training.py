import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import safetensors.torch
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st

from speech.cli.main import main
from speech.models.birnn.model import BiRNN
from speech.models.checkpoint import Checkpoint, trained_model
from speech.nn.batches import plan
from speech.text import ngram
from speech.training import batching
from speech.training.config import TrainingConfig, presets, read_overrides, read_recipe, recipes
from speech.training.optimizers import orthogonalized
from speech.training.recipe import build_task
from speech.training.run_folder import RunFolder
from speech.training.schedule import learning_rate
from tests import toys
from tests.sounds import RATE, cut, noise
from tests.test_trained_model import TORCHRUN, evaluate

RANDOM = ["augment.speeds=[0.9,1.1]", "augment.frequency_masks=1", "augment.time_masks_per_s=1"]
SHORT = ["training.epochs=3", "training.save_every_s=0", *RANDOM]


def same_weights(first, second):
    a, b = (safetensors.torch.load_file(f"{run}/model.safetensors") for run in (first, second))
    return all(torch.equal(a[name], b[name]) for name in a)


def failing_on(monkeypatch, owner, name, calls, fault):
    """On those calls, counted from 1, pass the method's result through `fault`."""
    method, count = getattr(owner, name), iter(range(1, 10**6))

    def patched(*arguments):
        result = method(*arguments)
        return fault(result) if next(count) in calls else result

    monkeypatch.setattr(owner, name, patched)


def raising(error):
    def fault(_):
        raise error

    return fault


@given(st.lists(st.floats(0.1, 30), max_size=60), st.floats(1, 100), st.none() | st.integers(0, 9))
def test_batches_hold_everything_once_within_their_size(sizes, limit, seed):
    batches = plan(sizes, limit, seed)
    assert sorted(index for batch in batches for index in batch) == list(range(len(sizes)))
    assert all(len(b) == 1 or len(b) * max(sizes[i] for i in b) <= limit for b in batches)


def test_the_clock_lowers_the_rate_only_of_a_run_that_is_late():
    free, timed = (TrainingConfig(epochs=10, time_budget_min=m) for m in (0, 10))
    for epoch in range(10):
        assert learning_rate(timed, 999, epoch, 60 * epoch) == learning_rate(free, 999, epoch, 0)
    assert learning_rate(timed, 999, 2, 594) == pytest.approx(free.learning_rate / 25)


@pytest.fixture(scope="module")
def whole(toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    assert main([*toy.train, "-o", str(folder), *SHORT]) == 0
    return folder


@pytest.mark.parametrize(
    ("owner", "name", "call"),
    [
        (BiRNN, "forward", 4),
        (BiRNN, "forward", 13),
        (Checkpoint, "save", 2),
        (RunFolder, "write_model", 1),
    ],
)
def test_an_interrupted_run_ends_with_the_same_weights(
    cli, toy, whole, monkeypatch, owner, name, call
):
    failing_on(monkeypatch, owner, name, [call], raising(KeyboardInterrupt))
    assert cli(*toy.train, "-o", "broken", *SHORT)[0] == 130
    status, _, err = cli(*toy.train, "-o", "broken", *SHORT)
    assert status == 0
    assert "resuming" in err
    assert same_weights(whole, "broken")


def test_muon_and_residual_blocks_resume_to_the_same_weights(cli, toy, monkeypatch):
    command = [*toy.train, *SHORT, "model.front_end.blocks=1"]
    assert cli(*command, "-o", "adamw")[0] == 0
    command.append("training.optimizer=muon")
    assert cli(*command, "-o", "whole")[0] == 0
    failing_on(monkeypatch, BiRNN, "forward", [13], raising(KeyboardInterrupt))
    assert cli(*command, "-o", "broken")[0] == 130
    assert "resuming" in cli(*command, "-o", "broken")[2]
    assert same_weights("whole", "broken")
    assert not same_weights("whole", "adamw")


@pytest.mark.parametrize("shape", [(16, 64), (96, 24), (20, 20)])
@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_muon_keeps_a_gradients_directions_and_evens_their_sizes(shape, scale):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    sizes = scale * torch.logspace(0, -2, min(shape))
    found = left.T @ orthogonalized(left * sizes @ right) @ right.T
    torch.testing.assert_close(found, found.diag().diag(), atol=1e-3, rtol=0)
    assert 0.6 < found.diag().min() < found.diag().max() < 1.3


def test_a_killed_process_resumes_to_the_same_weights(toy, tmp_path, monkeypatch):
    # The shared cache has features from another number of threads, which round differently.
    monkeypatch.setenv("SPEECH_CACHE", str(tmp_path / "first cache"))
    soundfile.write(tmp_path / "noise.wav", noise(3), RATE)
    settings = [*SHORT, "training.epochs=8", "data.subwords=12", f"augment.noise_dir={tmp_path}"]
    command = [sys.executable, "-m", "speech", *toy.train, "--threads", "1", *settings, "-o"]
    with subprocess.Popen([*command, tmp_path / "broken"]) as process:
        while process.poll() is None and not list(tmp_path.glob("broken/checkpoints/epoch-*")):
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "broken/model.safetensors").exists()
    subprocess.run([*command, tmp_path / "broken"], check=True)
    fresh = os.environ | {"SPEECH_CACHE": str(tmp_path / "cache")}
    subprocess.run([*command, tmp_path / "whole", "training.workers=1"], check=True, env=fresh)
    assert same_weights(tmp_path / "whole", tmp_path / "broken")


def test_a_run_does_not_resume_as_another(cli, toy, tmp_path):
    assert cli(*toy.train, "-o", "run", "training.epochs=1")[0] == 0
    before = (tmp_path / "run/model.safetensors").read_bytes()
    assert "model.dropout=0.05, not 0.5" in cli(*toy.train, "-o", "run", "model.dropout=0.5")[2]
    other = toys.write_recordings(tmp_path / "other", toys.sentences(16, seed=1))
    cli("prepare", "folder", "--source", other, "-o", "data")
    assert "other data" in cli(*toy.train, "-o", "run", "--data", "data")[2]
    assert (tmp_path / "run/model.safetensors").read_bytes() == before
    assert (
        cli("train", "run/settings.toml", "--data", toy.data, "-o", "again", "--device", "cpu")[0]
        == 0
    )
    assert same_weights("run", "again")


def test_a_run_resumes_with_another_search(cli, toy, whole):
    assert cli(*toy.train, "-o", "run", *SHORT, "training.time_budget_min=1e-9")[0] == 0
    assert cli(*toy.train, "-o", "run", *SHORT, "model.search.beam_size=3")[0] == 0
    assert same_weights(whole, "run")
    assert Checkpoint.load(trained_model("run")).config["search"]["beam_size"] == 3


def test_a_spawned_worker_makes_the_same_batches(toy, monkeypatch):
    monkeypatch.setattr(batching, "_START_METHOD", "spawn")
    task = build_task(str(toy.config), read_overrides(RANDOM), toy.data, torch.device("cpu"))
    here, there = (list(batching.load(task.train, [[0, 1], [2]], 0, 0, n)) for n in (0, 1))
    torch.testing.assert_close([b for _, b in there], [b for _, b in here], rtol=0, atol=0)


def test_a_spent_budget_gives_a_model_and_can_be_raised(cli, toy, tmp_path):
    status, _, err = cli(
        *toy.train, "-o", "run", "training.epochs=2", "training.time_budget_min=1e-9"
    )
    assert status == 0
    assert "time budget is spent" in err
    assert Checkpoint.load(tmp_path / "run/model.safetensors").kind == "birnn"
    cli(*toy.train, "-o", "run", "training.epochs=2")
    cli(*toy.train, "-o", "whole", "training.epochs=2")
    assert same_weights("run", "whole")


def test_init_keeps_what_was_learned_and_grows_the_vocabulary(cli, toy_model, tmp_path):
    source = toys.write_recordings(tmp_path / "new", toys.sentences(48, "abc\u0436"))
    cli("prepare", "folder", "--source", source, "-o", "data")
    tune = [
        "train",
        "custom",
        "--data",
        "data",
        f"init={toy_model}",
        "model.dropout=0",
        "training.warmup_steps=0",
    ]
    assert cli(*tune, "-o", "still", "training.epochs=1", "training.learning_rate=1e-12")[0] == 0
    old, new = Checkpoint.load(toy_model), Checkpoint.load(tmp_path / "still/model.safetensors")
    assert new.vocabulary.tokens == (*old.vocabulary.tokens, "\u0436")
    for name, weights in old.weights.items():
        torch.testing.assert_close(new.weights[name][: len(weights)], weights)
    quick = ["training.epochs=20", "training.batch_size=8", "training.learning_rate=1e-2"]
    assert cli(*tune, "-o", "tuned", *quick)[0] == 0
    assert evaluate(cli, "tuned", "data/train.jsonl")["cer"] < 5


def poisoned(losses):
    return losses | {"loss": losses["loss"] * torch.nan}


def test_a_loss_that_is_not_finite_is_named_and_skipped(cli, toy, monkeypatch, caplog):
    failing_on(monkeypatch, BiRNN, "forward", [2], poisoned)
    assert cli(*toy.train, "-o", "run", "training.epochs=1")[0] == 0
    assert "not finite; skipping speaker" in caplog.text
    assert all(
        w.isfinite().all() for w in safetensors.torch.load_file("run/model.safetensors").values()
    )


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (poisoned, "finite loss"),
        (raising(torch.OutOfMemoryError()), "out of memory on speaker"),
        (lambda _: torch.empty(1 << 60, dtype=torch.uint8), "out of memory on speaker"),
    ],
)
def test_a_run_that_cannot_go_on_spoils_no_checkpoint(cli, toy, monkeypatch, fault, cause):
    with monkeypatch.context() as patch:
        failing_on(patch, BiRNN, "forward", range(12, 999), fault)
        status, _, err = cli(*toy.train, "-o", "run", *SHORT)
    assert status == 1
    assert cause in err
    assert cli(*toy.train, "-o", "run", *SHORT, "training.batch_size=4")[0] == 0
    assert all(
        w.isfinite().all() for w in safetensors.torch.load_file("run/model.safetensors").values()
    )


def test_unusable_utterances_are_named_and_counted_first(cli, toy, tmp_path):
    rows = toys.rows(toy.data / "train.jsonl")
    rows = [row | {"audio_filepath": str(toy.data / row["audio_filepath"])} for row in rows]
    first = rows[0]
    bad = [
        first,
        first | {"id": "gone", "audio_filepath": "gone.wav"},
        first | {"id": "wordy", "text": "aa" * 20},
        first | {"id": "late", "offset": 60},
    ]
    toys.write_rows(tmp_path / "train.jsonl", rows + bad)
    toys.write_rows(tmp_path / "dev.jsonl", rows[:2])
    status, _, err = cli(*toy.train, "--data", tmp_path, "-o", "run", "training.epochs=1")
    assert status == 0
    before = err.partition("epoch 1")[0]
    for line in (
        f"1 with a duplicate id: {first['id']}",
        "1 with missing audio: gone",
        "1 too short for the text under CTC: wordy",
        "1 past the end of the audio: late",
    ):
        assert line in before
    assert len((tmp_path / "run/left-out.txt").read_text().splitlines()) == 4


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("training.epoch=3", "unknown key training.epoch (did you mean training.epochs?)"),
        ("epochs=3", "did you mean training.epochs?"),
        ("training.epochs=-1", "training.epochs is '-1'"),
        ("training.learning_rate=nan", "finite"),
        ("model.encoder.cell=rnn", "'lstm' or 'gru'"),
        ("model.encoder=3", "both as a value and as a table"),
        ("model.front_end.max_hz=30000", "half of sample_rate"),
        ("augment.noise_dir=absent", "augment.noise_dir"),
        ("oops", "key=value"),
    ],
)
def test_bad_settings_are_named(cli, toy, tmp_path, override, cause):
    status, _, err = cli(*toy.train, "-o", "run", override)
    assert status == 1
    assert cause in err
    assert not (tmp_path / "run").exists()


def test_a_config_extends_a_recipe(cli, tmp_path):
    (tmp_path / "a.toml").write_text('extends = "an4"\n[model.encoder]\nsize = 8')
    changes = {"model.language": "en", "training.time_budget_min": 44, "model.encoder.size": 8}
    assert read_recipe("a.toml") == read_recipe("birnn") | changes
    (tmp_path / "a.toml").write_text('extends = "a.toml"')
    assert "extends must be one of birnn" in cli("train", "a.toml", "--data", ".", "-o", "run")[2]


@pytest.mark.parametrize("weight", [0, 1])
def test_either_head_trains_alone(cli, toy, weight):
    settings = [f"model.ctc_weight={weight}", "model.encoder.cell=gru", "training.epochs=25"]
    assert cli(*toy.train, "-o", "run", *settings)[0] == 0
    assert evaluate(cli, "run", toy.data / "train.jsonl")["cer"] < 10
    again = [
        "train",
        "common-voice",
        "--data",
        toy.data,
        "-o",
        "again",
        "init=run/model.safetensors",
    ]
    assert (
        cli(*again, "training.epochs=1", "training.workers=0", "model.front_end.frame_ms=20")[0]
        == 0
    )


def test_cut_off_audio_is_neither_trained_on_nor_scored(cli, toy, toy_model, tmp_path, caplog):
    for name in ("whole", "cut"):
        soundfile.write(tmp_path / f"{name}.flac", noise(5), RATE)
    cut(tmp_path / "cut.flac", 0.5)
    rows = [{"audio_filepath": f"{n}.flac", "duration": 5, "text": "a"} for n in ("whole", "cut")]
    for split in ("train", "dev"):
        toys.write_rows(tmp_path / f"{split}.jsonl", rows)
    assert cli(*toy.train, "--data", ".", "-o", "run", "training.epochs=1")[0] == 0
    assert "cut.flac: only 2." in caplog.text
    assert toys.rows(tmp_path / "run/history.jsonl")[0]["step"] == 1
    assert "cut.flac: only 2." in cli("evaluate", toy_model, "dev.jsonl")[2]


def test_two_processes_train_one_model_over_gloo(cli, toy, tmp_path):
    command = [*TORCHRUN, *toy.train, "-o", "run", "training.batch_size=4"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "on 2 x cpu" in done.stderr
    assert done.stdout == "run/model.safetensors\n"
    sizes = [row["duration"] for row in toys.rows(toy.data / "train.jsonl")]
    assert toys.rows(tmp_path / "run/history.jsonl")[0]["step"] == -(-len(plan(sizes, 4)) // 2)
    assert evaluate(cli, "run", toy.data / "train.jsonl")["cer"] < 3


@pytest.mark.parametrize(
    "name", [name for name in presets() if not {"kind", "init"} & read_recipe(name).keys()]
)
@pytest.mark.gpu
def test_each_preset_overfits_when_shrunk(cli, toy, name):
    shrunk = """model.encoder.layers=1 model.encoder.size=32 model.decoder.size=32 model.dropout=0
        model.decoder.attention_size=16 model.front_end.channels=4 model.front_end.model=tiny
        model.front_end.layers=[1] augment.speeds=[1] augment.frequency_masks=0 training.workers=0
        augment.time_masks_per_s=0 training.batch_size=8 training.warmup_steps=10 training.average=1
        training.learning_rate=1e-2 training.epochs=40 data.cache=true data.subwords=0
        model.front_end.bands=16 model.decoder.embedding_size=8 training.average_of=last"""
    if read_recipe(name).get("model.front_end.kind") == "parakeet":  # too large for a test
        shrunk += " model.front_end.kind=whisper model.front_end.frame_ms=40"
    status, _, err = cli("train", name, "--data", toy.data, "-o", "run", *shrunk.split())
    assert status == 0, err
    assert evaluate(cli, "run", toy.data / "train.jsonl")["cer"] < 10
    assert f"`{name}`" in recipes()["birnn"].with_name("README.md").read_text()
    assert bool(Checkpoint.load(trained_model("run")).word_pairs) == (name == "birnn-en")


@pytest.mark.gpu
def test_the_shipped_model_adapts_to_new_recordings(cli, toy):
    quick = ["training.batch_size=8", "training.learning_rate=2e-3", "training.warmup_steps=2"]
    assert cli("train", "birnn-adapt", "--data", toy.data, "-o", "run", *quick)[0] == 0
    first, *_, last = toys.rows(Path("run/history.jsonl"))
    assert last["dev/ctc"] < first["dev/ctc"]
    before, after = (Checkpoint.load(trained_model(name)) for name in ("birnn-en", "run"))
    assert after.vocabulary == before.vocabulary
    assert after.word_pairs == before.word_pairs
    asked = ["train", "birnn-adapt", "--data", toy.data, "-o", "run", "data.language_model=true"]
    assert cli(*asked, *quick)[0] == 0
    after = Checkpoint.load(trained_model("run"))
    assert ngram.unpacked(after.word_pairs, "") > ngram.unpacked(before.word_pairs, "")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.gpu
def test_mixed_precision_on_cuda(cli, toy):
    assert cli(*toy.train, "-o", "run", "--device", "cuda")[0] == 0
    for device in ("cuda", "cpu"):
        assert evaluate(cli, "run", toy.data / "train.jsonl", "--device", device)["cer"] < 3


def test_a_decoder_and_a_language_model_can_be_added_and_are_then_kept(cli, toy):
    first = ["model.ctc_weight=1", "training.epochs=1"]
    assert cli(*toy.train, "-o", "ctc", *first)[0] == 0
    added = ["model.ctc_weight=0.5", "data.language_model=true", "training.save_float16=true"]
    assert cli(*toy.train, "-o", "both", "init=ctc", *added, "training.epochs=1")[0] == 0
    assert cli(*toy.train, "-o", "again", "init=both", "training.epochs=1")[0] == 0
    ctc, both, again = (
        Checkpoint.load(Path(n, "model.safetensors")) for n in ("ctc", "both", "again")
    )
    assert not ctc.word_pairs
    assert "decoder.output.weight" not in ctc.weights
    assert both.weights["decoder.output.weight"].dtype == torch.float16
    texts = [row["text"] for row in toys.rows(toy.data / "train.jsonl")]
    assert ngram.unpacked(again.word_pairs, "") == ngram.count_grams(texts, 2)
    assert cli("evaluate", "both", toy.data / "dev.jsonl")[0] == 0
