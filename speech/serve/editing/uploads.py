"""Recordings that the page of `speech serve` has sent again, so that new words can be aligned."""

import asyncio
import secrets
import tempfile
from typing import IO

from starlette.requests import Request

from speech.audio.reading import Recording
from speech.audio.resampling import Samples
from speech.serve.editing.new_words import RATE
from speech.serve.limits import RefusedError

_MOST, _KEPT_S = 4, 15 * 60  # less would have the page send its file more often


class HeldRecordings:
    """Their files have no names, so they go with the last reference, or with the process."""

    def __init__(self) -> None:
        self._files: dict[str, IO[bytes]] = {}

    async def receive(self, request: Request) -> str:
        """Returns a name that only the sender knows."""
        file, name = tempfile.TemporaryFile(), secrets.token_urlsafe()  # noqa: SIM115
        async for block in request.stream():
            await asyncio.to_thread(file.write, block)
        self._files = dict([*self._files.items(), (name, file)][-_MOST:])
        asyncio.get_running_loop().call_later(_KEPT_S, lambda: self._files.pop(name, None))
        return name

    def read(self, name: str, start_s: float, length_s: float) -> Samples:
        if not (file := self._files.get(name)):
            raise RefusedError(404, "not_found", "the server no longer has the recording")
        recording = Recording(file, span_s=(start_s, length_s))
        recording.name = "the recording"
        return recording.read(RATE)
