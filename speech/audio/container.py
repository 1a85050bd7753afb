"""Opening a file or a pipe with FFmpeg, by its content alone, and judging whether it is whole."""

import io
import os
import shutil
import stat
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any, TypeAlias

import av
from av.audio.stream import AudioStream
from av.container import InputContainer

from speech.errors import AudioError

STANDARD_INPUT = "-"
# A path, standard input, the descriptor of a file that can seek, or an open binary file.
File: TypeAlias = str | os.PathLike[str] | int | IO[bytes]

# A playlist is a text file that makes FFmpeg open others. No protocol has this name.
_OPEN_OPTIONS = {"protocol_whitelist": "none"}
# FFmpeg would otherwise study seconds of a stream before it gave any.
_LIVE_OPTIONS = {"analyzeduration": "1", "max_probe_packets": "1"}
# PyAV 18, the last for Python 3.11, refuses a file whose tags are not UTF-8 unless told not to.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}
# Formats whose header states a duration. For the rest FFmpeg estimates one from the bit rate.
_STATE_DURATION = {"flac", "mov", "matroska", "aiff", "caf", "wv", "asf"}
_DURATION_TOLERANCE_S = 0.5
_LARGEST_OGG_PAGE = 65_307


class Remote(str, ABC):
    """The name of a file that is kept elsewhere. A plain string is only ever a path."""

    @abstractmethod
    def open(self) -> AbstractContextManager[Any]:
        """A binary file that can seek. A failure to fetch any part of it is an `OSError`."""


@contextmanager
def opened(file: File) -> Iterator[Any]:
    """A binary file at its start, or a pipe where it is."""
    with ExitStack() as stack:
        binary: Any = file
        if isinstance(file, Remote):
            binary = stack.enter_context(file.open())
        elif isinstance(file, str | os.PathLike | int):
            source = sys.stdin.fileno() if file == STANDARD_INPUT else file
            binary = stack.enter_context(open(source, "rb", closefd=not isinstance(source, int)))
        if _can_seek(binary) and file != STANDARD_INPUT:
            binary.seek(0)
        yield binary


def _can_seek(binary: Any) -> bool:
    """On Windows a pipe says that it can, and a seek in it succeeds without moving."""
    raw = getattr(binary, "raw", binary)
    if isinstance(raw, io.FileIO) and not stat.S_ISREG(os.fstat(raw.fileno()).st_mode):
        return False
    return hasattr(binary, "seekable") and bool(binary.seekable())


@contextmanager
def open_container(source: File, *, live: bool = False) -> Iterator[InputContainer]:
    """If `live`, a pipe is never waited on. Errors do not name the file: its reader does."""
    with opened(source) as binary, ExitStack() as stack:
        head, options = binary.read(12), _OPEN_OPTIONS
        if not head:
            raise AudioError("it is empty")
        if _can_seek(binary):
            binary.seek(-len(head), os.SEEK_CUR)
        elif head[4:8] == b"ftyp":
            # An MP4's index usually comes last, so it cannot be read as it arrives.
            spool = stack.enter_context(tempfile.TemporaryFile())
            spool.write(head)
            shutil.copyfileobj(binary, spool)
            spool.seek(0)
            binary = spool
        if _can_seek(binary):  # without its name, whose extension would outvote the content
            file: Any = SimpleNamespace(read=binary.read, seek=binary.seek, tell=binary.tell)
        else:
            start, read = io.BytesIO(head), getattr(binary, "read1", binary.read)
            file = SimpleNamespace(read=lambda size: start.read(size) or read(size))
            options = options | _LIVE_OPTIONS if live else options
        try:
            container = av.open(file, "r", options=options, **_LENIENT_TAGS)
        except (av.FFmpegError, OSError) as error:
            if head[4:8] == b"ftyp":
                cause = "this MP4 file has no usable index; it may have been cut off"
            else:
                cause = "it is not in an audio or video format that can be read"
            raise AudioError(cause) from error
        with container:
            yield container


def has_audio(path: str | Path) -> bool | None:
    """Whether the file has an audio track, or None if it does not open."""
    try:
        with open_container(path) as container:
            codecs = (stream.codec_context for stream in container.streams.audio)
            return any(codec and codec.sample_rate for codec in codecs)
    except AudioError:
        return None
    except OSError:  # a store that fails for a moment must not hide a recording
        return isinstance(path, Remote) or None


def seek(container: InputContainer, time_s: float) -> bool:
    """Go to `time_s` or before, if the format allows."""
    try:
        container.seek(round(time_s * av.time_base))
    except av.FFmpegError:
        return False
    return True


def length_s(container: InputContainer, stream: AudioStream) -> float:
    """From the header where that is exact, and else from the packets."""
    if container.format.name in ("wav", "flac", "nistsphere") and container.duration:
        return container.duration / av.time_base
    end_s = origin_s = (container.start_time or 0) / av.time_base
    with suppress(av.FFmpegError):  # as in reading, a damaged tail leaves the good part
        for packet in container.demux(stream):
            if packet.pts is not None and packet.time_base:
                end_s = max(end_s, float((packet.pts + (packet.duration or 0)) * packet.time_base))
    return end_s - origin_s


def is_cut_off(source: File, container: InputContainer, reached_s: float) -> bool:
    """Whether the file promises more than the `reached_s` seconds that its packets cover."""
    kind = container.format.name.split(",")[0]
    # An MP3 has a start time only if it has the header that also counts its frames.
    if kind in _STATE_DURATION or (kind == "mp3" and container.start_time):
        return (container.duration or 0) / av.time_base > reached_s + _DURATION_TOLERANCE_S
    if kind not in ("wav", "ogg") or (container.size or 0) <= 0:  # a pipe has no size
        return False
    with opened(source) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        if kind == "wav":
            header = file.read(8)
            declared = int.from_bytes(header[4:], "little")
            # Programs that write to a pipe put a size of 2 or 4 GB there. Some count 8 too many.
            return header[:4] == b"RIFF" and size < declared < 0x7FFF_0000
        file.seek(max(0, size - _LARGEST_OGG_PAGE))
        page = file.read().rpartition(b"OggS")[2]
        # After its mark, a page has 23 bytes of header, the last being the size of a length table.
        return len(page) < 23 or len(page) < 23 + page[22] + sum(page[23 : 23 + page[22]])
