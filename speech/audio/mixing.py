"""Mixing channels down to one without cancelling any."""

import numpy as np

from speech.audio.resampling import Samples

# Polarity changes only on a correlation this strong, so that unrelated channels do not flutter.
_DECISIVE_CORRELATION = 0.3
_FADE_SAMPLES = 160
# In surround sound the dialogue is in the centre. The rest is turned down and not off, since a
# voice may come from the side, and some formats give any six microphones a surround layout.
_AROUND_GAIN = 0.15


def surround_gains(names: list[str]) -> Samples:
    """A gain for each channel, by FFmpeg's name for it. Their mean is 1."""
    gains = np.array([1 if name == "FC" else _AROUND_GAIN for name in names], np.float32)
    return gains / gains.mean()


class Downmixer:
    """Averages the channels of a stream, first inverting those that oppose the loudest."""

    def __init__(self) -> None:
        self._signs = np.ones(0, np.float32)

    def feed(self, block: Samples) -> Samples:
        """(T, channels) to (T,)."""
        channels = block.shape[1]
        if channels == 1 or not len(block):
            return block[:, 0]
        centred = block - block.mean(0)
        energy = np.einsum("tc,tc->c", centred, centred, dtype=np.float64)
        loudest = energy.argmax()
        shared = np.einsum("tc,t->c", centred, centred[:, loudest], dtype=np.float64)
        decisive = np.abs(shared) > _DECISIVE_CORRELATION * np.sqrt(energy * energy[loudest])

        known = len(self._signs) == channels
        before = self._signs if known else np.ones(channels, np.float32)
        signs = np.where(decisive, np.sign(shared) * before[loudest], before).astype(np.float32)
        mixed = np.einsum("tc,c->t", block, signs / channels)
        if known and (signs != before).any():
            head = block[:_FADE_SAMPLES]
            fade = np.linspace(1, 0, len(head), dtype=np.float32)
            mixed[: len(head)] += fade * np.einsum("tc,c->t", head, (before - signs) / channels)
        self._signs = signs
        return mixed
