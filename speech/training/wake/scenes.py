"""Speech laid over backgrounds at known times, with its voice, pace and room changed.

All of it happens on mel power, where a scene costs a millisecond, so none is ever heard twice.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field

from speech.audio.augmentation import Change, sounds_in
from speech.data.manifest import Utterance
from speech.models.trigger.config import BANDS, HOP_MS, SAMPLE_RATE, STRIDE
from speech.models.trigger.features import WakeSpectrogram
from speech.settings import Settings, Share
from speech.training import feature_cache

Frames = NDArray[np.float32]  # (T, bands)
FRAMES_PER_S = 1000 // HOP_MS
_Speed = Annotated[float, Field(ge=0.5, le=2)]
_NEPERS_PER_DB = math.log(10) / 10
_ECHO_FRAMES = 50


class SceneConfig(Settings):
    length_s: Annotated[int, Field(ge=3, le=30)] = 5
    speeds: tuple[_Speed, _Speed] = (0.72, 1.15)  # people say a wake phrase slower than they read
    warp: Annotated[float, Field(ge=0, le=0.3)] = 0.14  # of every frequency, up or down
    noise_dirs: tuple[str, ...] = ()  # each is drawn as often as the others, and as plain noise
    noise_share: Share = 0.8
    snr_db: tuple[float, float] = (4, 28)  # between the loudest frames
    room_share: Share = 0.4
    babble_share: Share = 0.1
    babble_snr_db: tuple[float, float] = (14, 28)
    telephone_share: Share = 0


class Scenery:
    """What scenes are made of."""

    def __init__(self, config: SceneConfig) -> None:
        self.config, self._spectrogram = config, WakeSpectrogram()
        self.frames = config.length_s * FRAMES_PER_S // STRIDE * STRIDE
        self.noises: list[list[tuple[Path, float]]] = [
            sounds_in(folder, "scenes.noise_dirs") for folder in config.noise_dirs
        ]
        white = torch.randn(20 * SAMPLE_RATE, generator=torch.Generator().manual_seed(0))
        self.white: Frames = self._spectrogram(white)[:-3].float().numpy()
        filters = self._spectrogram.stft.filters
        hz = torch.fft.rfftfreq(len(self._spectrogram.stft.window), 1 / SAMPLE_RATE)
        self.centres_hz: Frames = ((filters * hz).sum(1) / filters.sum(1)).numpy()

    def levels(self, utterance: Utterance) -> Frames:
        """The logarithm of its mel power."""
        return feature_cache.cached(self._spectrogram, utterance, Change()).numpy()


class Scene:
    """One example, filled from the start. Its chance follows from torch's global generator."""

    def __init__(self, scenery: Scenery) -> None:
        self._scenery, self._config = scenery, scenery.config
        self.chance = np.random.default_rng(int(torch.randint(1 << 62, ())))
        self._speech = np.zeros((scenery.frames, BANDS), np.float32)
        self._filled = 0

    @property
    def room_s(self) -> float:
        return max(0, len(self._speech) - self._filled) / FRAMES_PER_S

    def pause(self, shortest_s: float, longest_s: float) -> None:
        self._filled += int(self.chance.uniform(shortest_s, longest_s) * FRAMES_PER_S)

    def add(self, levels: Frames) -> tuple[float, float]:
        """Place as much as fits. A time `t` in it is then at `start_s + t * stretch`: those two."""
        stretch = 1 / self._log_uniform(*self._config.speeds)
        start = self._filled
        self._filled += int(len(levels) * stretch)
        if (count := min(self._filled, len(self._speech)) - start) > 0:
            placed = _between(levels, np.arange(count) / stretch)
            placed = self._warped(placed, self._config.warp) + self._colour(3)
            gain = self.chance.uniform(-8, 0) * _NEPERS_PER_DB
            self._speech[start : start + count] = _peak_of_one(placed) * math.exp(gain)
        return start / FRAMES_PER_S, stretch

    def power(self, voices: Sequence[Utterance] = ()) -> torch.Tensor:
        """The finished scene, (T, bands). One of `voices` may be talking in the background."""
        config, chance, power = self._config, self.chance, self._speech
        if chance.random() < config.room_share:
            power = self._in_a_room(power)
        loudest = float(power.sum(1).max()) or 1.0
        sounds = [(self._hiss(), chance.uniform(25, 70))] if chance.random() < 0.9 else []
        if chance.random() < config.noise_share:
            sounds.append((self._noise(), chance.uniform(*config.snr_db)))
        if voices and chance.random() < config.babble_share:
            other = self._scenery.levels(voices[int(chance.integers(len(voices)))])
            sounds.append((self._looped(other), chance.uniform(*config.babble_snr_db)))
        for levels, snr_db in sounds:
            noise = _peak_of_one(levels) * (loudest * math.exp(-snr_db * _NEPERS_PER_DB))
            # Sounds add as waves, so their powers add only on average.
            phase = chance.random(power.shape, np.float32) - 0.5
            power = power + noise + 2 * phase * np.sqrt(power * noise)
        power = power * np.exp(self._microphone())
        if config.telephone_share and chance.random() < config.telephone_share:
            power = self._by_telephone(power)
        return torch.from_numpy(self._masked(power))

    def _log_uniform(self, low: float, high: float) -> float:
        return low * (high / low) ** self.chance.random()

    def _colour(self, spread_db: float) -> Frames:
        knots = self.chance.normal(0, spread_db * _NEPERS_PER_DB, 6)
        return np.interp(np.linspace(0, 5, BANDS), np.arange(6), knots).astype(np.float32)

    def _warped(self, levels: Frames, most: float) -> Frames:
        centres = self._scenery.centres_hz
        wanted = centres * self._log_uniform(1 / (1 + most), 1 + most)
        return _between(levels.T, np.interp(wanted, centres, np.arange(BANDS))).T

    def _microphone(self) -> Frames:
        """Its colour, and sometimes the narrow band of a small device."""
        levels, bands = self._colour(3), np.arange(BANDS, dtype=np.float32)
        if self.chance.random() < 0.12:
            levels -= ((bands - self.chance.uniform(28, 38)) * 3).clip(0, 14)
        if self.chance.random() < 0.25:
            levels -= (self.chance.uniform(0, 5) - bands).clip(0) * 1.3
        return levels

    def _by_telephone(self, power: Frames) -> Frames:
        """Its narrow band, with the noise of companding, which follows each frame's level."""
        hz, chance = self._scenery.centres_hz, self.chance
        below = np.log(chance.uniform(80, 400) / hz).clip(0) * chance.uniform(2, 6)
        above = (hz - chance.uniform(3200, 3900)).clip(0) / chance.uniform(40, 120)
        power = power * np.exp(-below)
        rough = power.mean(1, keepdims=True) * math.exp(-chance.uniform(25, 40) * _NEPERS_PER_DB)
        power += rough * chance.gamma(3, 1 / 3, power.shape).astype(np.float32)
        return power * np.exp(-np.minimum(above, chance.uniform(12, 24), dtype=np.float32))

    def _in_a_room(self, power: Frames) -> Frames:
        decay_s = self.chance.uniform(0.15, 0.8)  # by 60 dB
        tail = np.logspace(0, -6 * _ECHO_FRAMES / FRAMES_PER_S / decay_s, _ECHO_FRAMES)
        tail *= math.exp(self.chance.uniform(-12, 4) * _NEPERS_PER_DB) / tail.sum()
        before = torch.from_numpy(np.pad(power, ((_ECHO_FRAMES, 0), (0, 0)))[:-1])
        echo = before.unfold(0, _ECHO_FRAMES, 1) @ torch.from_numpy(tail).float().flip(0)
        flutter = np.exp(0.5 * self.chance.standard_normal(power.shape, np.float32))
        return power + echo.numpy() * flutter

    def _hiss(self) -> Frames:
        slope = np.linspace(0, self.chance.uniform(-8, 1), BANDS, dtype=np.float32)
        return self._looped(self._scenery.white) + slope + self._colour(4)

    def _noise(self) -> Frames:
        folders = self._scenery.noises
        # Plain noise is drawn half as often as each folder.
        if (choice := self.chance.integers(2 * len(folders) + 1) // 2) == len(folders):
            return self._hiss()
        path, length_s = folders[choice][self.chance.integers(len(folders[choice]))]
        levels = self._scenery.levels(Utterance(path.name, path, length_s, ""))
        return self._warped(self._looped(levels), 0.3) + self._colour(4)

    def _looped(self, levels: Frames) -> Frames:
        places = np.arange(len(self._speech)) * self._log_uniform(0.8, 1.25)
        frames = (places.astype(int) + self.chance.integers(len(levels))) % len(levels)
        return levels[frames].astype(np.float32)

    def _masked(self, power: Frames) -> Frames:
        """SpecAugment's frequency mask, as a gap bridged from its two sides."""
        if self.chance.random() < 0.5:
            width = int(self.chance.integers(1, 7))
            low = int(self.chance.integers(BANDS - width - 1))
            power[:, low + 1 : low + width + 1] = np.sqrt(
                power[:, low, None] * power[:, low + width + 1, None]
            )
        return power


def _between(rows: Frames, places: NDArray[np.floating]) -> Frames:
    """Rows at fractional places."""
    low = places.astype(int).clip(0, len(rows) - 1)
    share = (places - low).astype(np.float32)[:, None]
    return rows[low] * (1 - share) + rows[(low + 1).clip(0, len(rows) - 1)] * share


def _peak_of_one(levels: Frames) -> Frames:
    power = np.exp(levels - levels.max())
    return power / power.sum(1).max()
