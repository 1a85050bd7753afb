"""Recognising clients' speech as it arrives."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speech.engines.options import Options
from speech.formats.events import Final, Partial
from speech.serve.limits import Places
from speech.transcribe.live import LiveSession
from speech.transcribe.recognizer import Recognizer

_BACKLOG_S = 10  # of audio that waits for the model; then the client's socket is left to fill


@dataclass(frozen=True)
class Heard:
    """What came of a stream's audio up to `until_s`."""

    events: list[Partial | Final]
    until_s: float
    speaking: bool


OnHeard = Callable[[Heard], Awaitable[None]]


class Live:
    """There is a thread for each of the `places`, so no session waits behind a recording."""

    def __init__(self, recognizer: Recognizer, sessions: int) -> None:
        self.places = Places(sessions, "live sessions")
        self._recognizer = recognizer
        self._threads = ThreadPoolExecutor(sessions, "speech-live")

    @contextlib.asynccontextmanager
    async def stream(
        self, rate: int, options: Options, on_heard: OnHeard
    ) -> AsyncIterator["LiveStream"]:
        """For a caller who holds a place. Leaving without `finish` abandons the audio in hand."""
        session = await asyncio.to_thread(
            self._recognizer.live, sample_rate=rate, **options.keywords()
        )
        stream = LiveStream(session, rate, self._threads, on_heard)
        try:
            yield stream
        finally:
            await stream.abandon()


class LiveStream:
    """The session gets all that has arrived at once, so a busy machine only updates less often."""

    def __init__(
        self, session: LiveSession, rate: int, threads: ThreadPoolExecutor, on_heard: OnHeard
    ) -> None:
        self.session, self._rate, self._threads, self._on_heard = session, rate, threads, on_heard
        self._waiting: list[NDArray[Any]] = []
        self._received = self._taken = 0  # in samples
        self._work: asyncio.Task[None] | None = None

    async def feed(self, samples: NDArray[Any]) -> None:
        """`samples` are (T,) or (T, channels)."""
        for start in range(0, len(samples), self._rate):
            is_full = self._received - self._taken >= _BACKLOG_S * self._rate
            if self._work and (self._work.done() or is_full):
                work, self._work = self._work, None
                await work
            self._waiting.append(samples[start : start + self._rate])
            self._received += len(self._waiting[-1])
            self._work = self._work or asyncio.create_task(self._catch_up())

    async def finish(self) -> None:
        if self._work:
            await self._work
        await self._call(self.session.finish)

    async def abandon(self) -> None:
        if self._work:
            self._work.cancel()
            await asyncio.gather(self._work, return_exceptions=True)

    async def _catch_up(self) -> None:
        while self._waiting:
            samples, self._waiting, self._taken = np.concatenate(self._waiting), [], self._received
            await self._call(self.session.feed, samples)

    async def _call(self, method: Callable[..., list[Partial | Final]], *arguments: Any) -> None:
        events = await asyncio.get_running_loop().run_in_executor(self._threads, method, *arguments)
        await self._on_heard(Heard(events, self._taken / self._rate, self.session.speaking))
