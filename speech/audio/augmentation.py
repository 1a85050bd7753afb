"""Changes to training audio that leave its words alone."""

import itertools
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import soxr
import torch
from pydantic import Field
from torch import Tensor

from speech.audio.folders import audio_in
from speech.audio.reading import Recording
from speech.errors import SpeechError
from speech.files import file_identity
from speech.settings import Count, Natural, NonNegative, Settings, Share

_LONGEST_ROOM_S = 2.0


class AugmentConfig(Settings):
    speeds: Annotated[tuple[Annotated[float, Field(ge=0.5, le=2)], ...], Field(min_length=1)] = (
        1.0,
    )
    noise_dir: str = ""
    noise_share: Share = 0.5
    snr_db: tuple[float, float] = (5, 25)
    room_dir: str = ""
    room_share: Share = 0.3
    copies: Count = 1  # of each speed in the cache, each with its own noise and room
    # SpecAugment (Park et al., 2019)
    frequency_masks: Natural = 0
    frequency_mask_share: Share = 0.2  # of the bands, at most, in each mask
    time_masks_per_s: NonNegative = 0
    time_mask_ms: Count = 200  # at most


@dataclass(frozen=True)
class Change:
    """One draw of what to do to a clip."""

    speed: float = 1.0
    room: Path | None = None
    noise: Path | None = None
    noise_start_s: float = 0
    snr_db: float = 0

    @property
    def cache_key(self) -> str:
        return repr((self, [file_identity(path) for path in (self.room, self.noise) if path]))

    def apply(self, samples: Tensor, rate: int) -> Tensor:
        """(samples,) to (samples / speed,)."""
        if self == Change() or not len(samples):
            return samples
        if self.speed != 1:
            samples = torch.from_numpy(soxr.resample(samples.numpy(), rate * self.speed, rate))
        if self.room:
            from scipy.signal import fftconvolve

            response = _read(self.room, 0, _LONGEST_ROOM_S, rate)
            if response.any():
                direct = response[int(response.abs().argmax()) :]  # so that words keep their times
                heard = fftconvolve(samples.numpy(), (direct / direct.norm()).numpy())
                samples = torch.from_numpy(heard[: len(samples)])
        if self.noise:
            noise = _read(self.noise, self.noise_start_s, len(samples) / rate, rate)
            if noise.any() and samples.any():
                noise = noise.repeat(-(-len(samples) // len(noise)))[: len(samples)]
                gain = samples.norm() / noise.norm() * 10 ** (-self.snr_db / 20)
                samples = samples + gain * noise
        return samples


class Augmenter:
    def __init__(self, config: AugmentConfig) -> None:
        self.config = config
        self.variants = len(config.speeds) * config.copies
        self._rooms = sounds_in(config.room_dir, "augment.room_dir")
        self._noises = sounds_in(config.noise_dir, "augment.noise_dir")
        self._noise_ends_s = list(itertools.accumulate(length_s for _, length_s in self._noises))

    def draw(self, name: str, variant: int, duration_s: float) -> Change:
        """The same arguments always give the same change."""
        config, chance = self.config, random.Random(f"{name} {variant}".encode(errors="replace"))
        speed, room = config.speeds[variant % len(config.speeds)], None
        if self._rooms and chance.random() < config.room_share:
            room = chance.choice(self._rooms)[0]
        if not self._noises or chance.random() >= config.noise_share:
            return Change(speed, room)
        ((noise, length_s),) = chance.choices(self._noises, cum_weights=self._noise_ends_s)
        start_s = chance.uniform(0, max(0, length_s - duration_s / speed))
        return Change(speed, room, noise, start_s, chance.uniform(*config.snr_db))

    def mask(self, features: Tensor, hop_ms: int) -> Tensor:
        """SpecAugment on (T, D) of zero mean, drawn from torch's global generator."""
        config, (frames, bands) = self.config, features.shape
        expected = config.time_masks_per_s * frames * hop_ms / 1000
        masks = [(1, round(config.frequency_mask_share * bands))] * config.frequency_masks
        masks += [(0, min(config.time_mask_ms // hop_ms, frames // 5))] * int(
            expected + torch.rand(())
        )
        features = features.clone()
        for axis, widest in masks:
            if widest:
                width = torch.rand(1) * widest
                start = torch.rand(1) * (features.shape[axis] - width)
                features.narrow(axis, int(start), int(width)).zero_()
        return features


def sounds_in(folder: str, key: str) -> list[tuple[Path, float]]:
    """The recordings in the folder that the setting `key` names, with their lengths."""
    if not folder:
        return []
    problems: list[str] = []
    paths = list(audio_in(Path(folder).expanduser().resolve(), problems))
    if problems or not paths:
        raise SpeechError(f"{key}: {problems[0] if problems else f'{folder} holds no audio'}")
    return [(path, Recording(path).measure()) for path in paths]


def _read(path: Path, start_s: float, length_s: float, rate: int) -> Tensor:
    return torch.from_numpy(Recording(path, span_s=(start_s, length_s)).read(rate))
