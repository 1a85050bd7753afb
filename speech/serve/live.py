"""Recognising clients' speech as it arrives."""

import asyncio
import contextlib
import functools
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from speech.engines.engine import Engine
from speech.engines.scheduled import ScheduledEngine
from speech.formats.events import Final, Partial
from speech.runtime.scheduler import Urgency
from speech.serve.backlog import Backlog
from speech.serve.limits import ConcurrencyLimit
from speech.serve.monitoring import Monitor
from speech.transcribe.live import LiveSession
from speech.transcribe.options import Options

_LONGEST_STEP_S = 20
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
    def __init__(self, session: LiveSession, rate: int, live: Live, on_update: OnUpdate) -> None:
        self.session, self._rate, self._live, self._on_update = session, rate, live, on_update
        self._backlog = Backlog(rate, self._step, _LONGEST_STEP_S, self._gather)
        self._spoken_s, self._finishing = 0.0, asyncio.Event()

    async def feed(self, samples: NDArray[Any]) -> None:
        await self._backlog.feed(samples)

    async def finish(self) -> None:
        self._finishing.set()
        await self._backlog.finish()
        await self._step(None)

    async def abandon(self) -> None:
        await self._backlog.abandon()

    async def _gather(self) -> None:
        if not self._live.is_crowded:
            return
        is_silent = self._backlog.taken_s - self._spoken_s > _SILENT_AFTER_S
        wanted_s = _GATHERED_SILENCE_S if is_silent else _GATHERED_S
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(wanted_s - self._backlog.waiting_s):
                await self._finishing.wait()

    async def _step(self, samples: NDArray[Any] | None) -> None:
        session, taken_s = self.session, self._backlog.taken_s
        events = await self._live.step(session, samples, self._rate)
        if speaking := session.speaking:
            self._spoken_s = taken_s
        await self._on_update(LiveUpdate(events, taken_s, speaking, session.language))
