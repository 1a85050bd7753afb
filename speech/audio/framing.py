"""Frames of one size from blocks of any, so that how audio arrives cannot change a result."""

import numpy as np

from speech.audio.resampling import Samples


class Framer:
    """Cuts a stream into frames of `size`, each of which shares `overlap` with the one before.

    The first frame begins with `lead` zeros. A stream is (T,), or (T, channels).
    """

    def __init__(self, size: int, overlap: int = 0, *, lead: int = 0) -> None:
        self._size, self._hop = size, size - overlap
        self._held = [np.zeros(lead, np.float32)] if lead else []
        self._length = lead

    def feed(self, samples: Samples) -> Samples:
        """The frames that `samples` completes, (frames, size) or (frames, size, channels)."""
        self._length += len(samples)
        if self._length < self._size:
            self._held.append(samples.copy())  # its owner may fill it again
            return np.zeros((0, self._size, *samples.shape[1:]), np.float32)
        joined = np.concatenate([*self._held, samples])
        windows = np.lib.stride_tricks.sliding_window_view(joined, self._size, 0, writeable=True)
        frames: Samples = np.moveaxis(windows[:: self._hop], -1, 1)
        self._held = [joined[len(frames) * self._hop :]]
        self._length = len(self._held[0])
        return frames

    @property
    def rest(self) -> Samples:
        """The start of the next frame."""
        return np.concatenate(self._held or [np.zeros(0, np.float32)])
