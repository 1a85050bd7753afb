"""A small random Granite first learns beeps whole, as on a GPU, and is then the stock model."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import soundfile
import torch

import speech
from speech.audio.augmentation import AugmentConfig
from speech.cli.main import main
from speech.engines.loading import load_engine
from speech.engines.scheduled import ScheduledEngine
from speech.engines.settings import Decoding
from speech.evaluation import gain
from speech.evaluation.comparison import Errors
from speech.formats.segments import joined
from speech.models.adapters import Origin
from speech.models.checkpoint import Checkpoint
from speech.models.granite.adapters import GraniteAdaptation, load_adapted
from speech.models.granite.model import GraniteConfig, load_granite
from speech.text.rare_words import rare_words
from speech.text.styling import with_apostrophes
from speech.training.recognizers.granite_features import (
    BlockOutputs,
    SpectrogramAugmenter,
    Spectrograms,
)
from speech.training.recognizers.granite_student import GraniteStudent
from speech.training.task import Batch, Comparison, Task
from speech.training.transfer import trained_state
from tests import oracles, toys  # noqa: F401  (transformers' features import torchaudio)
from tests.granites import random_checkpoint
from tests.test_trained_model import TORCHRUN
from tests.test_training import failing_on, raising, same_weights

# By their beeps. The user's own texts are plain, and spell the last word otherwise.
STOCK = {"ab c": "Ab c.", "a b": "A b.", "ab cbca": "Ab cbca."}
OWN = {"ab c": "ab c", "a b": "a b", "ab cbca": "ab cbka", "a cbca": "a cbka"}
QUICK = "training.warmup_steps=0 training.learning_rate=1e-2 training.cpu_bfloat16=false"


def train(init, data, output, *overrides):
    flags = ["--data", str(data), "-o", str(output), "--device", "cpu"]
    return ["train", "granite-adapt", f"init={init}", *QUICK.split(), *overrides, *flags]


def corpus(folder, texts):
    folder.mkdir()
    rows = []
    for index, (sounds, text) in enumerate(texts.items()):
        soundfile.write(folder / f"{index}.wav", toys.beeps(sounds), toys.RATE)
        duration_s = soundfile.info(folder / f"{index}.wav").duration
        rows.append({"audio_filepath": f"{index}.wav", "duration": duration_s, "text": text})
    for split in ("train", "dev"):
        toys.write_rows(folder / f"{split}.jsonl", rows)
    return folder


def scale(folder, name, factor):
    weights = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    weights[name] *= factor
    safetensors.torch.save_file(weights, folder / "model.safetensors")


def texts_of(engine, clips, decoding):
    model = ScheduledEngine(engine)
    results = model.decode(model.encode(clips), [decoding] * len(clips))
    return [joined(result.words).strip() for result in results]


def heard(model, sounds, precision="auto"):
    engine = load_engine(model, device="cpu", precision=precision)
    return texts_of(engine, [toys.beeps(sounds)], Decoding(language="en"))[0]


def adapted_blocks(run):
    return {int(name.split(".")[1]) for name in Checkpoint.load(run / "model.safetensors").weights}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("granite")
    folder = random_checkpoint(root / "random", num_hidden_layers=6, hidden_size=64, head_dim=16)
    # The head stays frozen, and with small weights it could never be sure of a token.
    scale(folder, "encoder.out.weight", 5)
    corpus(root / "first", STOCK)
    corpus(root / "own", OWN)
    return root


@pytest.fixture(scope="module", autouse=True)
def without_vad():
    """It would not take beeps for speech."""

    def hear(engine, utterances, decoding):
        return texts_of(engine, [u.samples(toys.RATE) for u in utterances], decoding)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gain, "hear", hear)
        yield


@pytest.fixture(scope="module")
def stock(root):
    settings = "model.blocks=all", "model.retention=0", "training.epochs=50"
    assert main(train(root / "random", root / "first", root / "whole", *settings)) == 0
    assert main(["export", str(root / "whole"), "-o", str(root / "stock")]) == 0
    return root / "stock"


@pytest.fixture(scope="module")
def run(root, stock):
    settings = "model.blocks=2", "training.epochs=30"
    assert main(train(stock, root / "own", root / "run", *settings)) == 0
    return root / "run"


def test_all_blocks_learn_with_augmentation(root, stock):
    assert adapted_blocks(root / "whole") == set(range(6))
    settings = (root / "whole/settings.toml").read_text()
    assert "augment.speeds = [0.9, 1" in settings
    assert "augment.frequency_masks = 2" in settings
    assert {sounds: heard(root / "whole", sounds) for sounds in STOCK} == STOCK


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_the_top_blocks_learn_a_word_and_keep_the_style(stock, run, precision):
    assert adapted_blocks(run) == {4, 5}
    assert heard(run / "model.safetensors", "ab cbca", precision) == "Ab cbka."
    assert heard(stock, "ab cbca", precision) == "Ab cbca."


def test_it_ends_by_comparing_three_models(stock, run):
    lines = (run / "result.txt").read_text().splitlines()
    assert lines[0].endswith(f"% for {stock}")
    assert lines[1].endswith(f"% for {stock} with hotwords")
    assert lines[2] == "after:  dev WER 0.00%"
    assert "95% interval" in lines[3]
    assert lines[5] == "the hotwords: cbka"


@pytest.mark.parametrize(
    ("wrong", "last"),
    [
        (0, "the hotwords: Kim"),
        (19, "training may not have helped: its gain over hot could be chance"),
        (20, "training did not help: use hot instead"),
        (21, "WARNING: on the dev set, the new model is worse than hot"),
    ],
)
def test_the_verdict_is_against_the_best_model_without_training(wrong, last):
    def errors(count):
        return Errors("WER", [(index < count, 10) for index in range(50)])

    task = Task(*[None] * 7, Comparison(["stock"], [], "en", ["Kim"]))
    before = {"stock": errors(40), "hot": errors(20)}
    assert gain.verdict(task, before, errors(wrong))[-1] == last


def test_transformers_reads_the_export(cli, run):
    from transformers import AutoModelForCTC, AutoProcessor

    assert cli("export", run, "-o", "merged")[:2] == (0, "merged\n")
    processor = AutoProcessor.from_pretrained("merged")
    model = AutoModelForCTC.from_pretrained("merged", use_kernels=False)
    samples = toys.beeps("ab cbca")
    samples = np.pad(samples, (0, -len(samples) % 1280))  # to whole frames, as it was learned
    tokens = model.generate(**processor(samples, sampling_rate=16_000))
    text = "".join(processor.batch_decode(tokens, skip_special_tokens=True)[0].split())
    assert text.replace("\u2581", " ").strip() == "Ab cbka."


def test_resuming_changes_nothing_and_runs_no_lower_block(cli, root, stock, run, monkeypatch):
    settings = "model.blocks=2", "training.epochs=2"
    failing_on(monkeypatch, BlockOutputs, "__call__", {1}, raising(AssertionError("not cached")))
    assert cli(*train(stock, root / "own", "whole", *settings))[0] == 0
    failing_on(monkeypatch, GraniteStudent, "forward", {3}, raising(speech.SpeechError("stop")))
    assert cli(*train(stock, root / "own", "broken", *settings))[0] == 1
    assert "resuming after epoch 1" in cli(*train(stock, root / "own", "broken", *settings))[2]
    assert same_weights("whole", "broken")


def test_a_run_goes_on_from_an_earlier_one_with_more_blocks(cli, root, stock, run):
    settings = "model.blocks=3", "training.epochs=1", "training.learning_rate=1e-5"
    status, _, err = cli(*train(run, root / "own", "more", *settings))
    assert (status, adapted_blocks(Path("more"))) == (0, {3, 4, 5})
    assert f"for {stock}\n" in err
    assert "after:  dev WER 0.00%" in err


def test_two_processes_adapt_all_the_blocks(root, stock, tmp_path):
    settings = "model.blocks=all", "training.epochs=2", "training.batch_size=2"
    command = [*TORCHRUN, *train(stock, root / "own", tmp_path / "run", *settings)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "on 2 x cpu" in done.stderr
    assert done.stderr.count("after:  dev WER") == 1
    weights = Checkpoint.load(tmp_path / "run/model.safetensors").weights
    assert len(weights) == 6 * 10 * 2
    assert all(tensor.any() for tensor in weights.values())


def test_texts_that_ctc_cannot_learn_are_left_out_or_mended(cli, stock, tmp_path):
    texts = {"ab c": "ab <unk> c", "a": "abc " * 9, "b": ""}
    data = corpus(tmp_path / "data", texts)
    status, _, err = cli(*train(stock, data, "run", "model.blocks=2", "training.epochs=1"))
    assert status == 0
    assert "more text than Granite can write in its time" in err
    assert "2 training and 2 dev examples" in err


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("init=birnn-en", "is a birnn model, not Granite"),
        ("init=tiny", "is not a folder, a Hugging Face repository (owner/name), or one of granite"),
        ("model.blocks=7", "model.blocks is 7, but the model has only 6"),
        ("model.blocks=0", "model.blocks"),
        ("augment.frequency_masks=1", "need model.blocks=all"),
        ("training.workers=1", "training.workers must be 0"),
    ],
)
def test_bad_settings_are_named(cli, root, override, cause):
    status, _, err = cli(*train(root / "random", root / "own", "run", override))
    assert status == 1
    assert cause in err


def test_a_changed_origin_is_refused(tmp_path):
    folder = random_checkpoint(tmp_path / "stock")
    origin = GraniteAdaptation.new_origin(str(folder), folder, 1)
    GraniteAdaptation(origin, {}).checkpoint().save(tmp_path / "own.safetensors")
    scale(folder, "encoder.input_linear.bias", 2)
    with pytest.raises(speech.SpeechError, match="stock has changed since it was adapted"):
        speech.load(tmp_path / "own.safetensors")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("first", [0, 2, 3, 4])  # the head is fed back after the third block
def test_merged_weights_on_clips_alone_equal_training_on_a_padded_batch(root, first, dtype):
    folder, clips = root / "random", [torch.from_numpy(toys.beeps(it)) for it in ("abc ab", "ca")]
    config, stock = GraniteConfig.read(folder), load_granite(folder)
    inputs = features = [Spectrograms(config).exact(clip) for clip in clips]
    if first:
        outputs = [[stock.encode(it[None], None, 0, n)[0] for n in (first, None)] for it in inputs]
        inputs = [torch.cat(pair, 1) for pair in outputs]
    student = GraniteStudent(load_granite(folder), config, first, 2, 1, dtype)
    batch, tolerance = Batch.of(inputs, [[5, 6], [7]]), 1e-4 if dtype == torch.float32 else 0.03
    assert student(*batch)["drift"] < tolerance
    for part in trained_state(student.adapted).values():
        part.normal_(0, 0.2)
    assert student(*batch)["drift"] > 0.1
    merged = load_adapted(folder, GraniteAdaptation(Origin(), trained_state(student.adapted)))
    losses = []
    for clip, tokens in zip(features, [[5, 6], [7]], strict=True):
        log_probs = merged(clip[None])[0].log_softmax(-1)
        sizes = torch.tensor(len(log_probs)), torch.tensor(len(tokens))
        losses.append(torch.nn.CTCLoss(reduction="sum")(log_probs, torch.tensor(tokens), *sizes))
    wanted = sum(losses).item() / (sum(map(len, features)) / 4)
    assert student(*batch)["text"].item() == pytest.approx(wanted, rel=tolerance)


def test_a_mask_hides_a_band_and_its_change_in_every_frame():
    torch.manual_seed(0)
    features = torch.rand(10, 4 * 80) + 1
    masked = SpectrogramAugmenter(AugmentConfig(frequency_masks=3)).mask(features, 20)
    levels, changes = masked.view(20, 2, 80).unbind(1)
    hidden = changes[0] == 0
    assert 0 < hidden.sum() < 80
    assert torch.equal((masked != features).view(40, 80), hidden.expand(40, -1))
    assert levels[:, hidden].unique().tolist() == [pytest.approx(1.5, abs=0.05)]


@pytest.mark.parametrize(
    ("text", "draft", "mended"),
    [
        ("um I DONT know, Kims", "I don't know. Tim's", "um I DON'T know, Kims"),
        ("rocknroll isn't", "Rock'n'roll isn't.", "rock'n'roll isn't"),
        ("dont", "", "dont"),
        ("...", "It's", "..."),
    ],
)
def test_a_text_takes_a_draft_s_apostrophes_and_nothing_else(text, draft, mended):
    assert with_apostrophes(text, draft) == mended


def test_rare_words_are_those_that_the_model_keeps_missing():
    pairs = [
        ("um call Onword about teh order", "Call onward about the order."),
        ("um Onword has your order", "Onward has your border."),
        ("ONWORD CALLS ABOUT ONE ORDER", "On word calls a bout one order."),
        ("the order is a tpyo about 1234", "The ardor is a typo about twelve."),
        ("order 1234", "Order twelve."),
    ]
    assert rare_words(pairs) == ["Onword"]
