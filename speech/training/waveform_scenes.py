"""Crops of speech in one simulated room, with noise, for heads on a frozen Whisper encoder."""

import math
from collections.abc import Sequence

import numpy as np
import soxr

from speech.audio.augmentation import sounds_in
from speech.audio.reading import Recording
from speech.audio.resampling import Samples
from speech.models.whisper.config import SAMPLE_RATE
from speech.settings import Settings, Share

_ECHO = SAMPLE_RATE // 2
_NOISE_S = 5  # read or made, and then repeated
_TELEPHONE_HZ = (300, 3400)


class SceneConfig(Settings):
    noise_dirs: tuple[str, ...] = ()  # each is drawn as often as the others, and as plain noise
    noise_share: Share = 0.6
    snr_db: tuple[float, float] = (10, 30)
    room_share: Share = 0.5
    telephone_share: Share = 0.12
    colour_db: float = 2  # the spread of each crop's random equaliser


class Scenery:
    def __init__(self, config: SceneConfig) -> None:
        self._config = config
        self._noises = [sounds_in(folder, "scenes.noise_dirs") for folder in config.noise_dirs]

    def scene(self, crops: Sequence[Samples], chance: np.random.Generator) -> Samples:
        """The crops end to end, each from its own place in the room."""
        config = self._config
        decay_s = chance.uniform(0.15, 0.8) if chance.random() < config.room_share else 0
        scene = np.zeros(sum(map(len, crops)) + _ECHO, np.float32)
        start = 0
        for crop in crops:
            size = _fft_size(len(crop) + _ECHO)
            spectrum = np.fft.rfft(crop, size) * _colour(size, config.colour_db, chance)
            if decay_s:
                spectrum *= np.fft.rfft(_room(decay_s, chance), size)
            placed = np.fft.irfft(spectrum).astype(np.float32)[: len(crop) + _ECHO]
            scene[start : start + len(placed)] += _at_level(placed, chance.uniform(-8, 0))
            start += len(crop)
        scene = _at_level(scene[:start], 0)
        if chance.random() < config.noise_share:
            scene += _at_level(self._noise(start, chance), -chance.uniform(*config.snr_db))
        scene /= max(np.abs(scene).max(), 1e-6)
        if chance.random() < config.telephone_share:
            scene = _telephone(scene)
        return scene * 10 ** (chance.uniform(-12, 0) / 20)

    def _noise(self, length: int, chance: np.random.Generator) -> Samples:
        if (choice := chance.integers(len(self._noises) + 1)) < len(self._noises):
            path, length_s = self._noises[choice][chance.integers(len(self._noises[choice]))]
            span_s = (chance.uniform(0, max(0, length_s - _NOISE_S)), _NOISE_S)
            return np.resize(Recording(path, span_s=span_s).read(SAMPLE_RATE), length)
        size = _fft_size(_NOISE_S * SAMPLE_RATE)
        slope = np.arange(20, size // 2 + 21, dtype=np.float32) ** -chance.uniform(0, 1)
        white = np.fft.rfft(chance.standard_normal(size, np.float32))
        return np.resize(np.fft.irfft(white * slope * _colour(size, 4, chance)), length)


def _fft_size(length: int) -> int:
    return length + -length % 8192


def _at_level(samples: Samples, decibels: float) -> Samples:
    return samples * (10 ** (decibels / 20) / max(float(samples.std()), 1e-9))


def _colour(size: int, spread_db: float, chance: np.random.Generator) -> Samples:
    """Smooth random gains for the frequencies of an FFT, which vary faster at the low end."""
    knots, gains = np.linspace(0, 1, 8) ** 2, 10 ** (chance.normal(0, spread_db, 8) / 20)
    return np.interp(np.linspace(0, 1, size // 2 + 1), knots, gains).astype(np.float32)


def _room(decay_s: float, chance: np.random.Generator) -> Samples:
    """An impulse response: the direct sound, some reflections, and a tail that dies away."""
    times_s = np.arange(_ECHO) / SAMPLE_RATE
    tail = np.convolve(chance.standard_normal(_ECHO), (1, chance.uniform(0, 0.9)), "same")
    tail[chance.integers(40, 600, 6)] *= 8
    tail *= 10 ** (-3 * times_s / decay_s) * (times_s > 0.002)
    tail *= 10 ** (chance.uniform(-14, 4) / 20) / np.linalg.norm(tail)
    tail[0] = 1
    return tail.astype(np.float32)


def _telephone(samples: Samples) -> Samples:
    """Through a narrow band and 8-bit mu-law, as G.711 carries it."""
    size, (low, high) = _fft_size(len(samples)), _TELEPHONE_HZ
    hz = np.fft.rfftfreq(size, 1 / SAMPLE_RATE).clip(1)
    band = (hz / low).clip(max=1) ** 3 * (high / hz).clip(max=1) ** 12
    narrow = np.fft.irfft(np.fft.rfft(samples, size) * band)[: len(samples) : 2]
    coded = np.round(127 * np.log1p(255 * np.abs(narrow)) / math.log(256)) / 127
    decoded = np.sign(narrow) * np.expm1(coded * math.log(256)) / 255
    return soxr.resample(decoded.astype(np.float32), SAMPLE_RATE // 2, SAMPLE_RATE)
