"""Opening the ports, and running both protocols in one event loop."""

import asyncio
import functools
import logging
import os
import socket
import time
from collections.abc import Callable
from typing import Any, cast

import uvicorn

from speech.errors import SpeechError
from speech.serve.access import Access
from speech.serve.app import build_app
from speech.serve.connections import Connections, HttpConnection
from speech.serve.transcriber import Transcriber
from speech.serve.waking import Waking
from speech.serve.wyoming_service import Conversation

_LARGEST_MESSAGE = 16 << 20  # on a WebSocket; OpenAI's clients may send 15 MB
_BACKLOG = 64  # connections accepted at once, each of which takes a descriptor until it is judged
_LAST_ANSWERS_S = 3  # after the drain, for telling the clients whose work was cut off
_log = logging.getLogger(__name__)
# A late answer that fails is broken off on purpose, and its own log line has the cause.
logging.getLogger("uvicorn.error").addFilter(
    lambda record: "without completing response" not in str(record.msg)
)


def open_port(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else "there is no such host"
        raise SpeechError(f"cannot listen on {host}, port {port}: {cause}") from error


class Server(uvicorn.Server):
    def __init__(self, transcriber: Transcriber, waking: Waking, access: Access) -> None:
        most, monitor = transcriber.limits.connections, transcriber.monitor
        config = uvicorn.Config(
            build_app(transcriber, waking, access),
            http=cast(Any, functools.partial(HttpConnection, Connections(most), monitor)),
            backlog=_BACKLOG,
            log_config=None,
            access_log=False,
            lifespan="off",
            ws_max_size=_LARGEST_MESSAGE,
            ws_ping_timeout=None,  # an answer may be behind minutes of audio that is yet to be read
            timeout_graceful_shutdown=1,
        )
        super().__init__(config)
        self._transcriber, self._waking = transcriber, waking
        self._wyoming_port = Connections(most)
        self._service: asyncio.Server | None = None
        self._conversations: dict[Conversation, asyncio.Task[None]] = {}

    async def serve_both(self, http: socket.socket, wyoming: socket.socket | None) -> None:
        """Until SIGINT or SIGTERM, or until `should_exit` is set."""
        if wyoming:
            self._service = await asyncio.start_server(
                self._converse, sock=wyoming, backlog=_BACKLOG
            )
        await self.serve([http])

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """HTTP's port stays open through the drain, so that new requests are told to retry."""
        drain, drain_s = self._transcriber.drain, self._transcriber.limits.drain_s
        drain.begun = True
        if self._service:
            self._service.close()
        if drain.in_hand:
            _log.info("stopping within %d s; requests in hand: %d", drain_s, drain.in_hand)
        await _wait_until(lambda: not drain.in_hand or self.force_exit, drain_s)
        drain.end()
        await _wait_until(lambda: not drain.in_hand, _LAST_ANSWERS_S)
        for task in self._conversations.values():
            task.cancel()
        await asyncio.gather(*self._conversations.values(), return_exceptions=True)
        await super().shutdown(sockets)

    def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if not self._wyoming_port.admit(writer.transport):
            writer.close()
            return
        conversation = Conversation(self._transcriber, self._waking, self._wyoming_port, writer)
        task = self._conversations[conversation] = asyncio.create_task(conversation.run(reader))
        task.add_done_callback(lambda _: self._conversations.pop(conversation))


async def _wait_until(condition: Callable[[], bool], most_s: float) -> None:
    deadline = time.monotonic() + most_s
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.05)
