"""Changing the sample rate of a stream."""

import numpy as np
import soxr
from numpy.typing import NDArray

Samples = NDArray[np.float32]


class Resampler:
    """Takes blocks of any size, (T, channels), and gives what one call on the whole would."""

    def __init__(self, from_rate: int, to_rate: int, channels: int) -> None:
        self._channels = channels
        self._stream = None
        if from_rate != to_rate:
            self._stream = soxr.ResampleStream(from_rate, to_rate, channels, dtype="float32")

    def feed(self, block: Samples, *, last: bool = False) -> Samples:
        if self._stream is None:
            return block
        return self._stream.resample_chunk(np.ascontiguousarray(block), last)

    def finish(self) -> Samples:
        """The samples that the filter still holds."""
        return self.feed(np.zeros((0, self._channels), np.float32), last=True)
