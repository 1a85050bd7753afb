"""Recordings as streams of samples, whatever their format, rate and length."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any

import av
import numpy as np
from av.audio.frame import AudioFrame
from av.audio.stream import AudioStream
from av.container import InputContainer
from numpy.typing import NDArray

from speech.audio.container import (
    STANDARD_INPUT,
    File,
    UnreadableError,
    is_cut_off,
    length_s,
    open_container,
    seek,
)
from speech.audio.mixing import Downmixer
from speech.audio.resampling import Resampler, Samples
from speech.errors import AudioError

MIN_RATE, MAX_RATE = 4_000, 768_000
MAX_CHANNELS = 32

# Containers round their timestamps, some to tens of milliseconds; less than this is not a gap.
_CLOCK_TOLERANCE_S = 0.1
# A longer jump is a broken timestamp, as is one backwards: the audio is then taken as continuous.
_LONGEST_GAP_S = 3600
# Broadcast formats restart their clock at splices. FFmpeg's own program draws the line here too.
_LONGEST_BROADCAST_GAP_S = 10
_BROADCAST_FORMATS = {"mpegts", "mpeg"}
_LEAD_IN_S = 1.0  # decoded before a span, since a lossy frame depends on those before it
_LIVE_BLOCK_S = 0.04
_DAMAGED = "the file is damaged; the parts that could be decoded were read"

_Piece = tuple[int, Samples]  # a sample rate, and (T, channels) at that rate


class Recording:
    """A file, standard input, an array or arrays in turn. Nothing is opened until it is read.

    `warnings` and `duration_s` are complete once the samples have run out. `span_s` is the start
    and the length of the only part of a file to read. If `live`, samples are not held back.
    """

    def __init__(
        self,
        source: File | NDArray[Any] | Iterable[NDArray[Any]],
        sample_rate: float | None = None,
        span_s: tuple[float, float] | None = None,
        *,
        live: bool = False,
    ) -> None:
        self._span_s, self._live = span_s, live
        self._source = source
        self._sample_rate = sample_rate
        if not isinstance(source, File):
            self.name = "the array"
        else:
            self.name = "standard input" if source == STANDARD_INPUT else str(source)
        self.warnings: list[str] = []
        self.duration_s = 0.0
        self.expected_s: float | None = None

    def blocks(self, rate: int, *, mono: bool = True) -> Iterator[Samples]:
        """Yield (T, channels) at `rate`, about a second at a time."""
        self.warnings, self.duration_s = [], 0.0
        with self._named_errors():
            for (from_rate, channels), run in itertools.groupby(self._pieces(), _shape):
                _check_limits(from_rate, channels)
                resampler = Resampler(from_rate, rate, 1 if mono else channels)
                downmixer = Downmixer()
                pieces = (samples for _, samples in run)
                size = round(from_rate * (_LIVE_BLOCK_S if self._live else 1))
                for block in _regrouped(pieces, size):
                    block = self._repaired(block)
                    self.duration_s += len(block) / from_rate
                    yield resampler.feed(downmixer.feed(block)[:, None] if mono else block)
                yield resampler.finish()

    def read(self, rate: int) -> Samples:
        """The whole recording in one channel, (T,)."""
        return np.concatenate([np.zeros((0, 1), np.float32), *self.blocks(rate)])[:, 0]

    def measure(self) -> float:
        """The length of a whole file in seconds, found without decoding it."""
        assert isinstance(self._source, File)
        with self._named_errors(), open_container(self._source) as container:
            return length_s(container, _audio_stream(container))

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except UnreadableError as error:
            raise AudioError(f"{self.name}: {error}") from error
        except (OSError, av.FFmpegError) as error:
            raise AudioError(f"{self.name}: {error.strerror or error}") from error

    def _warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def _repaired(self, block: Samples) -> Samples:
        # Float files may hold 32-bit integers unscaled. Anything larger would overflow a spectrum.
        sane = np.abs(block) <= 2.0**31
        if sane.all():
            return block
        self._warn("some samples are not finite numbers, and were taken as silence")
        return np.where(sane, block, np.float32(0))

    def _pieces(self) -> Iterator[_Piece]:
        if not isinstance(self._source, File):
            whole = isinstance(self._source, np.ndarray)
            for array in [self._source] if whole else self._source:
                yield from self._array_pieces(np.asanyarray(array), whole=whole)
            return
        with open_container(self._source, live=self._live) as container:
            stream = _audio_stream(container)
            self.expected_s = container.duration and container.duration / av.time_base
            origin_s = (container.start_time or 0) / av.time_base
            start_s, wanted_s = self._span_s or (0, 0)
            sought = start_s > _LEAD_IN_S and seek(container, origin_s + start_s - _LEAD_IN_S)
            frames = self._frames(self._source, container, stream)
            clock_s = origin_s
            if sought:
                first = list(itertools.islice(frames, 1))
                clock_s = (first[0].time or 0) if first else origin_s
                frames = itertools.chain(first, frames)
            pieces = self._on_the_clock(container, frames, clock_s)
            if self._span_s:
                pieces = _part(pieces, origin_s + start_s - clock_s, wanted_s)
            yield from pieces

    def _array_pieces(self, array: NDArray[Any], *, whole: bool) -> Iterator[_Piece]:
        if not isinstance(self._sample_rate, Real) or not np.isfinite(self._sample_rate):
            raise UnreadableError("an array needs sample_rate, in Hz")
        if array.ndim not in (1, 2) or array.dtype.kind not in "fiu":
            raise UnreadableError(f"expected numbers on 1 or 2 axes: {array.dtype} {array.shape}")
        rate = round(self._sample_rate)
        _check_limits(rate, 1)
        if not array.size:
            return
        array = array.reshape(len(array), -1)
        # A short part of a stream may have fewer frames than channels.
        if array.shape[1] > (len(array) if whole else max(len(array), MAX_CHANNELS)):
            array = array.T
        self.expected_s = len(array) / rate if whole else None
        for start in range(0, len(array), rate):
            yield rate, _to_float(array[start : start + rate])

    def _frames(
        self, path: File, container: InputContainer, stream: AudioStream
    ) -> Iterator[AudioFrame]:
        """Every frame that can be decoded, with a warning if any part could not be."""
        reached_s = 0.0
        decoded = damaged = False
        try:
            # The stated duration is that of the longest track, so every track's packets count.
            for packet in container.demux():
                if packet.pts is not None and packet.time_base:
                    end = packet.pts + (packet.duration or 0)
                    reached_s = max(reached_s, float(end * packet.time_base))
                if packet.stream is not stream:
                    continue
                try:
                    for frame in stream.decode(packet):
                        decoded = True
                        yield frame
                except av.FFmpegError:
                    damaged = True
        except (av.FFmpegError, OSError):
            damaged = True
        cut_off = is_cut_off(path, container, reached_s)
        if not decoded and (damaged or cut_off):
            raise UnreadableError("it is damaged, and none of its audio can be decoded")
        if cut_off:
            self._warn(f"the file is cut off; the first {reached_s:.1f} s were read")
        elif damaged:
            self._warn(_DAMAGED)

    def _on_the_clock(
        self, container: InputContainer, frames: Iterable[AudioFrame], clock_s: float
    ) -> Iterator[_Piece]:
        """The frames' samples, with silence wherever their timestamps leave a gap."""
        broadcast = container.format.name in _BROADCAST_FORMATS
        longest_gap_s = _LONGEST_BROADCAST_GAP_S if broadcast else _LONGEST_GAP_S
        for frame in frames:
            rate, samples = frame.sample_rate, _frame_samples(frame)
            gap_s = 0.0 if frame.time is None else frame.time - clock_s
            if _CLOCK_TOLERANCE_S < gap_s <= longest_gap_s:
                if container.format.name == "flac":  # it has no gaps, but skips bad frames quietly
                    self._warn(_DAMAGED)
                missing = round(gap_s * rate)
                for done in range(0, missing, rate):
                    yield rate, np.zeros((min(rate, missing - done), samples.shape[1]), np.float32)
            if abs(gap_s) > _CLOCK_TOLERANCE_S:
                clock_s += gap_s
            clock_s += len(samples) / rate
            yield rate, samples


def _audio_stream(container: InputContainer) -> AudioStream:
    if not container.streams.audio:
        raise UnreadableError("it has no audio track")
    stream = container.streams.best("audio")
    if not isinstance(stream, AudioStream) or stream.codec_context is None:
        raise UnreadableError("its audio is in a codec that cannot be decoded")
    codec = stream.codec_context
    if codec.sample_rate and codec.channels:
        _check_limits(codec.sample_rate, codec.channels)
    return stream


def _part(pieces: Iterable[_Piece], start_s: float, wanted_s: float) -> Iterator[_Piece]:
    for rate, samples in pieces:
        start, stop = round(start_s * rate), round((start_s + wanted_s) * rate)
        if start < len(samples) and stop > 0:
            yield rate, samples[max(0, start) : stop]
        if stop <= len(samples):
            return
        start_s -= len(samples) / rate


def _shape(piece: _Piece) -> tuple[int, int]:
    return piece[0], piece[1].shape[1]


def _check_limits(rate: int, channels: int) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise UnreadableError(f"its sample rate, {rate} Hz, is not in {MIN_RATE} to {MAX_RATE} Hz")
    if channels > MAX_CHANNELS:
        raise UnreadableError(f"it has {channels} channels, and the limit is {MAX_CHANNELS}")


def _regrouped(pieces: Iterable[Samples], size: int) -> Iterator[Samples]:
    """Blocks of `size`, so that nothing later depends on the pieces, or pays a call for each."""
    held: list[Samples] = []
    length = 0
    for piece in pieces:
        held.append(piece)
        length += len(piece)
        if length >= size:
            joined, length = np.concatenate(held), length % size
            yield from (
                joined[start : start + size] for start in range(0, len(joined) - length, size)
            )
            held = [joined[len(joined) - length :]]
    if length:
        yield np.concatenate(held)


_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


def _frame_samples(frame: AudioFrame) -> Samples:
    """(T, channels), scaled to ±1."""
    dtype = _SAMPLE_TYPES[frame.format.packed.name]
    buffers: Sequence[Any] = frame.planes  # one for each channel, or one with them interleaved
    width = 1 if frame.format.is_planar else frame.layout.nb_channels
    planes = [np.frombuffer(buffer, dtype, frame.samples * width) for buffer in buffers]
    return _to_float(np.concatenate([plane.reshape(-1, width) for plane in planes], 1))


def _to_float(samples: NDArray[Any]) -> Samples:
    with np.errstate(over="ignore"):
        floats = samples.astype(np.float32)
    if samples.dtype.kind == "f":
        return floats
    floats /= 2.0 ** (8 * samples.dtype.itemsize - 1)
    return floats - 1 if samples.dtype.kind == "u" else floats
