"""Keeping a port's connections few, and closing those that ask for nothing."""

import asyncio
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

from speech.serve import limits
from speech.serve.monitoring import Monitor

_FULL = (
    b"HTTP/1.1 503 Service Unavailable\r\n"
    b"Retry-After: 1\r\nContent-Length: 0\r\nx-request-id: %b\r\n\r\n"
)


class Connections:
    """At the limit, the one that has been idle longest makes room for a new one."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._open: set[asyncio.WriteTransport] = set()
        self._idle: dict[asyncio.WriteTransport, asyncio.TimerHandle] = {}

    def admit(self, transport: asyncio.WriteTransport) -> bool:
        self._open = {each for each in self._open if each in self._idle or not each.is_closing()}
        if len(self._open) >= self._most:
            if not self._idle:
                return False
            self._drop(next(iter(self._idle)))
        self._open.add(transport)
        self.mark_idle(transport)
        return True

    def mark_idle(self, transport: asyncio.WriteTransport) -> None:
        """It has the idle time to ask for something, and time to read what it has been sent."""
        self.unmark(transport)
        wait_s = limits.IDLE_S + transport.get_write_buffer_size() / limits.LEAST_BYTES_PER_S
        self._idle[transport] = asyncio.get_running_loop().call_later(wait_s, self._drop, transport)

    def unmark(self, transport: asyncio.WriteTransport) -> None:
        if timer := self._idle.pop(transport, None):
            timer.cancel()

    def _drop(self, transport: asyncio.WriteTransport) -> None:
        self.unmark(transport)
        transport.abort()


class HttpConnection(H11Protocol):
    """uvicorn's own timer starts only after a response, and any byte stops it."""

    def __init__(self, port: Connections, monitor: Monitor | None = None, **settings: Any) -> None:
        super().__init__(**settings)
        self._port, self._monitor = port, monitor

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if not self._port.admit(transport):
            with (self._monitor or Monitor()).request(method="") as record:
                record.status, record.error = 503, "too_many_connections"
                transport.write(_FULL % record.id.encode())
            transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._port.unmark(self.transport)

    def handle_events(self) -> None:
        super().handle_events()
        self._note_work()

    def on_response_complete(self) -> None:
        self._port.mark_idle(self.transport)
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._port.mark_idle(self.transport)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._note_work()

    def _note_work(self) -> None:
        is_websocket = self not in self.connections
        is_answering = self.cycle and not (self.cycle.response_complete or self.flow.write_paused)
        if is_websocket or is_answering:
            self._port.unmark(self.transport)
