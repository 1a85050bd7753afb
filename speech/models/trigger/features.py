"""Features that use only the past, and do not depend on how loud the input is."""

import functools
import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from speech.audio.spectrogram import Spectrogram
from speech.models.trigger.config import BANDS, HOP_MS, MAX_HZ, SAMPLE_RATE

POWER_FLOOR = 1e-11  # far below the rounding noise of 16-bit audio
_RANGE = math.log(1e6)  # within a frame
# The running mean is of this root of the power, so that it soon forgets a bang.
_ROOT = 4
_MEMORY_FRAMES = 100
_BLOCK = 64


class WakeSpectrogram:
    """The logarithm of mel power, in the form that training caches."""

    sample_rate, hop_ms, size = SAMPLE_RATE, HOP_MS, BANDS
    cache_key = "wake-1"

    def __init__(self) -> None:
        self.stft = Spectrogram(SAMPLE_RATE, hop_ms=HOP_MS, bands=BANDS, max_hz=MAX_HZ)

    def __call__(self, samples: Tensor) -> Tensor:
        samples = nn.functional.pad(samples, (0, len(self.stft.window) - 1))
        return (self.stft.whole_frames(samples) + POWER_FLOOR).log().half()


class RunningMean(NamedTuple):
    total: Tensor  # (B, 1, bands)
    weight: Tensor  # (1, 1); it rises from 0 towards 1


def normalized(power: Tensor, mean: RunningMean | None) -> tuple[Tensor, RunningMean]:
    """Mel power, (B, T, bands), to two views of it, (B, 2, T, bands).

    One is each frame's shape. The other is each band against its own last second, which also
    takes out the microphone's colour and steady noise.
    """
    level = (power + POWER_FLOOR).log()
    shape = torch.maximum(level, level.amax(-1, keepdim=True) - _RANGE)
    shape = (shape - shape.mean(-1, keepdim=True)) / 3
    root, means = (level / _ROOT).exp(), []
    total, weight = mean or (torch.zeros_like(root[:, :1]), root.new_zeros(1, 1))
    for block in root.split(_BLOCK, 1):
        new, old, gained = _decays(block.shape[1], block.device)
        totals, weights = torch.addcmul(new @ block, old, total), torch.addcmul(gained, old, weight)
        means.append(totals / weights)
        total, weight = totals[:, -1:], weights[-1:]
    change = (root / torch.cat(means, 1) + 0.05).log() * 1.5
    return torch.stack([shape, change], 1), RunningMean(total, weight)


@functools.lru_cache(maxsize=2 * _BLOCK)
def _decays(length: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """How much each frame's mean takes of the block's frames, of the old mean, and in all."""
    with torch.inference_mode(False):
        keep, steps = 1 - 1 / _MEMORY_FRAMES, torch.arange(length, device=device)
        new = ((1 - keep) * keep ** (steps[:, None] - steps)).tril()
        return new, keep ** (steps[:, None] + 1), new.sum(1, keepdim=True)
