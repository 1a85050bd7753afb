"""Stopping without losing work: new work is refused, and what is in hand gets time to finish."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from speech.serve.limits import RefusedError


def _stopping() -> RefusedError:
    return RefusedError(503, "server_stopping", "the server is stopping; send the request again")


class Drain:
    """Only the event loop touches it. It has `begun` at the signal, and is `over` at the limit."""

    def __init__(self) -> None:
        self.begun = self.over = False
        self.in_hand = 0
        self._graces_s: dict[asyncio.Timeout, float] = {}

    def check(self) -> None:
        if self.begun:
            raise _stopping()

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Work that the server waits for before it exits."""
        self.in_hand += 1
        try:
            yield
        finally:
            self.in_hand -= 1

    @asynccontextmanager
    async def cut_off(self, grace_s: float = 0) -> AsyncIterator[None]:
        """What still runs `grace_s` after the drain is over is cancelled, and refused with 503."""
        timeout = asyncio.timeout(grace_s if self.over else None)
        try:
            async with timeout:
                self._graces_s[timeout] = grace_s
                yield
        except TimeoutError:
            if timeout.expired():
                raise _stopping() from None
            raise
        finally:
            del self._graces_s[timeout]

    def end(self) -> None:
        self.over, now = True, asyncio.get_running_loop().time()
        for timeout, grace_s in self._graces_s.items():
            timeout.reschedule(now + grace_s)
