"""Voice activity detection (VAD), in frames of 32 ms.

The weights are Silero VAD's, read from the `silero-vad` package. The package is never imported,
because importing it sets torch to one thread for the whole process, and it scores one frame a
call where the network below scores seconds.
"""

import functools
import importlib.util
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor, nn

from speech.audio.framing import Framer
from speech.audio.resampling import Resampler, Samples
from speech.errors import SpeechError

_RATE = 16_000
_FRAME = 512
_CONTEXT = 64
FRAME_S = _FRAME / _RATE

# The network misses faint speech, so quiet input is raised until its recent peak is this high.
_TARGET_PEAK = 0.5
_MAX_GAIN = 300.0
_PEAK_DECAY = 0.5 ** (FRAME_S / 2)  # halves in 2 s: quick enough for a faint second speaker

# Speech begins above the first probability and lasts until it falls below the second.
_ONSET, _RELEASE = 0.5, 0.25

Verdicts = NDArray[np.bool_]  # one for each frame, true where there is speech
_Memory = tuple[Tensor, Tensor]


class _Network(nn.Module):
    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        self.weights = weights
        with torch.random.fork_rng(devices=[]):
            self.lstm = nn.LSTM(128, 128)
        self.lstm.load_state_dict(
            {name: weights[f"lstm_cell.{name[:-3]}"] for name in self.lstm.state_dict()}
        )

    def forward(self, frames: Tensor, memory: _Memory | None) -> tuple[Tensor, _Memory]:
        """(T, context + frame) to probabilities, (T,)."""
        padded = nn.functional.pad(frames, (0, _CONTEXT), mode="reflect")
        spectrum = torch.fft.rfft(padded.unfold(1, 256, 128) * torch.hann_window(256))
        hidden = (spectrum.real.square() + spectrum.imag.square()).sqrt_()
        for index, stride in enumerate((1, 2, 2, 1), 1):
            # These convolutions span four steps at most, and are much faster as products.
            hidden = nn.functional.pad(hidden, (0, 0, 1, 1)).unfold(1, 3, stride).flatten(2)
            hidden = self._project(hidden, f"conv{index}").relu()
        hidden, memory = self.lstm(hidden, memory)
        assert memory is not None
        return self._project(hidden.relu(), "final_conv").sigmoid().flatten(), memory

    def _project(self, hidden: Tensor, name: str) -> Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return nn.functional.linear(hidden, weight.flatten(1), bias)


@functools.cache
def _network() -> _Network:
    spec = importlib.util.find_spec("silero_vad")
    if spec is None or spec.origin is None:
        raise SpeechError("speech detection needs the silero-vad package: pip install silero-vad")
    return _Network(load_file(Path(spec.origin).parent / "data" / "silero_vad_16k.safetensors"))


class Vad:
    """Judges one stream, fed in blocks of any size. A higher `release` ends speech sooner."""

    def __init__(self, sample_rate: int, release: float = _RELEASE) -> None:
        self._resampler = Resampler(sample_rate, _RATE, 1)
        self._framer = Framer(_CONTEXT + _FRAME, _CONTEXT, lead=_CONTEXT)
        self._memory: _Memory | None = None
        self._peak, self._release, self._speaking = _TARGET_PEAK / _MAX_GAIN, release, False

    def feed(self, samples: Samples, *, last: bool = False) -> tuple[Samples, Verdicts]:
        """The probability of speech and the verdict, for each frame that `samples` completes."""
        samples = self._resampler.feed(samples[:, None], last=last)[:, 0]
        if last:
            held = len(self._framer.rest) + len(samples) - _CONTEXT
            samples = np.pad(samples, (0, -held % _FRAME))
        probabilities = self._score(torch.from_numpy(self._framer.feed(samples)))
        # A frame between the two thresholds has the verdict of the last that was not.
        known = np.append(self._speaking, probabilities >= _ONSET)
        decisive = np.append(True, known[1:] | (probabilities < self._release))
        speech = known[np.maximum.accumulate(np.arange(len(known)) * decisive)]
        self._speaking = bool(speech[-1])
        return probabilities, speech[1:]

    @torch.inference_mode()
    def _score(self, frames: Tensor) -> Samples:
        if not len(frames):
            return np.zeros(0, np.float32)
        frames = frames - frames.mean(1, keepdim=True)
        probabilities, self._memory = _network()(frames * self._gains(frames), self._memory)
        result: Samples = probabilities.numpy()
        return result

    def _gains(self, frames: Tensor) -> Tensor:
        # The decaying peak is a running maximum, once the decay has been taken out.
        peaks = np.maximum(frames.abs().amax(1).numpy(), _TARGET_PEAK / _MAX_GAIN, dtype=float)
        decay = np.arange(len(frames) + 1) * np.log(_PEAK_DECAY)
        peaks = np.exp(np.maximum.accumulate(np.log(np.append(self._peak, peaks)) - decay) + decay)
        self._peak = float(peaks[-1])
        return torch.from_numpy(_TARGET_PEAK / peaks[1:, None]).float()


def frames_in(seconds: float) -> int:
    return round(seconds / FRAME_S)


def runs(mask: NDArray[np.bool_], bridged: int = 0) -> list[tuple[int, int]]:
    """The start and stop of each run of true values. Gaps of up to `bridged` do not end one."""
    padded = np.concatenate([[False], mask, [False]])
    edges = np.flatnonzero(padded[1:] != padded[:-1]).tolist()
    found: list[tuple[int, int]] = []
    for start, stop in zip(edges[::2], edges[1::2], strict=True):
        joins = found and start - found[-1][1] <= bridged
        found.append((found.pop()[0] if joins else start, stop))
    return found
