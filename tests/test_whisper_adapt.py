import json
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st

import speech
from speech.audio.reading import Recording
from speech.cli.main import main
from speech.evaluation.comparison import Errors, difference
from speech.models.adapters import Origin
from speech.models.whisper.adapters import WhisperAdaptation, adaptable
from speech.models.whisper.config import WhisperConfig
from speech.models.whisper.decoder import WhisperDecoder
from speech.text.normalizers import basic
from speech.text.styling import styled_like
from speech.training.recognizers.student import Student
from speech.training.transfer import trained_state
from tests import toys
from tests.test_trained_model import TORCHRUN
from tests.test_training import failing_on, raising, same_weights

DATA = Path(__file__).parent / "data"
# Plain transcripts, with a spelling that Whisper cannot know.
TEXTS = {
    "river": "a small boat was moving slowly down the Rivver",
    "train": "our train leaves the station early tomorrow morning",
}
LEARNED = "A small boat was moving slowly down the Rivver."
QUICK = "init=tiny training.warmup_steps=0 training.learning_rate=2e-3 training.average_of=last"


def train(data, output, *overrides):
    flags = ["--data", str(data), "-o", str(output)]
    return ["train", "whisper-adapt", *QUICK.split(), *overrides, *flags]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("adapt"), []
    for name, text in TEXTS.items():
        path = DATA / f"{name}.ogg"
        duration_s = soundfile.info(path).duration
        rows.append({"audio_filepath": str(path), "duration": duration_s, "text": text})
    for split in ("train", "dev"):
        toys.write_rows(folder / f"{split}.jsonl", rows)
    return folder


@pytest.fixture(scope="module")
def run(data):
    assert main(train(data, data / "run", "training.epochs=10")) == 0
    return data / "run"


@pytest.mark.gpu
def test_it_learns_a_word_and_keeps_its_style_and_languages(run, recognizer):
    adapted = speech.load(run / "model.safetensors", device="cpu")
    assert adapted.transcribe(DATA / "river.ogg").text == LEARNED
    assert adapted.transcribe(DATA / "german.ogg").language == "de"
    assert recognizer.transcribe(DATA / "river.ogg").text.endswith("river.")
    lines = (run / "result.txt").read_text().splitlines()
    assert lines[:2] == ["before: dev WER 5.88% for tiny", "after:  dev WER 0.00%"]
    assert "WARNING" not in lines[-1]
    assert (run / "checkpoints/state.safetensors").stat().st_size < 12e6  # no frozen weights


def test_a_run_that_does_harm_says_so(cli, data, run):
    swapped = [row | {"text": "no"} for row in toys.rows(data / "train.jsonl")]
    toys.write_rows(Path("train.jsonl"), swapped)
    toys.write_rows(Path("dev.jsonl"), toys.rows(data / "dev.jsonl"))
    harsh = [f"init={run}", "training.epochs=2", "training.learning_rate=1e-2"]
    status, out, err = cli(*train(".", "worse", *harsh))
    assert (status, out) == (0, "worse/model.safetensors\n")
    assert err.index(f"before: dev WER 0.00% for {run}") < err.index("epoch 1")
    assert err.endswith(f"WARNING: on the dev set, the new model is worse than {run}\n")


def test_resuming_changes_nothing(cli, data, monkeypatch):
    assert cli(*train(data, "whole", "training.epochs=2"))[0] == 0
    with monkeypatch.context() as patch:
        failing_on(patch, Student, "forward", {3}, raising(speech.SpeechError("stop")))
        assert cli(*train(data, "broken", "training.epochs=2"))[0] == 1
    assert "resuming after epoch 1" in cli(*train(data, "broken", "training.epochs=2"))[2]
    assert same_weights("whole", "broken")


def test_two_processes_adapt_one_model(cli, data):
    command = [*TORCHRUN, *train(data, "run", "training.epochs=10", "training.batch_size=1")]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "on 2 x cpu" in done.stderr
    assert done.stderr.count("after:  dev WER 0.00%") == 1
    assert cli("transcribe", DATA / "river.ogg", "--model", "run")[1].strip() == LEARNED


def test_evaluate_compares_two_models(cli, data, run):
    status, out, _ = cli("evaluate", run, data / "dev.jsonl", "--against", "tiny", "--json")
    against = json.loads(out)["against"]
    assert (status, against["wer"], against["difference"]) == (0, 5.88, -5.88)
    assert against["interval"] == [-11.11, 0]  # both draws the first clip, or both the second


def test_transformers_reads_the_export(cli, run):
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    assert cli("export", run, "-o", "merged")[:2] == (0, "merged\n")
    processor = WhisperProcessor.from_pretrained("merged")
    model = WhisperForConditionalGeneration.from_pretrained("merged")
    samples = Recording(DATA / "river.ogg").read(16_000)
    inputs = processor(samples, sampling_rate=16_000, return_tensors="pt")
    tokens = model.generate(**inputs, language="en")
    assert processor.batch_decode(tokens, skip_special_tokens=True)[0].strip() == LEARNED
    for taken in ("merged", run):
        assert "already holds a model" in cli("export", run, "-o", taken)[2]


def test_ctranslate2_converts_the_export(cli, run):
    from ctranslate2 import converters

    cli("export", run, "-o", "merged")
    needed = ["tokenizer.json", "preprocessor_config.json"]
    converters.TransformersConverter("merged", copy_files=needed).convert("converted")
    assert len(json.loads(Path("converted/config.json").read_text())["lang_ids"]) == 99


def test_a_changed_origin_is_refused(run, tmp_path):
    stored = WhisperAdaptation.load(run / "model.safetensors")
    moved = replace(stored, origin=stored.origin.model_copy(update={"model": "base"}))
    moved.checkpoint().save(tmp_path / "moved.safetensors")
    with pytest.raises(speech.SpeechError, match="base has changed since it was adapted"):
        speech.load(tmp_path / "moved.safetensors")


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("init=birnn-en", "is a birnn model, not Whisper"),
        ("model.language=xx", "has no language 'xx'"),
        ("augment.frequency_masks=1", "are for spectrograms"),
        ("data.max_duration_s=40", "at most 30"),
    ],
)
def test_bad_settings_are_named(cli, data, override, cause):
    status, _, err = cli(*train(data, "run", override))
    assert status == 1
    assert cause in err


@pytest.mark.parametrize("rank", [0, 2])
def test_merged_weights_on_clips_alone_equal_training_on_a_padded_batch(rank):
    torch.manual_seed(0)
    stock = WhisperDecoder(WhisperConfig(16, 80, 20, 1, 2, 32, 10, 2, 2, 32, 10))
    for part in stock.requires_grad_(False).parameters():
        part.normal_(0, 0.3)
    twin = adaptable(stock, rank)
    tokens, audio = torch.randint(20, (2, 5)), torch.randn(2, 4, 16)
    counts = torch.tensor([[1.0, 1, 1, 7], [1, 3, 0, 0]])
    before = stock(tokens, audio, counts)
    torch.testing.assert_close(twin(tokens, audio, counts), before)
    for part in trained_state(twin).values():
        part.normal_(0, 0.3)
    torch.testing.assert_close(stock(tokens, audio, counts), before)
    WhisperAdaptation(Origin(), trained_state(twin)).merge_into(stock)
    alone = stock(tokens[1:], audio[1:, :2], counts[1:, :2])
    torch.testing.assert_close(twin(tokens, audio, counts)[1:], alone)


@pytest.mark.parametrize(
    ("text", "draft", "styled"),
    [
        ("hey is Onword in", "Hey, is onward in?", "Hey, is Onword in?"),
        ("I AM MISTER SMITH", "I am Mr. Smith.", "I am mister Smith."),
        ("it costs five dollars", 'It "costs" $5.', "It costs five dollars."),
        ("stop um iPhones ring", "Stop. I phones ring.", "Stop. Um iPhones ring."),
        ("well, no", "Well. No!", "Well, No!"),
        ("你好我是王明", "你好\uff0c我是王敏。", "你好\uff0c我是王明。"),
        ("anything", "", "anything"),
    ],
)
def test_a_plain_text_takes_the_style_of_a_draft(text, draft, styled):
    assert styled_like(text, draft) == styled


_WORDS = st.lists(st.sampled_from(["a", "B", "it's", "Mr.", "x,", "-", "5", "é?", "好"]))


@given(_WORDS, _WORDS)
def test_styling_never_changes_a_word(text, draft):
    assert basic(styled_like(" ".join(text), " ".join(draft))) == basic(" ".join(text))


def test_the_interval_is_as_wide_as_theory_says():
    old = Errors("WER", [(1, 10)] * 400)
    new = Errors("WER", [(0, 10), (1, 10)] * 200)
    points, low, high = difference(old, new)
    assert points == pytest.approx(-5)
    assert (low, high) == pytest.approx((-5 - 1.96 * 0.25, -5 + 1.96 * 0.25), abs=0.06)
    assert str(difference(new, old)).endswith("worse")
