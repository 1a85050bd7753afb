"""Listening for wake phrases in clients' streams, with one set of models for all of them."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from typing import Any

import torch
from numpy.typing import NDArray

from speech.engines.engine import Engine
from speech.engines.loading import load_engine
from speech.models.trigger.phrase import Phrase
from speech.serve.limits import Places
from speech.wake.events import Command, Wake
from speech.wake.listener import Listener
from speech.wake.triggers import Name, Triggers, load_triggers

_BACKLOG = 64  # chunks; then the client's socket is left to fill
_POLL_S = 0.02

Feed = Callable[[NDArray[Any]], Awaitable[None]]


class Waking:
    """`names` are the phrases and files that the server was started with."""

    def __init__(
        self,
        names: Sequence[Name],
        engines: dict[Any, Engine[Any]],
        streams: int,
        **settings: Any,
    ) -> None:
        self._engines, self._settings = engines, settings
        self._loading, self._places = threading.Lock(), Places(streams, "wake streams")
        self._threads = torch.get_num_threads()
        self._triggers = load_triggers(names, settings["device"]) if names else []
        self.phrases = [phrase.text for _, phrases in self._triggers for phrase in phrases]
        if names:
            self.listener(self.phrases)

    def listener(self, wanted: Sequence[str] | Phrase) -> Listener:
        """For some of the server's phrases, or for a typed one and the commands after it."""
        typed, waking = isinstance(wanted, Phrase), self
        if isinstance(wanted, Phrase):
            triggers = load_triggers([wanted], self._settings["device"])
        else:
            chosen = ((m, [p for p in each if p.text in wanted]) for m, each in self._triggers)
            triggers = [(model, phrases) for model, phrases in chosen if phrases]

        class Shared(Listener):
            def _load_triggers(self, wake: object, device: str) -> Triggers:
                return triggers

            def _load_engine(self, name: Name, device: str) -> Engine[Any]:
                with waking._loading:
                    if name not in waking._engines:
                        waking._engines[name] = load_engine(name, device=device)
                return waking._engines[name]

        return Shared((), command=typed, **self._settings)

    @contextlib.asynccontextmanager
    async def stream(
        self,
        wanted: Sequence[str] | Phrase,
        rate: int,
        on_event: Callable[[Wake | Command], Awaitable[None]],
    ) -> AsyncIterator[Feed]:
        """Gives the function that takes audio. Leaving normally waits for the last event."""
        with self._places.taken():
            listener = await asyncio.to_thread(self.listener, wanted)
            loop, left = asyncio.get_running_loop(), threading.Event()
            chunks: queue.Queue[NDArray[Any] | None] = queue.Queue(_BACKLOG)
            ended: asyncio.Future[Exception | None] = loop.create_future()

            def audio() -> Iterator[NDArray[Any]]:
                while not left.is_set():
                    with contextlib.suppress(queue.Empty):
                        if (chunk := chunks.get(timeout=0.2)) is None:
                            return
                        yield chunk

            async def tell(event: Wake | Command) -> None:
                if not left.is_set():
                    await on_event(event)

            def listen() -> None:
                torch.set_num_threads(self._threads)
                failure = None
                try:
                    with contextlib.closing(events):
                        for event in events:
                            asyncio.run_coroutine_threadsafe(tell(event), loop).result()
                except Exception as error:
                    failure = error
                with contextlib.suppress(RuntimeError):  # the server has stopped
                    loop.call_soon_threadsafe(ended.set_result, failure)

            async def feed(chunk: NDArray[Any] | None) -> None:
                while chunks.full() and not ended.done():
                    await asyncio.sleep(_POLL_S)
                if not ended.done():
                    chunks.put_nowait(chunk)
                if (chunk is None or ended.done()) and (failure := await asyncio.shield(ended)):
                    raise failure

            events = listener.listen(audio(), sample_rate=rate)
            threading.Thread(target=listen, name="speech-listener", daemon=True).start()
            try:
                yield feed
                await feed(None)
            finally:
                left.set()
                listener.stop()
