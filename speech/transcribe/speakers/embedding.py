"""A vector for the voice in a stretch of speech, from the shipped head or from an ONNX model."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from speech.audio.resampling import Samples
from speech.errors import SpeechError
from speech.models.checkpoint import Checkpoint, load_weights, trained_model
from speech.models.speaker.features import FRAME_SAMPLES, FrozenBlocks
from speech.models.speaker.model import KIND, SpeakerConfig, SpeakerHead
from speech.models.speaker.onnx_files import open_onnx
from speech.models.speaker.segmentation import RATE, STEP
from speech.nn.batches import padded
from speech.runtime.device import choose_precision
from speech.settings import validated
from speech.tensors import upload

Vectors = NDArray[np.floating]
Steps = NDArray[np.intp]

# torch keeps a kernel for each shape, and those would fragment the heap as the hours go by.
_LENGTH_STEP = 56
_BANDS, _FRAME, _FFT = 80, 400, 512
_FEWEST_FRAMES = 50  # these networks pool over time, and fail on very little of it


class Embedder(Protocol):
    def __call__(
        self, windows: Sequence[Samples], stretches: Sequence[tuple[int, Steps]]
    ) -> Vectors:
        """A vector of length one for each of `stretches`, which is a window's number and steps."""


def load_embedder(model: str, device: torch.device) -> Embedder:
    path = trained_model(model)
    if path and path.suffix == ".safetensors":
        return HeadEmbedder(path, device)
    return OnnxEmbedder(model)


class HeadEmbedder:
    def __init__(self, path: Path, device: torch.device) -> None:
        checkpoint = Checkpoint.load(path)
        if checkpoint.kind != KIND:
            raise SpeechError(f"{path} is a {checkpoint.kind} model, not one for speakers")
        config, precision = (
            validated(SpeakerConfig, checkpoint.config, path),
            choose_precision("auto", device),
        )
        self._blocks = FrozenBlocks(config.whisper, config.blocks, device, precision)
        self._head = SpeakerHead(config, self._blocks.size).eval()
        load_weights(self._head, checkpoint.weights, path)
        self._head.to(device)

    def __call__(
        self, windows: Sequence[Samples], stretches: Sequence[tuple[int, Steps]]
    ) -> Vectors:
        whole = [np.pad(samples, (0, -len(samples) % FRAME_SAMPLES)) for samples in windows]
        frames = self._blocks(list(map(torch.from_numpy, whole)))
        crops = (
            at * frames.shape[1] + np.unique(it * STEP // FRAME_SAMPLES) for at, it in stretches
        )
        rows, lengths = padded(list(map(torch.from_numpy, crops)))
        rows = torch.nn.functional.pad(rows, (0, -rows.shape[1] % _LENGTH_STEP))
        with self._blocks.network.inference():
            batch = frames.flatten(0, 1)[upload(rows, frames.device)]
            return self._head.embed(batch, lengths).cpu().numpy()


class OnnxEmbedder:
    """As WeSpeaker and 3D-Speaker export them: Kaldi's filter banks in, (B, T, 80), vectors out."""

    def __init__(self, model: str) -> None:
        self._session = open_onnx(model, max(1, torch.get_num_threads() - 1))
        first, *others = self._session.get_inputs()
        shape = [size if isinstance(size, int) else None for size in first.shape]
        if others or shape[1:] != [None, _BANDS] or first.type != "tensor(float)":
            raise SpeechError(
                f"{model} is not a WeSpeaker-style model: its one input must be floats of the "
                f"shape (batch, frames, {_BANDS}), not {tuple(first.shape)}"
            )
        self._input = first.name
        # 3D-Speaker's own export has this input, and sherpa-onnx's has this metadata.
        framework = self._session.get_modelmeta().custom_metadata_map.get("framework")
        self._is_3d_speaker = framework == "3d-speaker" or first.name == "feature"

    def __call__(
        self, windows: Sequence[Samples], stretches: Sequence[tuple[int, Steps]]
    ) -> Vectors:
        margin = (_FRAME - STEP) // 2
        wholes = (torch.from_numpy(np.pad(it, margin)) for it in windows)
        banks = [filter_banks(it, as_3d_speaker=self._is_3d_speaker).numpy() for it in wholes]
        vectors = []
        for window, steps in stretches:
            chosen = banks[window][np.resize(steps, max(len(steps), _FEWEST_FRAMES))]
            outputs = self._session.run(None, {self._input: (chosen - chosen.mean(0))[None]})
            vectors.append(outputs[0].ravel())
        return torch.nn.functional.normalize(torch.from_numpy(np.stack(vectors))).numpy()


def filter_banks(samples: Tensor, *, as_3d_speaker: bool = False) -> Tensor:
    """Kaldi's log-mel energies with no dither, (T, 80), as a model had them in training.

    WeSpeaker takes 16-bit values and a Hamming window, and 3D-Speaker takes -1 to 1 and Povey's.
    """
    if as_3d_speaker:
        window = torch.hann_window(_FRAME, periodic=False) ** 0.85
    else:
        window = 32768 * torch.hamming_window(_FRAME, periodic=False)
    frames = samples.unfold(0, _FRAME, STEP)
    frames = frames - frames.mean(1, keepdim=True)
    frames = frames - 0.97 * torch.cat([frames[:, :1], frames[:, :-1]], 1)
    spectrum = torch.fft.rfft(frames * window, _FFT)
    energies: Tensor = spectrum.abs().square() @ _kaldi_filters().T
    return energies.clamp(min=torch.finfo().eps).log()


@functools.cache
def _kaldi_filters() -> Tensor:
    """Triangles that are straight on the mel scale, from 20 Hz up."""
    mels = torch.log1p(torch.fft.rfftfreq(_FFT, 1 / RATE) / 700)
    edges = torch.linspace(np.log1p(20 / 700), mels[-1], _BANDS + 2)
    return (1 - (mels - edges[1:-1, None]).abs() / (edges[1] - edges[0])).clamp(min=0)
