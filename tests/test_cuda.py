"""A GPU gives what the CPU does. The tests that need no kernels also run on a pretend one."""

import os
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import pytest
import torch

import speech
from benchmarks import pretend_gpu
from benchmarks.random_models import LETTERS, birnn, read_whisper, save_whisper, sound
from speech.decoding import stepping
from speech.decoding.hotwords import HotwordScorer, trie
from speech.engines.granite import GraniteEngine
from speech.engines.parakeet import ParakeetEngine
from speech.engines.settings import Decoding
from speech.engines.whisper import WhisperEngine
from speech.models.birnn.config import BiRNNConfig, SearchConfig
from speech.models.birnn.search import search
from speech.models.checkpoint import Checkpoint, shipped_model
from speech.models.granite.model import GraniteConfig, load_granite
from speech.models.seq2seq.codec import Codec
from speech.models.seq2seq.config import Seq2SeqConfig
from speech.models.seq2seq.generation import generate
from speech.models.seq2seq.model import Seq2Seq
from speech.models.trigger.config import SAMPLE_RATE
from speech.models.trigger.model import Trigger, phrase_batch
from speech.models.trigger.phrase import Phrase
from speech.models.whisper.checkpoint import find_checkpoint
from speech.models.whisper.frozen import frozen_whisper
from speech.nn.batches import padded
from speech.training.config import TrainingConfig
from speech.training.recognizers.granite_features import Spectrograms
from speech.training.recognizers.granite_student import GraniteStudent
from speech.training.task import Batch, DevMetric, Task, TriggerBatch
from speech.training.trainer import train
from speech.wake.spotter import BLOCK, Spotter
from tests.sounds import DATA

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
        self.enterContext(mock.patch.object(stepping, "_do_without_graphs", self.fail))

    def test_granite(self):
        pytest.importorskip("transformers")
        from tests.granites import random_checkpoint

        folder, clips = random_checkpoint(self.folder), [sound(30_000), sound(9000, 1)]
        kinds = (self.device, torch.float32), (self.device, torch.float16), (CPU, torch.float32)
        engines = [GraniteEngine(folder, *kind) for kind in kinds]
        batches = [engine.encode([clip.numpy() for clip in clips]) for engine in engines]
        for batch in batches:
            for found, expected in zip(batch, batches[-1], strict=True):
                close(found.log_probs, expected.log_probs, 0.1)

    def test_parakeet(self):
        pytest.importorskip("transformers")
        from tests.parakeets import random_checkpoint

        folder, samples = random_checkpoint(self.folder), sound(20_000)
        kinds = (self.device, torch.float32), (self.device, torch.float16), (CPU, torch.float32)
        engines = [ParakeetEngine(folder, *kind) for kind in kinds]
        batches = [engine.encode([samples.numpy(), sound(9000, 1).numpy()]) for engine in engines]
        settings = [Decoding(language="ru", hotwords=["ab"]), Decoding(language="en")]
        for engine, clips in zip(engines, batches, strict=True):
            close(clips[1].frames, batches[-1][1].frames, 0.1)
            assert all(found.words for found in engine.decode(clips, settings))

    def test_whisper(self):
        folder, clips = save_whisper(self.folder, 64, 2, 200), [sound(20_000), sound(9000, 1)]
        kinds = (self.device, torch.float32), (self.device, torch.float16), (CPU, torch.float32)
        *others, wanted = (read_whisper(frozen_whisper(folder, *kind), clips, 6) for kind in kinds)
        for found in others:
            close([item.mean_score for item in found], [item.mean_score for item in wanted])

    def test_every_search_of_the_birnn(self):
        def searched(device):
            model = birnn(SMALL, device).eval()
            model.ctc.weight.mul_(20)  # so that rounding decides nothing
            clips = [model.features(sound(length)) for length in (20_000, 9000)]
            memory, lengths = model.encode(*padded(clips))
            inside = torch.ones(len(LETTERS), dtype=torch.bool, device=device)
            hotwords = HotwordScorer([trie([([3, 4], 1.0)])] * 2, inside)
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

    def test_recordings_with_their_word_times_and_speakers(self):
        def transcribed(device):
            model = frozen_whisper(find_checkpoint("tiny"), device)
            recognizer = speech.Recognizer(WhisperEngine(model, skip_padding=True))
            paths = [DATA / "river.ogg", DATA / "wake.ogg"]
            found = recognizer.transcribe_many(paths, hotwords="boat", speakers=1)
            return [word for each in found for segment in each.segments for word in segment.words]

        found, wanted = transcribed(self.device), transcribed(CPU)
        assert [word.word for word in found] == [word.word for word in wanted]
        close([word.end for word in found], [word.end for word in wanted])

    def test_the_birnn_has_the_same_loss(self):
        model = birnn(SMALL, CPU)
        self.same_loss(model, Examples(model.features).batch(range(4), 0))

    def test_granite_in_training_has_the_same_loss(self):
        pytest.importorskip("transformers")
        from tests.granites import random_checkpoint

        folder = random_checkpoint(self.folder)
        config = GraniteConfig.read(folder)
        model = GraniteStudent(load_granite(folder), config, 0, 2, 1, torch.float32)
        self.same_loss(model, Examples(Spectrograms(config)).batch(range(4), 0))

    def same_loss(self, model, batch):
        wanted = model(*batch)["loss"].item()
        loss = model.to(self.device)(*batch.to(self.device))["loss"]
        loss.backward()
        close(loss, wanted)


@pytest.mark.gpu
@unittest.skipUnless(torch.cuda.is_available(), "there is no GPU")
class TestCuda(Agreement, unittest.TestCase):
    def test_the_trigger(self):
        def heard(device):
            detector = Spotter(Trigger.load(shipped_model("wake"), device), [PHRASE], 0)
            blocks = sound(5 * BLOCK).split(BLOCK)
            return torch.cat([detector.hear(block.numpy())[0].logits for block in blocks], 1)

        close(heard(self.device), heard(CPU), 0.1)
        model = Trigger.load(shipped_model("wake"), self.device).cpu().requires_grad_().train()
        power, ends = sound(80 * 40).view(1, 80, 40).square(), torch.arange(20).view(1, 20, 1) == 9
        self.same_loss(model, TriggerBatch(power, *phrase_batch([[PHRASE.words]]), ends))

    def test_training_learns_and_resumes(self):
        self.check_training(mixed_precision=False)

    def test_mixed_precision_learns_and_resumes(self):
        self.check_training(mixed_precision=True)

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


class TestPretendGpu(Agreement, unittest.TestCase):
    device = pretend_gpu.DEVICE

    def setUp(self):
        super().setUp()
        self.counts = self.enterContext(pretend_gpu.pretending())

    def test_a_search_waits_only_every_few_steps(self):
        model = frozen_whisper(save_whisper(self.folder, 64, 2, 200), self.device)
        read_whisper(model, [sound(9000)], 1)
        self.counts.clear()
        read_whisper(model, [sound(9000, seed) for seed in range(12)], 40)
        assert self.counts["graphs"] == 1
        assert self.counts["waits"] <= 12

    def test_a_graph_that_differs_from_the_plain_step_is_not_used(self):
        folder, clips = save_whisper(self.folder, 64, 2, 200), [sound(9000)]
        with (
            mock.patch.object(stepping, "_record", return_value=lambda: None),
            mock.patch.object(stepping, "_do_without_graphs") as notice,
        ):
            (found,) = read_whisper(frozen_whisper(folder, self.device), clips, 6)
        assert found.tokens == read_whisper(frozen_whisper(folder, CPU), clips, 6)[0].tokens
        notice.assert_called_once()

    def test_a_loss_and_its_gradient_need_no_wait(self):
        model = birnn(SMALL, self.device)
        batch = Examples(model.features).batch(range(4), 0)
        self.counts.clear()
        model(*batch.to(self.device))["loss"].backward()
        assert self.counts["operations"]
        assert not self.counts["waits"]
