"""Listening for wake phrases in clients' streams, with one set of models for all of them."""

import asyncio
import collections
import contextlib
import functools
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from numpy.typing import NDArray

from speech.engines.engine import Engine
from speech.engines.loading import load_engine
from speech.models.trigger.phrase import Phrase
from speech.serve.backlog import Backlog
from speech.serve.limits import ConcurrencyLimit
from speech.wake.confirmation import MODEL, Confirmer
from speech.wake.events import Event
from speech.wake.session import WakeOptions, WakeSession
from speech.wake.triggers import Name, load_triggers

_LONGEST_STEP_S = 2  # a wake is sent only at the end of its step
# A long step costs little more than a short one. So on a busy machine, a stream rests for as long
# as its steps take, or until it has this much audio, and leaves the processor to commands.
_GATHERED_S = 0.8

Feed = Callable[[NDArray[Any]], Awaitable[None]]


class Waking:
    """`names` are the phrases and files that the server was started with."""

    def __init__(
        self,
        names: Sequence[Name],
        engine: Engine[Any],
        streams: int,
        options: WakeOptions,
        *,
        confirm: bool = True,
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        self._engine, self._options, self._device = engine, options, device
        self._places = ConcurrencyLimit(streams, "wake streams")
        self._threads = ThreadPoolExecutor(streams, "speech-wake")  # these wait for the scheduler
        self._triggers = load_triggers(names, device) if names else []
        self.phrases = [phrase.text for _, phrases in self._triggers for phrase in phrases]
        load = functools.partial(load_engine, MODEL, device=device, precision=precision, ctc=False)
        self._confirmer = functools.cache(lambda: Confirmer(load()) if confirm else None)
        if names:  # otherwise its models wait until the page asks to listen
            self._confirmer()

    @contextlib.asynccontextmanager
    async def stream(
        self,
        wanted: Sequence[str] | Phrase,
        rate: int,
        on_event: Callable[[Event], Awaitable[None]],
    ) -> AsyncIterator[Feed]:
        """Gives the function that takes audio. Leaving normally waits for the last event.

        `wanted` is some of the server's phrases, or a typed one, whose commands are transcribed.
        """
        run = functools.partial(asyncio.get_running_loop().run_in_executor, self._threads)
        with self._places.taken():
            session = await run(lambda: self._session(wanted, rate))

            took_s = collections.deque([0.0, 0.0], 2)  # one slow step is only a confirmation

            async def step(samples: NDArray[Any]) -> None:
                started = time.monotonic()
                for event in await run(lambda: session.catch_up(samples)):
                    await on_event(event)
                took_s.append(time.monotonic() - started)

            async def gather() -> None:
                await asyncio.sleep(min(*took_s, _GATHERED_S - backlog.waiting_s))

            backlog = Backlog(rate, step, _LONGEST_STEP_S, gather)
            try:
                yield backlog.feed
                await backlog.finish()
            finally:
                await backlog.abandon()
            for event in await run(session.finish):
                await on_event(event)

    def _session(self, wanted: Sequence[str] | Phrase, rate: int) -> WakeSession:
        if isinstance(wanted, Phrase):
            triggers, engine = load_triggers([wanted], self._device), self._engine
        else:
            chosen = ((m, [p for p in each if p.text in wanted]) for m, each in self._triggers)
            triggers, engine = [(model, phrases) for model, phrases in chosen if phrases], None
        return WakeSession(triggers, self._confirmer(), engine, self._options, rate)
