"""Decoding one audio track of a file, on the file's own clock, past any damage."""

import errno
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import av
import numpy as np
from av.audio.frame import AudioFrame
from av.audio.stream import AudioStream
from av.container import InputContainer

from speech.audio.container import File, is_cut_off, opened, seek
from speech.audio.conversion import to_float
from speech.audio.mixing import surround_gains
from speech.audio.resampling import Samples
from speech.errors import AudioError
from speech.notices import Notice

# Containers round their timestamps, some to tens of milliseconds; less than this is not a gap.
_CLOCK_TOLERANCE_S = 0.1
# A longer jump is a broken timestamp, as is one backwards: the audio is then taken as continuous.
_LONGEST_GAP_S = 3600
# Broadcast formats restart their clock at splices. FFmpeg's own program draws the line here too.
_LONGEST_BROADCAST_GAP_S = 10
_BROADCAST_FORMATS = {"mpegts", "mpeg"}
_LEAD_IN_S = 1.0  # decoded before a span, since a lossy frame depends on those before it
_RAW_BYTES = 1 << 15
_DAMAGED = Notice("damaged", "the file is damaged; the parts that could be decoded were read")
_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}

Piece = tuple[int, Samples]  # a sample rate, and (T, channels) at that rate
_Warn = Callable[[Notice], None]


def decode_track(
    file: File,
    stream: AudioStream,
    span_s: tuple[float, float] | None,
    warn: _Warn,
    *,
    to_mix: bool,
) -> Iterator[Piece]:
    """`span_s` is the start and the length of the only part to decode. If the channels are
    `to_mix`, they are weighted by their place in the layout.
    """
    container = stream.container
    assert isinstance(container, InputContainer)
    clock_s = origin_s = (container.start_time or 0) / av.time_base
    start_s, wanted_s = span_s or (0, 0)
    frames = _frames(file, container, stream, warn)
    if start_s > _LEAD_IN_S and seek(container, origin_s + start_s - _LEAD_IN_S):
        first = list(itertools.islice(frames, 1))
        clock_s = (first[0].time or 0) if first else origin_s
        frames = itertools.chain(first, frames)
    pieces = _on_the_clock(frames, container.format.name, clock_s, warn, to_mix)
    return _part(pieces, origin_s + start_s - clock_s, wanted_s) if span_s else pieces


def decode_raw(file: File, rate: int) -> Iterator[Piece]:
    """Headerless 16-bit little-endian mono, as soon as it can be read."""
    with opened(file) as binary:
        odd = b""
        while data := binary.read1(_RAW_BYTES):
            data = odd + data
            odd = data[len(data) // 2 * 2 :]
            yield rate, to_float(np.frombuffer(data, "<i2", len(data) // 2))[:, None]


def _frames(
    file: File, container: InputContainer, stream: AudioStream, warn: _Warn
) -> Iterator[AudioFrame]:
    """Every frame that can be decoded, with a warning if any part could not be."""
    reached_s = 0.0
    decoded = damaged = False
    ticks_s = [float(each.time_base or 0) for each in container.streams]  # fractions are slow
    try:
        # The stated duration is that of the longest track, so every track's packets count.
        for packet in container.demux():
            if (start := packet.pts) is not None:
                end_s = (start + (packet.duration or 0)) * ticks_s[packet.stream_index]
                reached_s = max(reached_s, end_s)
            if packet.stream is not stream:
                continue
            try:
                for frame in stream.decode(packet):
                    decoded = True
                    yield frame
            except av.FFmpegError:
                damaged = True
    except (av.FFmpegError, OSError) as error:
        # Damage can ask for an impossible seek. A disk or a share that fails is no fault of the
        # file's, and its first part must not pass for all that there is.
        if not isinstance(error, av.FFmpegError) and error.errno not in (errno.EINVAL, None):
            raise
        damaged = True
    cut_off = is_cut_off(file, container, reached_s)
    if not decoded and (damaged or cut_off):
        raise AudioError("it is damaged, and none of its audio can be decoded")
    if cut_off:
        warn(Notice("cut_off", f"the file is cut off; the first {reached_s:.1f} s were read"))
    elif damaged:
        warn(_DAMAGED)


def _on_the_clock(
    frames: Iterable[AudioFrame], kind: str, clock_s: float, warn: _Warn, to_mix: bool
) -> Iterator[Piece]:
    """The frames' samples, with silence wherever their timestamps leave a gap."""
    longest_gap_s = _LONGEST_BROADCAST_GAP_S if kind in _BROADCAST_FORMATS else _LONGEST_GAP_S
    for frame in frames:
        rate, samples = frame.sample_rate, _samples(frame)
        if to_mix and samples.shape[1] > 2:
            samples *= surround_gains([channel.name for channel in frame.layout.channels])
        gap_s = 0.0 if (time_s := frame.time) is None else time_s - clock_s
        if _CLOCK_TOLERANCE_S < gap_s <= longest_gap_s:
            if kind == "flac":  # it has no gaps, but skips bad frames quietly
                warn(_DAMAGED)
            missing = round(gap_s * rate)
            for done in range(0, missing, rate):
                yield rate, np.zeros((min(rate, missing - done), samples.shape[1]), np.float32)
        if abs(gap_s) > _CLOCK_TOLERANCE_S:
            clock_s += gap_s
        clock_s += len(samples) / rate
        yield rate, samples


def _part(pieces: Iterable[Piece], start_s: float, wanted_s: float) -> Iterator[Piece]:
    for rate, samples in pieces:
        start, stop = round(start_s * rate), round((start_s + wanted_s) * rate)
        if start < len(samples) and stop > 0:
            yield rate, samples[max(0, start) : stop]
        if stop <= len(samples):
            return
        start_s -= len(samples) / rate


def _samples(frame: AudioFrame) -> Samples:
    """(T, channels), scaled to ±1."""
    kind, length = frame.format.name, frame.samples  # a planar format's name ends in "p"
    buffers: Sequence[Any] = frame.planes  # one for each channel, or one with them interleaved
    dtype, width = (
        _SAMPLE_TYPES[kind.rstrip("p")],
        1 if kind[-1] == "p" else frame.layout.nb_channels,
    )
    planes = [np.ndarray((length, width), dtype, buffer) for buffer in buffers]
    return to_float(np.concatenate(planes, 1) if planes[1:] else planes[0])
