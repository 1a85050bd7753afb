"""A toy set, overfitted and then used through the real commands."""

import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import soundfile
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import speech
from speech.evaluation.error_rates import describe, error_report
from speech.models import checkpoint
from tests import toys
from tests.sounds import RATE, silence

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
TORCHRUN += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
TORCHRUN += ["-m", "--", "speech"]


def evaluate(cli, *arguments):
    status, out, err = cli("evaluate", *arguments, "--json")
    assert status == 0, err
    return json.loads(out)


@pytest.mark.parametrize("search", ["greedy", "ctc", "attention", "joint"])
def test_every_search_has_learned_the_toy_set(cli, toy, toy_model, search):
    assert evaluate(cli, toy_model, toy.data / "train.jsonl", "--search", search)["cer"] < 3


def test_a_language_model_from_the_training_text(cli, toy, toy_model):
    manifest = toy.data / "train.jsonl"
    assert evaluate(cli, toy_model, manifest, "--lm", manifest)["cer"] < 3
    silenced = evaluate(cli, toy_model, manifest, "--lm", manifest, "--word-bonus", "-1000")
    assert silenced["wer"] == 100


def test_a_run_leaves_logs_curves_and_its_settings(toy_model):
    run = toy_model.parent
    history = toys.rows(run / "history.jsonl")
    assert history[-1]["dev/loss"] < history[0]["dev/loss"] / 3
    logged = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("dev/CER")
    assert [point.value for point in logged] == pytest.approx([row["dev/CER"] for row in history])
    assert (run / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert "training.epochs = 40" in (run / "settings.toml").read_text()


def test_the_model_is_the_mean_of_the_kept_epochs(toy_model):
    kept = sorted((toy_model.parent / "checkpoints").glob("epoch-*"))
    assert [path.stem for path in kept] == ["epoch-39", "epoch-40"]
    mean, first, second = map(safetensors.torch.load_file, [toy_model, *kept])
    for name in mean:
        torch.testing.assert_close(mean[name], (first[name] + second[name]) / 2)
    assert not torch.equal(first["ctc.weight"], second["ctc.weight"])


@pytest.mark.parametrize("rate", [8000, 44_100])
def test_word_times_come_from_ctc(toy_model, rate):
    transcript = speech.load(toy_model).transcribe(
        toys.beeps("cab ba", rate), sample_rate=rate, vad=False
    )
    assert transcript.text == "cab ba"
    starts = [word.start for segment in transcript.segments for word in segment.words]
    assert starts == pytest.approx([0.14, 0.94], abs=0.15)


def test_a_long_file_in_every_format(cli, toy_model, tmp_path):
    sound = np.concatenate([toys.beeps("abc"), silence(0.3)] * 30)
    soundfile.write(tmp_path / "long.flac", sound, RATE)
    flags = ["--model", toy_model.parent, "--no-vad", "-f", "all", "-o", "out"]
    assert cli("transcribe", "long.flac", *flags)[0] == 0
    assert len(list((tmp_path / "out").glob("[!.]*"))) == 5
    result = json.loads((tmp_path / "out/long.json").read_text())
    assert result["language"] == "und"
    assert result["text"].count("c") > 20
    assert result["segments"][-1]["end"] == pytest.approx(len(sound) / RATE, abs=1)


def test_plot(cli, toy, toy_model, tmp_path):
    soundfile.write(tmp_path / "a.wav", toys.beeps("cab"), RATE)
    assert cli("plot", toy_model, "a.wav", "-o", "a.svg")[:2] == (0, "a.svg\n")
    picture = (tmp_path / "a.svg").read_text()
    assert all(
        label in picture for label in ("waveform", "spectrogram", "CTC path", "attention", "cab")
    )
    assert "no audio after 9 s" in cli("plot", toy_model, "a.wav", "--offset", 9)[2]


def test_ranks_share_the_files_of_evaluate_and_transcribe(cli, toy, toy_model, tmp_path):
    manifest = toy.data / "dev.jsonl"
    alone = evaluate(cli, toy_model, manifest, "--hypotheses", "alone.jsonl")
    command = ["evaluate", toy_model, manifest, "--json", "--hypotheses", "shared.jsonl"]
    assert json.loads(subprocess.check_output([*TORCHRUN, *command, "--device", "cpu"])) == alone
    assert toys.rows(tmp_path / "shared.jsonl") == toys.rows(tmp_path / "alone.jsonl")

    folder = toy.root / "audio" / "speaker0"
    command = ["transcribe", "absent.wav", folder, "--model", toy_model, "--no-vad", "-o", "out"]
    done = subprocess.run([*TORCHRUN, *command, "--device", "cpu"], capture_output=True, text=True)
    assert done.returncode
    assert done.stderr.count("speech: absent.wav") == 1
    assert {p.stem for p in (tmp_path / "out").glob("[!.]*")} == {p.stem for p in folder.iterdir()}


def test_the_report_counts_kinds_and_aligns_the_worst():
    said, heard = ["One, two.", "a b c d e f", ""], ["one two", "a xx c e f g", "oh"]
    report = error_report(["good", "bad", "silent"], said, heard, "basic", 1)
    assert report["wer"] == 50
    assert [report[k] for k in ("substitutions", "deletions", "insertions")] == [1, 1, 2]
    lines = list(describe(report, 80))
    assert "normalizer: basic" in lines[0]
    assert lines[3:] == [
        "bad: 3 wrong",
        "said  a b  c d e f *",
        "heard a xx c * e f g",
        "        S    D     I",
    ]


def test_evaluate_gives_no_score_for_part_of_a_manifest(cli, toy, toy_model):
    rows = [
        *toys.rows(toy.data / "dev.jsonl"),
        {"audio_filepath": "gone.wav", "duration": 1, "text": "a"},
    ]
    status, out, err = cli("evaluate", toy_model, toys.write_rows(toy.data / "holed.jsonl", rows))
    assert (status, out) == (1, "")
    assert "1 with missing audio: gone.wav" in err


def test_evaluate_takes_whisper(cli, tmp_path):
    from tests.sounds import DATA, TEXTS, spoken

    duration = len(spoken("river")) / RATE
    row = {"audio_filepath": str(DATA / "river.ogg"), "duration": duration, "text": TEXTS["river"]}
    assert evaluate(cli, "tiny", toys.write_rows(tmp_path / "a.jsonl", [row]))["wer"] == 0


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"search": "greedy", "lm": "a.txt"}, "needs a beam"),
        ({"lm": "absent.arpa"}, "no such language model"),
        ({"ctc_weight": 2}, "ctc_weight is 2"),
        ({"skip_padding": False}, "padding mode"),
    ],
)
def test_settings_that_cannot_be_met(toy_model, settings, cause):
    with pytest.raises(speech.SpeechError, match=cause):
        speech.load(toy_model, **settings)


def test_whisper_refuses_a_trained_models_settings():
    with pytest.raises(speech.SpeechError, match="lm is for"):
        speech.load("tiny", lm="a.arpa")


def test_checkpoints_load_strictly(toy_model, tmp_path, monkeypatch):
    path = tmp_path / "model.safetensors"

    def refused(cause):
        with pytest.raises(speech.SpeechError, match=cause):
            speech.load(path)

    refused("no such model file")
    path.write_bytes(toy_model.read_bytes()[:-100])
    refused("damaged")
    torch.save({"a": torch.ones(1)}, path)
    refused("not a safetensors file")
    safetensors.torch.save_file({"a": torch.ones(1)}, path)
    refused("not written by speech")
    stored = checkpoint.Checkpoint.load(toy_model)
    del stored.weights["ctc.bias"]
    stored.save(path)
    refused(r"ctc\.bias")
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "FORMAT_VERSION", 99)
        stored.save(path)
    refused("format version 99")
