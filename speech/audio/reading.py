"""Recordings as streams of samples, whatever their source, format, rate and length."""

import io
import itertools
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import IO, TYPE_CHECKING, Any, TypeAlias, cast

import av
import numpy as np
from numpy.typing import NDArray

from speech.audio.arrival import arrivals
from speech.audio.container import (
    STANDARD_INPUT,
    File,
    Remote,
    length_s,
    open_container,
)
from speech.audio.conversion import (
    LIVE_BLOCK_S,
    Converter,
    by_frames,
    one_channel,
    to_float,
    whole_rate,
)
from speech.audio.decoding import Piece, decode_raw, decode_track
from speech.audio.resampling import Samples
from speech.audio.tracks import ANY_TRACK, Track, audio_stream, other_tracks
from speech.errors import AudioError
from speech.notices import Notice

if TYPE_CHECKING:
    from torch import Tensor

Array: TypeAlias = "NDArray[Any] | Tensor"
Audio: TypeAlias = "str | os.PathLike[str] | bytes | IO[bytes] | Array | Iterable[Array]"
# Audio read ahead. A recorder that writes to a full pipe loses audio, so a live one has minutes.
_AHEAD_S, _LIVE_AHEAD_S = 4, 600
_NOT_FINITE = Notice("not_finite", "some samples are not finite numbers, and were taken as silence")


class Recording:
    """A file, its bytes, a pipe, an array or arrays in turn. Nothing is opened until it is read.

    `warnings` and `duration_s` are complete once the samples have run out. `span_s` is the start
    and the length of the only part of a file to read. If `live`, samples are not held back,
    and a block is all that has arrived since the last. A `raw` file has no header, and is
    16-bit little-endian mono at `sample_rate`.
    """

    def __init__(
        self,
        source: "Audio | int",
        sample_rate: float | None = None,
        span_s: tuple[float, float] | None = None,
        *,
        live: bool = False,
        raw: bool = False,
    ) -> None:
        self._sample_rate, self._span_s, self._live, self._raw = sample_rate, span_s, live, raw
        self._file: File | None = None
        self._arrays: Iterable[Any] = ()
        self._whole = False
        self.arrives = True  # in its own time, so that reading it may mean waiting
        if isinstance(source, str | os.PathLike | int):
            self._file = source
            self.name = "standard input" if source == STANDARD_INPUT else str(source)
            self.arrives = not isinstance(source, Remote) and (
                source == STANDARD_INPUT or not os.path.isfile(source)
            )
        elif isinstance(source, bytes | bytearray | memoryview):
            self._file, self.name, self.arrives = io.BytesIO(source), "the bytes", False
        elif isinstance(source, io.TextIOBase):
            raise TypeError("a file of audio must be opened in binary mode, 'rb'")
        elif hasattr(source, "read"):
            self._file = cast("IO[bytes]", source)
            self.name = str(getattr(source, "name", "the file"))
        elif hasattr(source, "shape"):
            self._arrays, self._whole, self.name, self.arrives = [source], True, "the array", False
        elif isinstance(source, Iterable):
            self._arrays, self.name = source, "the array"
        else:
            raise TypeError(
                "audio must be a path, bytes, a binary file, an array, a tensor or an iterable of "
                f"arrays, not {type(source).__name__}"
            )
        self.warnings: list[Notice] = []
        self.duration_s = 0.0
        self.expected_s: float | None = None

    def blocks(
        self,
        rate: int,
        *,
        mono: bool = True,
        stop: threading.Event | None = None,
        track: Track = ANY_TRACK,
    ) -> Iterator[Samples]:
        """Yield (T, channels) at `rate`, about a second at a time. `stop` ends a wait for more."""
        self.warnings, self.duration_s = [], 0.0
        block_s = LIVE_BLOCK_S if self._live else 1
        with self._named_errors():
            for (from_rate, channels), run in itertools.groupby(
                self._pieces(stop, track, mono), _shape
            ):
                converter = Converter(from_rate, rate, channels, mono=mono, block_s=block_s)
                for _, samples in run:
                    self.duration_s += len(samples) / from_rate
                    if not (self._live and self.arrives):
                        yield from converter.feed(samples)
                    elif blocks := list(converter.feed(samples)):
                        yield np.concatenate(blocks)
                yield from converter.finish()
                if converter.repaired:
                    self._warn(_NOT_FINITE)

    def read(self, rate: int) -> Samples:
        """The whole recording in one channel, (T,)."""
        return one_channel(list(self.blocks(rate)))

    @property
    def whole_file(self) -> str | None:
        """Its path, if it is all of a file that another process could open."""
        plain = not (self.arrives or self._span_s or self._raw)
        if not (plain and isinstance(self._file, str | os.PathLike)):
            return None
        return self._file if isinstance(self._file, Remote) else os.path.realpath(self._file)

    def stated_s(self) -> float | None:
        """The length that a file's header gives or suggests."""
        assert self._file is not None
        with self._named_errors(), open_container(self._file) as container:
            return container.duration and container.duration / av.time_base

    def measure(self) -> float:
        """The length of a whole file in seconds, found without decoding it."""
        assert self._file is not None
        with self._named_errors(), open_container(self._file) as container:
            return length_s(container, audio_stream(container))

    def _pieces(self, stop: threading.Event | None, track: Track, mono: bool) -> Iterator[Piece]:
        pieces = (
            self._array_pieces()
            if self._file is None
            else self._file_pieces(self._file, track, mono)
        )
        waits = self.arrives or isinstance(self._file, Remote)
        if not waits or not (self._file or stop):
            yield from pieces
            return
        ahead_s = _LIVE_AHEAD_S if self._live else _AHEAD_S
        with closing(arrivals(pieces, ahead_s, stop, _duration_s)) as come:
            for backlog in come:
                for (rate, _), run in itertools.groupby(backlog, _shape):
                    yield rate, np.concatenate([samples for _, samples in run])

    def _file_pieces(self, file: File, track: Track, mono: bool) -> Iterator[Piece]:
        if self._raw:
            yield from decode_raw(file, whole_rate(self._sample_rate))
            return
        with open_container(file, live=self._live) as container:
            self.expected_s = container.duration and container.duration / av.time_base
            stream = audio_stream(container, track)
            if not track.number and (warning := other_tracks(container, stream)):
                self._warn(warning)
            yield from decode_track(file, stream, self._span_s, self._warn, to_mix=mono)

    def _array_pieces(self) -> Iterator[Piece]:
        rate = whole_rate(self._sample_rate)
        for array in self._arrays:
            frames = by_frames(array, whole=self._whole)
            self.expected_s = len(frames) / rate if self._whole else None
            for start in range(0, len(frames), rate):
                yield rate, to_float(frames[start : start + rate])

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except AudioError as error:
            raise AudioError(f"{self.name}: {error}") from error
        except (OSError, av.FFmpegError) as error:
            raise AudioError(f"{self.name}: {error.strerror or error}") from error

    def _warn(self, notice: Notice) -> None:
        if notice not in self.warnings:
            self.warnings.append(notice)


def _duration_s(piece: Piece) -> float:
    return len(piece[1]) / piece[0]


def _shape(piece: Piece) -> tuple[int, int]:
    return piece[0], piece[1].shape[1]
