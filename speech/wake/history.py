"""The last half minute of a stream."""

import numpy as np

from speech.audio.resampling import Samples
from speech.models.trigger.config import SAMPLE_RATE

_SIZE = 32 * SAMPLE_RATE


class History:
    def __init__(self) -> None:
        self._ring = np.zeros(_SIZE, np.float32)
        self._count = 0

    @property
    def now_s(self) -> float:
        return self._count / SAMPLE_RATE

    def add(self, block: Samples) -> None:
        place = self._count % _SIZE
        fitting = min(len(block), _SIZE - place)
        self._ring[place : place + fitting] = block[:fitting]
        self._ring[: len(block) - fitting] = block[fitting:]
        self._count += len(block)

    def span(self, start_s: float, end_s: float) -> Samples:
        """As much of that time as is held."""
        start = max(0, self._count - _SIZE, round(start_s * SAMPLE_RATE))
        stop = min(self._count, round(end_s * SAMPLE_RATE))
        return self._ring[np.arange(start, stop) % _SIZE]
