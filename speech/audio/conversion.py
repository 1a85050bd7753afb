"""From samples of any type, rate and layout to the floats that a model reads."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speech.audio.framing import Framer
from speech.audio.mixing import Downmixer
from speech.audio.resampling import Resampler, Samples
from speech.errors import AudioError

MIN_RATE, MAX_RATE = 4_000, 768_000
MAX_CHANNELS = 32
LIVE_BLOCK_S = 0.04


class Converter:
    """Resamples one stream, and mixes it down if `mono`. It works on `block_s` at a time."""

    def __init__(
        self, from_rate: int, to_rate: int, channels: int, *, mono: bool, block_s: float
    ) -> None:
        check_limits(from_rate, channels)
        self._framer = Framer(round(from_rate * block_s))
        self._resampler = Resampler(from_rate, to_rate, 1 if mono else channels)
        self._downmixer = Downmixer() if mono else None
        self.repaired = False  # whether any sample was taken as silence

    def feed(self, samples: Samples) -> Iterator[Samples]:
        """(T, channels) to blocks of (T, channels), or of (T, 1)."""
        return map(self._convert, self._framer.feed(samples))

    def finish(self) -> Iterator[Samples]:
        if len(rest := self._framer.rest):
            yield self._convert(rest)
        yield self._resampler.finish()

    def _convert(self, block: Samples) -> Samples:
        # Float files may hold 32-bit integers unscaled. Anything larger would overflow a spectrum.
        if not (sane := np.abs(block) <= 2.0**31).all():
            block, self.repaired = np.where(sane, block, np.float32(0)), True
        if self._downmixer:
            block = self._downmixer.feed(block)[:, None]
        return self._resampler.feed(block)


class LiveInput:
    """The arrays that a session is fed, as one channel at the rate that it needs."""

    def __init__(self, from_rate: float, to_rate: int) -> None:
        self._rates = whole_rate(from_rate), to_rate
        self._converter: Converter | None = None
        self._channels = 0

    def feed(self, array: Any) -> Samples:
        """(T,) or (T, channels), of floats or integers, to (T,)."""
        frames = to_float(by_frames(array, whole=False))
        blocks: list[Samples] = []
        if len(frames):
            if not self._converter or frames.shape[1] != self._channels:
                blocks, self._channels = [self.finish()[:, None]], frames.shape[1]
                self._converter = Converter(
                    *self._rates, self._channels, mono=True, block_s=LIVE_BLOCK_S
                )
            blocks += self._converter.feed(frames)
        return one_channel(blocks)

    def finish(self) -> Samples:
        converter, self._converter = self._converter, None
        return one_channel(list(converter.finish()) if converter else [])


def one_channel(blocks: list[Samples]) -> Samples:
    """Any number of blocks of (T, 1) as one of (T,)."""
    return np.concatenate([np.zeros((0, 1), np.float32), *blocks])[:, 0]


def whole_rate(rate: float | None) -> int:
    if not isinstance(rate, Real) or not np.isfinite(rate):
        raise AudioError("an array needs sample_rate, in Hz")
    check_limits(round(rate), 1)
    return round(rate)


def check_limits(rate: int, channels: int) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"its sample rate, {rate} Hz, is not in {MIN_RATE} to {MAX_RATE} Hz")
    if channels > MAX_CHANNELS:
        raise AudioError(f"it has {channels} channels, and the limit is {MAX_CHANNELS}")


def by_frames(values: Any, *, whole: bool) -> NDArray[Any]:
    """An array or a tensor as (T, channels). Of two axes, the shorter is the channels."""
    if hasattr(values, "detach"):  # NumPy has no bfloat16, and cannot read a GPU's memory
        values = (values.float() if values.is_floating_point() else values).numpy(force=True)
    array = np.asanyarray(values)
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiu":
        raise AudioError(f"expected numbers on 1 or 2 axes: {array.dtype} {array.shape}")
    if not array.size:
        return np.zeros((0, 1), np.float32)
    array = array.reshape(len(array), -1)
    # A short part of a stream may have fewer frames than channels.
    most_channels = len(array) if whole else max(len(array), MAX_CHANNELS)
    return array.T if array.shape[1] > most_channels else array


def to_float(samples: NDArray[Any]) -> Samples:
    """Integers are scaled so that their type's range is ±1."""
    if samples.dtype == np.float32:  # most codecs' every frame comes this way
        return samples.astype(np.float32)
    with np.errstate(over="ignore"):
        floats = samples.astype(np.float32)
    if samples.dtype.kind == "f":
        return floats
    floats /= 2.0 ** (8 * samples.dtype.itemsize - 1)
    return floats - 1 if samples.dtype.kind == "u" else floats
