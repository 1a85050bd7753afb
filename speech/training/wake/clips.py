"""Clips like those that the verifier is given, cut from speech whose phones have known times."""

import math
import random
from collections.abc import Sequence

import numpy as np
import soxr
from torch import Tensor

from speech.audio.augmentation import Change
from speech.audio.resampling import Samples
from speech.data.phone_manifest import Aligned, SpokenWord
from speech.models.whisper.config import SAMPLE_RATE
from speech.settings import Share
from speech.training import feature_cache, waveform_scenes

CLIP_S = 2
_CLIP = CLIP_S * SAMPLE_RATE
_SPEEDS = (0.85, 0.9, 0.95, 1.0, 1.05, 1.1)  # people say a wake phrase slower than they read
_OPENING_SHARE = 0.3  # of clips that hold their utterance's first word, as a wake phrase is
_ALONE_SHARE = 0.3  # of the others, in which what came before the first word is cut off
_LONGEST_LEAD_S = 0.5


class ClipConfig(waveform_scenes.SceneConfig):
    babble_share: Share = 0.25
    babble_snr_db: tuple[float, float] = (4, 20)


class _Waveform:
    """Samples as features, so that the cache saves decoding a recording for each clip."""

    sample_rate, hop_ms, size = SAMPLE_RATE, 1, SAMPLE_RATE // 1000
    cache_key = "waveform-1"

    def __call__(self, samples: Tensor) -> Tensor:
        return samples.half()


class Clips:
    def __init__(self, rows: Sequence[Aligned], config: ClipConfig) -> None:
        self._config, self._scenery = config, waveform_scenes.Scenery(config)
        # Each row stands once for each clip that its speech would fill.
        self.rows = [
            row
            for row in rows
            for _ in range(
                max(1, round((row.words[-1].edges_s[-1] - row.words[0].edges_s[0]) / CLIP_S))
            )
        ]
        random.Random(0).shuffle(self.rows)  # the first epoch takes them in order

    def clip(self, index: int, chance: np.random.Generator) -> tuple[Samples, list[SpokenWord]]:
        """A clip, and the words that reach into it, with their times in it."""
        row, config = self.rows[index], self._config
        speech, words = self._speech(row, chance)
        if chance.random() < config.babble_share:
            other = _samples(self.rows[chance.integers(len(self.rows))])
            other = np.resize(np.roll(other, chance.integers(len(other))), _CLIP)
            gain = 10 ** (-chance.uniform(*config.babble_snr_db) / 20)
            speech = speech + other * (gain * speech.std() / max(other.std(), 1e-9))
        return self._scenery.scene([speech], chance).astype(np.float32), words

    def _speech(
        self, row: Aligned, chance: np.random.Generator
    ) -> tuple[Samples, list[SpokenWord]]:
        samples, speed = _samples(row), _SPEEDS[chance.integers(len(_SPEEDS))]
        latest_s = row.words[-1].edges_s[-1] - CLIP_S / 2
        choices = max(1, sum(word.edges_s[0] < latest_s for word in row.words))
        first = 0 if chance.random() < _OPENING_SHARE else int(chance.integers(choices))
        words, onset_s = row.words, row.words[first].edges_s[0]
        if first and chance.random() < _ALONE_SHARE:
            samples[: round(onset_s * SAMPLE_RATE)], words = 0, words[first:]
        start = round((onset_s - chance.uniform(0.05, _LONGEST_LEAD_S)) * SAMPLE_RATE)
        cut = np.pad(samples, (max(0, -start), 2 * _CLIP))[max(0, start) :]
        cut = soxr.resample(cut[: math.ceil(_CLIP * speed) + 1], SAMPLE_RATE * speed, SAMPLE_RATE)
        moved = (
            SpokenWord(
                it.phones, tuple((edge - start / SAMPLE_RATE) / speed for edge in it.edges_s)
            )
            for it in words
        )
        return cut[:_CLIP], [it for it in moved if it.edges_s[-1] > 0 and it.edges_s[0] < CLIP_S]


def _samples(row: Aligned) -> Samples:
    return feature_cache.cached(_Waveform(), row.utterance, Change()).float().numpy()
