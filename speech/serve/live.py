"""Recognising clients' speech as it arrives."""

import asyncio
import collections
import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speech.engines.options import Options
from speech.formats.events import Final, Partial
from speech.runtime.workers import graph_threads, take_share
from speech.serve.limits import Places
from speech.transcribe.live import LiveSession
from speech.transcribe.recognizer import Recognizer

# Beyond this much waiting audio, a client's socket is left to fill. Its pings then go unanswered,
# and it may hang up, so there is room for some twenty minutes.
_BACKLOG_BYTES = 64 << 20
_LONGEST_STEP_S = 20  # of a backlog, so that its words come as it is worked through


@dataclass(frozen=True)
class Heard:
    """What came of a stream's audio up to `until_s`."""

    events: list[Partial | Final]
    until_s: float
    speaking: bool


OnHeard = Callable[[Heard], Awaitable[None]]
_Step = Callable[[], list[Partial | Final]]
_Run = Callable[[_Step], Awaitable[list[Partial | Final]]]


class Live:
    """There is a thread for each of the `places`, so no session waits behind a recording."""

    def __init__(self, recognizer: Recognizer, sessions: int) -> None:
        self.places = Places(sessions, "live sessions")
        self._recognizer = recognizer
        self._threads = ThreadPoolExecutor(sessions, "speech-live")
        self._all_threads, self._steps = graph_threads(), 0

    @contextlib.asynccontextmanager
    async def stream(
        self, rate: int, options: Options, on_heard: OnHeard
    ) -> AsyncIterator["LiveStream"]:
        """For a caller who holds a place. Leaving without `finish` abandons the audio in hand."""
        session = await asyncio.to_thread(
            self._recognizer.live, sample_rate=rate, **options.keywords()
        )
        stream = LiveStream(session, rate, self._run, on_heard)
        try:
            yield stream
        finally:
            await stream.abandon()

    async def _run(self, step: _Step) -> list[Partial | Final]:
        """A step has all the cores if it is alone, and else a worker's share of them."""

        def work() -> list[Partial | Final]:
            take_share(self._all_threads, 2 if self._steps > 1 else 1)
            return step()

        self._steps += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        finally:
            self._steps -= 1


class LiveStream:
    """The session gets what has arrived in one step, so a busy machine only updates less often."""

    def __init__(self, session: LiveSession, rate: int, run: _Run, on_heard: OnHeard) -> None:
        self.session, self._rate, self._run, self._on_heard = session, rate, run, on_heard
        self._waiting: collections.deque[NDArray[Any]] = collections.deque()
        self._waiting_bytes, self._taken_s = 0, 0.0
        self._work: asyncio.Task[None] | None = None

    async def feed(self, samples: NDArray[Any]) -> None:
        """`samples` are (T,) or (T, channels)."""
        if self._work and (self._work.done() or self._waiting_bytes >= _BACKLOG_BYTES):
            work, self._work = self._work, None
            await work
        self._waiting += (
            samples[at : at + self._rate] for at in range(0, len(samples), self._rate)
        )
        self._waiting_bytes += samples.nbytes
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
            pieces, until_s = [], self._taken_s + _LONGEST_STEP_S
            while self._waiting and self._taken_s < until_s:
                pieces.append(piece := self._waiting.popleft())
                self._waiting_bytes -= piece.nbytes
                self._taken_s += len(piece) / self._rate
            await self._call(functools.partial(self.session.feed, np.concatenate(pieces)))

    async def _call(self, step: _Step) -> None:
        events = await self._run(step)
        await self._on_heard(Heard(events, self._taken_s, self.session.speaking))
