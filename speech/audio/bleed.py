"""Muting a channel while it holds only a fainter copy of another, as a nearby microphone does.

To mute someone's own words would be the worse mistake, so being quieter is not enough. Over most
of a second, a filter of the louder channel must account for most of the quieter one's energy, and
do so with one delay at all frequencies.
"""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from speech.audio.framing import Framer
from speech.audio.resampling import Samples

_BLOCK_S, _CONTEXT_S = 4, 1  # judged at once, and heard on each side of that
_HOP_S, _FRAME_HOPS = 0.032, 4  # a long frame holds a room's early echoes with their sound
_BAND_HZ = (150, 3800)
_WINDOW, _STRIDE = 21, 3  # in frames
_QUIETER = 0.5  # the most that a copy has of the louder channel's power
_EXPLAINED = 0.55  # of its energy. Lower mutes more of an echoing room, and risks faint words.
# The whitened cross-correlation (Knapp and Carter, 1976) peaks at 1 for a copy. Brief sounds are
# alike by chance, so the peak must pass this over the root of the frames that the sound fills.
_PEAK = 1.0


def without_bleed(blocks: Iterable[Samples], rate: int) -> Iterator[Samples]:
    """The same stream, (T, channels), in other blocks. Their size has no effect."""
    context = _CONTEXT_S * rate
    for channels, run in itertools.groupby(blocks, lambda block: block.shape[1]):
        if channels == 1:
            yield from run
            continue
        framer = Framer(_BLOCK_S * rate + 2 * context, 2 * context)
        silence = np.zeros((context, channels), np.float32)
        for block in itertools.chain([silence], run, [silence]):
            for samples in framer.feed(block):
                yield _muted(samples, rate)[context:-context]
        if len(rest := framer.rest) > 2 * context:
            yield _muted(rest, rate)[context:-context]


def _muted(samples: Samples, rate: int) -> Samples:
    hop = round(_HOP_S * rate)
    size = _FRAME_HOPS * hop
    frames = sliding_window_view(samples, size, 0)[::hop] * np.hanning(size).astype(np.float32)
    low, high = (round(hz * size / rate) for hz in _BAND_HZ)
    bleeding = _bleeding(np.fft.rfft(frames)[..., low:high])
    middles, places = np.arange(len(frames)) * hop + size // 2, np.arange(len(samples))
    gains = np.stack([np.interp(places, middles, ~own) for own in bleeding.T], 1)
    return samples * gains.astype(np.float32)


def _bleeding(spectra: NDArray[np.complexfloating]) -> NDArray[np.bool_]:
    """(frames, channels, frequencies) to whether each channel is a copy in each frame."""
    powers = np.square(np.abs(spectra), dtype=np.float64)
    levels = powers.sum(2)
    bleeding = np.zeros(levels.shape, bool)
    for start in range(0, len(spectra) - _WINDOW + 1, _STRIDE):
        span = slice(start, start + _WINDOW)
        energies = levels[span].sum(0)
        loudest = energies.argmax()
        cross = (spectra[span] * spectra[span, loudest, None].conj()).sum(0, complex)
        explained = (np.abs(cross) ** 2 / powers[span, loudest].sum(0).clip(1e-30)).sum(1)
        whitened = cross / np.abs(cross).clip(1e-30)
        peaks = np.abs(np.fft.fft(whitened, 2 * cross.shape[1])).max(1) / cross.shape[1]
        copies = (energies < _QUIETER * energies[loudest]) & (explained > _EXPLAINED * energies)
        shares = levels[span, loudest] / max(energies[loudest], 1e-30)
        bleeding[span] |= copies & (peaks > _PEAK * np.linalg.norm(shares))
    # Whatever else is decided, each frame stays whole in the channel where it is loudest.
    return bleeding & (levels < levels.max(1, keepdims=True))
