"""Recognising clients' speech as it arrives."""

import asyncio
import collections
import contextlib
import functools
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speech.engines.engine import Engine
from speech.engines.scheduled import ScheduledEngine
from speech.formats.events import Final, Partial
from speech.runtime.scheduler import Urgency
from speech.serve.limits import ConcurrencyLimit
from speech.serve.monitoring import Monitor
from speech.transcribe.live import LiveSession
from speech.transcribe.options import Options

# Beyond this much waiting audio, a client's socket is left to fill. Its pings then go unanswered,
# and it may hang up, so there is room for some twenty minutes.
_BACKLOG_BYTES = 64 << 20
_LONGEST_STEP_S = 20  # of a backlog, so that its words come as it is worked through
_CROWD = 3  # sessions, from which they economise on the processor
# A step of the VAD costs much the same whatever its length. So in a crowd, audio is gathered for
# this long: briefly while a pause may end a turn, and for longer in a silence.
_GATHERED_S, _GATHERED_SILENCE_S, _SILENT_AFTER_S = 0.12, 0.4, 1.5


@dataclass(frozen=True)
class LiveUpdate:
    """What came of a stream's audio up to `until_s`."""

    events: list[Partial | Final]
    until_s: float
    speaking: bool
    language: str | None


_Events = list[Partial | Final]
OnUpdate = Callable[[LiveUpdate], Awaitable[None]]


class Live:
    def __init__(
        self, engine: Engine[Any], sessions: int, recordings: ConcurrencyLimit, monitor: Monitor
    ) -> None:
        self.places = ConcurrencyLimit(sessions, "live sessions")
        self._engine, self._recordings, self._monitor = engine, recordings, monitor
        self._interim = ConcurrencyLimit(sessions, "interim decodings")
        self._threads = ThreadPoolExecutor(sessions, "speech-live")  # these wait for the scheduler

    @property
    def is_crowded(self) -> bool:
        return self.places.in_use() >= _CROWD

    @contextlib.asynccontextmanager
    async def stream(
        self, rate: int, options: Options, on_update: OnUpdate
    ) -> AsyncIterator["LiveStream"]:
        """For a caller who holds a place. Leaving without `finish` abandons the audio in hand."""
        model = ScheduledEngine(self._engine, Urgency.LIVE, cancel := threading.Event())
        session = await asyncio.to_thread(LiveSession, model, options, rate)
        stream = LiveStream(session, rate, self, on_update)
        try:
            yield stream
        finally:
            cancel.set()
            await stream.abandon()

    async def step(self, session: LiveSession, samples: NDArray[Any] | None, rate: int) -> _Events:
        """Feed a session, or with no samples, finish it.

        Decoding unfinished speech costs several times as much as decoding it once, at its end. So
        a crowd on a CPU does that one session at a time, and only while no recording is in hand.
        """
        work = session.finish if samples is None else functools.partial(session.feed, samples)
        is_rationed = self.is_crowded and self._engine.device.type == "cpu"
        session.interim = not (is_rationed and self._interim.in_use() + self._recordings.in_use())
        is_costly = session.interim and session.speaking
        with self._interim.taken() if is_costly else contextlib.nullcontext():
            events = await asyncio.get_running_loop().run_in_executor(self._threads, work)
        self._monitor.count_audio(0 if samples is None else len(samples) / rate)
        return events


class LiveStream:
    """The session gets what has arrived in one step, so a busy machine only updates less often."""

    def __init__(self, session: LiveSession, rate: int, live: Live, on_update: OnUpdate) -> None:
        self.session, self._rate, self._live, self._on_update = session, rate, live, on_update
        self._waiting: collections.deque[NDArray[Any]] = collections.deque()
        self._waiting_bytes, self._taken_s, self._spoken_s = 0, 0.0, 0.0
        self._finishing = asyncio.Event()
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
        self._finishing.set()
        if self._work:
            await self._work
        await self._step(None)

    async def abandon(self) -> None:
        if self._work:
            self._work.cancel()
            await asyncio.gather(self._work, return_exceptions=True)

    async def _catch_up(self) -> None:
        while self._waiting:
            if self._live.is_crowded:
                await self._gather()
            pieces, until_s = [], self._taken_s + _LONGEST_STEP_S
            while self._waiting and self._taken_s < until_s:
                pieces.append(piece := self._waiting.popleft())
                self._waiting_bytes -= piece.nbytes
                self._taken_s += len(piece) / self._rate
            await self._step(np.concatenate(pieces))

    async def _gather(self) -> None:
        is_silent = self._taken_s - self._spoken_s > _SILENT_AFTER_S
        wanted_s = _GATHERED_SILENCE_S if is_silent else _GATHERED_S
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(wanted_s - sum(map(len, self._waiting)) / self._rate):
                await self._finishing.wait()

    async def _step(self, samples: NDArray[Any] | None) -> None:
        session = self.session
        events = await self._live.step(session, samples, self._rate)
        if speaking := session.speaking:
            self._spoken_s = self._taken_s
        await self._on_update(LiveUpdate(events, self._taken_s, speaking, session.language))
