"""A stream's audio, between its arrival and the session that hears it."""

import asyncio
import collections
from collections.abc import Awaitable, Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Beyond this much waiting audio, a client's socket is left to fill. Its pings then go unanswered,
# and it may hang up, so there is room for some twenty minutes.
_BACKLOG_BYTES = 64 << 20


class Backlog:
    """`step` gets all that has arrived at once, so a busy machine only takes fewer, longer steps.

    A step is at most about `longest_s`, so that results come as a long backlog is worked through.
    `gather` may hold up each step, for more audio to arrive.
    """

    def __init__(
        self,
        rate: int,
        step: Callable[[NDArray[Any]], Awaitable[None]],
        longest_s: float,
        gather: Callable[[], Awaitable[None]],
    ) -> None:
        self._rate, self._step, self._longest_s, self._gather = rate, step, longest_s, gather
        self._waiting: collections.deque[NDArray[Any]] = collections.deque()
        self._waiting_bytes, self._fed_s, self.taken_s = 0, 0.0, 0.0
        self._work: asyncio.Task[None] | None = None

    @property
    def waiting_s(self) -> float:
        return self._fed_s - self.taken_s

    async def feed(self, samples: NDArray[Any]) -> None:
        """`samples` are (T,) or (T, channels)."""
        if self._work and (self._work.done() or self._waiting_bytes >= _BACKLOG_BYTES):
            work, self._work = self._work, None
            await work
        self._waiting += (
            samples[at : at + self._rate] for at in range(0, len(samples), self._rate)
        )
        self._waiting_bytes += samples.nbytes
        self._fed_s += len(samples) / self._rate
        self._work = self._work or asyncio.create_task(self._catch_up())

    async def finish(self) -> None:
        if self._work:
            await self._work

    async def abandon(self) -> None:
        if self._work:
            self._work.cancel()
            await asyncio.gather(self._work, return_exceptions=True)

    async def _catch_up(self) -> None:
        while self._waiting:
            await self._gather()
            pieces, until_s = [], self.taken_s + self._longest_s
            while self._waiting and self.taken_s < until_s:
                pieces.append(piece := self._waiting.popleft())
                self._waiting_bytes -= piece.nbytes
                self.taken_s += len(piece) / self._rate
            await self._step(np.concatenate(pieces))
