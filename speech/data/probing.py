"""What can be known of an audio file without decoding it."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import av

from speech.audio.container import is_cut_off, length_s, open_container
from speech.audio.tracks import audio_stream
from speech.data.manifest import TOLERANCE_S
from speech.errors import AudioError


class Probe(NamedTuple):
    length_s: float
    channels: int
    cut_off: bool = False


def probe(path: Path, *, whole: bool = False) -> Probe:
    """If `whole`, every packet is read, since a header also counts audio that was cut off."""
    try:
        with open_container(path) as container:
            stream = audio_stream(container)
            found = Probe(length_s(container, stream), stream.codec_context.channels)
        if not whole:
            return found
        with open_container(path) as container:
            reached_s = 0.0
            with suppress(av.FFmpegError):
                for packet in container.demux():
                    if packet.pts is not None and packet.time_base:
                        end_s = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
                        reached_s = max(reached_s, end_s)
            if is_cut_off(path, container, reached_s) or reached_s < found.length_s - TOLERANCE_S:
                return Probe(min(found.length_s, reached_s), found.channels, cut_off=True)
    except AudioError as error:
        raise AudioError(f"{path}: {error}") from error
    except (OSError, av.FFmpegError) as error:
        raise AudioError(f"{path}: {error.strerror or error}") from error
    return found
