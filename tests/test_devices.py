"""What can be known of the CUDA path without a GPU."""

import subprocess
import sys
import unittest
from unittest import mock

import pytest
import torch

import speech
from benchmarks.random_models import birnn, sound
from speech.models.birnn.config import SearchConfig
from speech.models.birnn.search import search
from speech.wake.detector import BLOCK
from tests import test_cuda
from tests.pretend_gpu import GPU, PretendGpu, is_there
from tests.sounds import RATE, ROOT, TEXTS, errors, spoken


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with PretendGpu() as mode:
        yield mode


class TestPretendGpu(test_cuda.Agreement, unittest.TestCase):
    def setUp(self):
        super().setUp()
        self.enterContext(mock.patch("torch.cuda.set_device"))
        self.enterContext(PretendGpu())


@pytest.mark.parametrize(
    "fault", [lambda x: x + torch.ones(2), lambda x: torch.ones(2)[x.long()], lambda x: x.numpy()]
)
def test_a_tensor_on_the_wrong_device_is_caught(gpu, fault):
    with pytest.raises((RuntimeError, TypeError), match=r"two devices|NumPy"):
        fault(torch.ones(2, device=GPU))


@pytest.mark.parametrize(
    ("model", "options"),
    [("tiny", {}), ("base", {"hotwords": ["boat"]}), ("base", {"beam_size": 1}), ("birnn-en", {})],
)
def test_recognisers_keep_to_their_device(gpu, model, options):
    recognizer = speech.load(model, device="cuda", precision="float32")
    assert all(map(is_there, recognizer._engine.model.parameters()))
    heard = recognizer.transcribe(spoken("river"), sample_rate=RATE, **options)
    assert errors(TEXTS["river"], heard.text) <= 1


def test_the_host_does_not_wait_for_each_frame(gpu):
    listener = speech.Listener("hey kitchen", confirm=False, command=False, device="cuda")
    before = gpu.waits
    assert len(list(listener._first_stage([sound(7 * BLOCK).numpy()]))) == 10
    assert gpu.waits - before == 10  # one for each block of 16 frames

    def waits(length):
        model, before = birnn(test_cuda.SMALL, GPU), gpu.waits
        ((_, memory, lengths),) = model.encode_batches([model.features(sound(length))])
        search(model, memory, lengths, SearchConfig(kind="greedy"))
        features = model.features(sound(length))[None]
        counts = (torch.tensor(n, device=GPU) for n in ([features.shape[1]], [[3, 4]], [2]))
        model(features, *counts)
        return gpu.waits - before

    assert waits(20_000) == waits(200_000)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
@pytest.mark.parametrize(
    "command",
    [
        ["transcribe", "in.ogg"],
        ["align", "in.ogg", "in.txt"],
        ["listen", "--wake", "hey kitchen", "--input", "in.ogg", "--no-confirm", "--no-command"],
        ["train", "an4", "--data", ".", "-o", "run"],
        ["generate", "g2p", "word"],
        ["plot", "wake", "in.ogg", "--wake", "hey kitchen"],
        ["serve", "--port", "0"],
    ],
)
def test_asking_for_an_absent_gpu_is_one_clear_line(cli, tmp_path, command):
    (tmp_path / "in.txt").write_text("words")
    status, _, err = cli(*command, "--device", "cuda")
    assert (status, err.count("\n")) == (1, 1)
    assert "the CUDA device 'cuda' is not available" in err


BARE = """
import sys, unittest
absent = "av huggingface_hub jiwer matplotlib pydantic pytest rapidfuzz soxr tensorboard tokenizers"
sys.modules.update(dict.fromkeys([*absent.split(), "torchaudio", "tqdm"]))
import torch
import benchmarks.gpu
from tests.test_cuda import Agreement
class OnCpu(Agreement, unittest.TestCase):
    device = torch.device("cpu")
unittest.main()
"""


def test_the_cuda_tests_need_only_torch_numpy_and_safetensors():
    done = subprocess.run([sys.executable, "-c", BARE], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Ran 6 tests" in done.stderr
