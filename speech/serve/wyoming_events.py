"""Reading Wyoming's events, which its library takes on trust."""

import asyncio
import functools
from typing import Any, cast

import numpy as np
import pydantic
from numpy.typing import NDArray
from wyoming import asr, info, wake
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import Eventable, async_read_event
from wyoming.ping import Ping

from speech.audio.conversion import MAX_CHANNELS, MAX_RATE, MIN_RATE
from speech.errors import SpeechError
from speech.serve.limits import first_fault

_LARGEST_EVENT = 16 << 20
_KINDS = (AudioChunk, AudioStart, AudioStop, asr.Transcribe, wake.Detect, info.Describe, Ping)
_adapter = functools.cache(pydantic.TypeAdapter)


class _LimitedReader:
    """The library reads as many bytes as a header claims, and takes bad JSON for the end."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader, self.ended = reader, False

    async def readline(self) -> bytes:
        line = await self._reader.readline()
        self.ended = not line
        return line

    async def readexactly(self, size: int) -> bytes:
        if size > _LARGEST_EVENT:
            raise SpeechError(f"an event may have at most {_LARGEST_EVENT >> 20} MB")
        return await self._reader.readexactly(size)


async def read_message(reader: asyncio.StreamReader) -> Eventable | None:
    """The next event of a kind that the server acts on, or None once the client has left."""
    limited = _LimitedReader(reader)
    try:
        while event := await async_read_event(cast(asyncio.StreamReader, limited)):
            if not isinstance(event.type, str):
                raise TypeError("its type is not a string")
            if kind := next((kind for kind in _KINDS if kind.is_type(event.type)), None):
                fields = {**(event.data or {}), "audio": event.payload or b""}
                return _adapter(kind).validate_python(fields)
    except pydantic.ValidationError as error:
        raise SpeechError(f"an event is malformed: {first_fault(error)}") from error
    except (AttributeError, KeyError, TypeError, RecursionError) as error:
        raise SpeechError(f"an event is malformed: {error!r}") from error
    if not limited.ended:
        raise SpeechError("an event is malformed: it must be JSON, with a header of up to 64 KB")
    return None


def checked_shape(chunk: AudioChunk) -> tuple[int, int, int]:
    if not (
        MIN_RATE <= chunk.rate <= MAX_RATE
        and chunk.width in (1, 2, 3, 4)
        and 1 <= chunk.channels <= MAX_CHANNELS
        and len(chunk.audio) % (chunk.width * chunk.channels) == 0
    ):
        raise SpeechError(
            f"cannot read {len(chunk.audio)} bytes as {chunk.channels} channels of "
            f"{chunk.width}-byte samples at {chunk.rate} Hz"
        )
    return chunk.rate, chunk.width, chunk.channels


def samples_in(chunk: AudioChunk) -> NDArray[Any]:
    """PCM as in a WAV file: single bytes are unsigned. Two bytes of a longer sample are enough."""
    samples = np.frombuffer(chunk.audio, np.uint8).reshape(-1, chunk.channels, chunk.width)
    return (samples if chunk.width == 1 else samples[..., -2:].copy().view("<i2"))[..., 0]
