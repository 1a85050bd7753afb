"""How much the server takes on, and how it says no."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from speech.errors import AudioError, SpeechError

IDLE_S = 30  # that a client may send nothing while it holds a place


class RefusedError(SpeechError):
    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param


def as_refusal(error: SpeechError) -> RefusedError:
    if isinstance(error, RefusedError):
        return error
    if isinstance(error, AudioError):
        return RefusedError(400, "invalid_audio", str(error), "file")
    return RefusedError(400, "invalid_value", str(error))


@dataclass(frozen=True)
class Limits:
    upload_mb: int = 200
    duration_s: int = 4 * 3600
    queue: int = 32  # recordings that are arriving, waiting or being transcribed
    streams: int = 8  # that are listened to for wake phrases

    def check_size(self, size: int) -> None:
        if size > self.upload_mb << 20:
            message = f"the upload is over the limit of {self.upload_mb} MB"
            raise RefusedError(413, "file_too_large", message, "file")

    def check_duration(self, duration_s: float) -> None:
        if duration_s > self.duration_s:
            message = f"the audio is over the limit of {self.duration_s} s"
            raise RefusedError(413, "audio_too_long", message, "file")


class Places:
    """A count that only the event loop touches."""

    def __init__(self, count: int, what: str) -> None:
        self._free, self._full = count, f"the server has its limit of {count} {what}; try again"

    @contextmanager
    def taken(self) -> Iterator[None]:
        if not self._free:
            raise RefusedError(429, "rate_limit_exceeded", self._full)
        self._free -= 1
        try:
            yield
        finally:
            self._free += 1
