"""A GPU gives what the CPU does. Without one, these are skipped."""

import os
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import pytest
import torch

from benchmarks.random_models import LETTERS, birnn, read_whisper, save_whisper, sound
from speech.decoding.hotwords import Hotwords
from speech.engines.options import Options
from speech.engines.parakeet import ParakeetEngine
from speech.models.birnn.config import BiRNNConfig, SearchConfig
from speech.models.birnn.search import search
from speech.models.checkpoint import Checkpoint, shipped_model
from speech.models.seq2seq.codec import Codec
from speech.models.seq2seq.config import Seq2SeqConfig
from speech.models.seq2seq.generation import generate
from speech.models.seq2seq.model import Seq2Seq
from speech.models.trigger.config import SAMPLE_RATE
from speech.models.trigger.model import Trigger, phrase_batch
from speech.models.trigger.phrase import Phrase
from speech.models.whisper.frozen import frozen_whisper
from speech.training.config import TrainingConfig
from speech.training.task import Batch, DevMetric, Task, TriggerBatch
from speech.training.trainer import train
from speech.wake.spotter import BLOCK, Spotter

CPU = torch.device("cpu")
SMALL = BiRNNConfig(
    dropout=0,
    guidance_weight=0.2,
    front_end={"bands": 16, "channels": 4},
    encoder={"layers": 2, "size": 16},
    decoder={"size": 16},
)
PHRASE = Phrase.parse("hey kitchen=HH EY | K IH CH AH N")


def close(first, second, tolerance=2e-2):
    """cuDNN multiplies in TF32, which keeps three digits."""
    first, second = (torch.as_tensor(part).detach().cpu().float() for part in (first, second))
    torch.testing.assert_close(first, second, atol=tolerance, rtol=tolerance)


class Examples:
    names, sizes, digest = ("a", "b", "c", "d"), (1, 1, 1, 1), "toy"

    def __init__(self, features):
        self.clips = [features(sound(SAMPLE_RATE - 900 * seed, seed)).cpu() for seed in range(4)]

    def batch(self, indices, epoch):
        return Batch.of([self.clips[i] for i in indices], [[3 + i, 9, 4] for i in indices])


class Agreement:
    """`device` gives what the CPU does."""

    device = torch.device("cuda", 0)

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(mock.patch.dict(os.environ, SPEECH_CACHE=str(self.folder)))

    def test_parakeet(self):
        pytest.importorskip("transformers")
        from tests.parakeets import random_checkpoint

        folder, samples = random_checkpoint(self.folder), sound(20_000)
        kinds = (self.device, torch.float32), (self.device, torch.float16), (CPU, torch.float32)
        engines = [ParakeetEngine(folder, *kind) for kind in kinds]
        clips = [engine.encode(samples.numpy()) for engine in engines]
        for engine, clip in zip(engines, clips, strict=True):
            close(clip.frames, clips[-1].frames, 0.1)
            (found,) = engine.decode([clip], ["ru"], Options(language="ru", hotwords=["ab"]))
            assert found.words

    def test_whisper(self):
        folder, clips = save_whisper(self.folder, 64, 2, 200), [sound(20_000), sound(9000, 1)]
        kinds = (self.device, torch.float32), (self.device, torch.float16), (CPU, torch.float32)
        *others, wanted = (read_whisper(frozen_whisper(folder, *kind), clips, 6) for kind in kinds)
        for found in others:
            close([item.mean_score for item in found], [item.mean_score for item in wanted])

    def test_every_search_of_the_birnn(self):
        def searched(device):
            model = birnn(SMALL, device).eval()
            model.ctc.weight.data *= 20  # so that rounding decides nothing
            clips = [model.features(sound(length)) for length in (20_000, 9000)]
            ((_, memory, lengths),) = model.encode_batches(clips)
            hotwords = Hotwords([([3, 4], 1.0)], torch.ones(len(LETTERS), dtype=torch.bool))
            kinds = "greedy", "ctc", "attention", "joint"
            texts = [
                search(model, memory, lengths, SearchConfig(kind=k), None, hotwords) for k in kinds
            ]
            return memory, [[tokens[:2] for tokens in batch] for batch in texts]

        with torch.inference_mode():
            (memory, texts), (wanted_memory, wanted) = searched(self.device), searched(CPU)
        close(memory, wanted_memory)
        assert texts == wanted

    def test_a_text_model(self):
        side = {"tokens": "characters", "max_length": 4}
        decoder = {"size": 16, "pointer": True, "coverage": True}
        config = Seq2SeqConfig(
            source=side, target=side, shared_vocabulary=True, decoder=decoder, dropout=0
        )
        torch.manual_seed(0)
        model = Seq2Seq(Codec(config, LETTERS, LETTERS))
        wanted = [result.text for result in generate(model, ["aaa", "b"])]
        self.same_loss(model, Batch.of([torch.tensor([3, 4, 0]), torch.tensor([5])], [[3], [4, 5]]))
        assert [result.text for result in generate(model, ["aaa", "b"])] == wanted

    def test_the_trigger(self):
        def heard(device):
            detector = Spotter(Trigger.load(shipped_model("wake"), device), [PHRASE], 0)
            blocks = sound(5 * BLOCK).split(BLOCK)
            return torch.cat([detector.hear(block.numpy())[0].logits for block in blocks], 1)

        close(heard(self.device), heard(CPU), 0.1)
        model = Trigger.load(shipped_model("wake"), self.device).cpu().requires_grad_().train()
        power, ends = sound(80 * 40).view(1, 80, 40).square(), torch.arange(20).view(1, 20, 1) == 9
        self.same_loss(model, TriggerBatch(power, *phrase_batch([[PHRASE.words]]), ends))

    def test_the_birnn_has_the_same_loss(self):
        model = birnn(SMALL, CPU)
        self.same_loss(model, Examples(model.features).batch(range(4), 0))

    def same_loss(self, model, batch):
        wanted = model(*batch)["loss"].item()
        loss = model.to(self.device)(*batch.to(self.device))["loss"]
        loss.backward()
        close(loss, wanted)

    def test_training_learns_and_resumes(self):
        self.check_training(mixed_precision=False)

    def check_training(self, *, mixed_precision):
        def run(name, epochs):
            model, losses = birnn(SMALL, self.device), []
            model.register_forward_hook(lambda _, __, found: losses.append(found["loss"].item()))
            config = TrainingConfig(
                epochs=epochs,
                batch_size=2,
                learning_rate=0.01,
                warmup_steps=0,
                decay_share=0,
                average=1,
                average_of="last",
                mixed_precision=mixed_precision,
            )
            examples = Examples(model.features)
            task = Task(model, model.checkpoint, examples, examples, config, {}, {})
            with mock.patch("speech.training.trainer.Monitor"):
                path = train(
                    task, DevMetric("", lambda *_: (0, 1)), self.folder / name, self.device
                )
            return Checkpoint.load(path).weights["ctc.weight"], losses

        whole, losses = run("whole", 8)
        assert losses[-1] < losses[0] / 2
        halfway = run("broken", 4)[0]
        resumed, rest = run("broken", 8)
        assert len(rest) == len(losses) / 2
        # CUDA's CTC gradient adds in no fixed order, so the runs are near and not equal.
        assert (resumed - whole).norm() < (halfway - whole).norm() / 10


@pytest.mark.gpu
@unittest.skipUnless(torch.cuda.is_available(), "there is no GPU")
class TestCuda(Agreement, unittest.TestCase):
    def test_mixed_precision_learns_and_resumes(self):
        self.check_training(mixed_precision=True)
