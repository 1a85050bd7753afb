"""How much the server takes on, and how it says no."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING

from speech.errors import AudioError, SpeechError

if TYPE_CHECKING:
    import pydantic

IDLE_S = 30.0  # that a client may send nothing
LEAST_BYTES_PER_S = 1000  # less than compressed speech takes as it is spoken
MOST_HOTWORDS, MOST_HOTWORD_CHARACTERS = 2000, 64_000
_SPARE_CONNECTIONS = 64


class RefusedError(SpeechError):
    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param


def as_refusal(error: Exception) -> RefusedError:
    if not isinstance(error, SpeechError):
        return RefusedError(500, "server_error", "the server failed; its log has the cause")
    if isinstance(error, RefusedError):
        return error
    if isinstance(error, AudioError):
        return RefusedError(400, "invalid_audio", str(error), "file")
    return RefusedError(400, "invalid_value", str(error))


def first_fault(error: "pydantic.ValidationError") -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc'])) or 'the message'}: {first['msg']}"


def fitting_hotwords(given: Sequence[str]) -> list[str]:
    """As many of the first as are within the limits."""
    sizes = accumulate(map(len, given[:MOST_HOTWORDS]))
    return list(given[: sum(size <= MOST_HOTWORD_CHARACTERS for size in sizes)])


@dataclass(frozen=True)
class Limits:
    upload_mb: int = 200
    duration_s: int = 4 * 3600
    queue: int = 32  # recordings that are arriving, waiting or being transcribed
    streams: int = 8  # that are listened to for wake phrases
    live: int = 32  # sessions that are recognised as they are spoken
    drain_s: int = 30  # for the work in hand, once the server is told to stop

    @property
    def connections(self) -> int:
        """On each port."""
        return self.queue + self.streams + self.live + _SPARE_CONNECTIONS

    def check_size(self, size: int) -> None:
        if size > self.upload_mb << 20:
            message = (
                f"the upload is over the limit of {self.upload_mb} MB; compress it, as Opus for "
                "example, or start the server with a higher --max-upload-mb"
            )
            raise RefusedError(413, "file_too_large", message, "file")

    def is_too_long(self, duration_s: float) -> bool:
        return duration_s >= self.duration_s + 1  # since encoders pad a recording a little

    def check_duration(self, duration_s: float) -> None:
        if self.is_too_long(duration_s):
            message = (
                f"the audio is over the limit of {self.duration_s} s; send it in parts, or start "
                "the server with a higher --max-duration"
            )
            raise RefusedError(413, "audio_too_long", message, "file")


class ConcurrencyLimit:
    """A count that only the event loop touches."""

    def __init__(self, count: int, what: str) -> None:
        self._count = self._free = count
        self._full = f"the server has its limit of {count} {what}; try again"

    def in_use(self) -> int:
        return self._count - self._free

    @property
    def any_free(self) -> bool:
        return self._free > 0

    @contextmanager
    def taken(self) -> Iterator[None]:
        if not self._free:
            raise RefusedError(429, "rate_limit_exceeded", self._full)
        self._free -= 1
        try:
            yield
        finally:
            self._free += 1


class RateFloor:
    """A client that holds a place may fall `IDLE_S` behind the least rate, and no further.

    Only the time spent waiting for it counts, so a busy server does not blame its clients.
    """

    def __init__(self, idle_s: float | None = None) -> None:
        self._idle_s = self._left_s = idle_s or IDLE_S

    @asynccontextmanager
    async def waiting(self) -> AsyncIterator[None]:
        started = time.monotonic()
        try:
            async with asyncio.timeout(self._left_s):
                yield
        except TimeoutError:
            slow = f"under {LEAST_BYTES_PER_S} bytes a second"
            message = f"no audio came for {self._idle_s:g} s, or {slow}"
            raise RefusedError(408, "timeout", message) from None
        finally:
            self._left_s -= time.monotonic() - started

    def count(self, size: int) -> None:
        self._left_s = min(self._idle_s, self._left_s + size / LEAST_BYTES_PER_S)
