"""Opening the ports, and running both protocols in one event loop."""

import asyncio
import functools
import os
import socket
import time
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
_GRACE_S = 5  # for the requests in hand, on stopping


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
        most = transcriber.limits.connections
        config = uvicorn.Config(
            build_app(transcriber, waking, access),
            http=cast(Any, functools.partial(HttpConnection, Connections(most))),
            backlog=_BACKLOG,
            log_config=None,
            access_log=False,
            lifespan="off",
            ws_max_size=_LARGEST_MESSAGE,
            ws_ping_timeout=None,  # an answer may be behind minutes of audio that is yet to be read
            timeout_graceful_shutdown=_GRACE_S,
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
        await asyncio.gather(super().shutdown(sockets), self._end_conversations())

    def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if not self._wyoming_port.admit(writer.transport):
            writer.close()
            return
        conversation = Conversation(self._transcriber, self._waking, self._wyoming_port, writer)
        task = self._conversations[conversation] = asyncio.create_task(conversation.run(reader))
        task.add_done_callback(lambda _: self._conversations.pop(conversation))

    async def _end_conversations(self) -> None:
        if self._service:
            self._service.close()
        deadline = time.monotonic() + _GRACE_S
        while any(each.transcribing for each in self._conversations):
            if self.force_exit or time.monotonic() > deadline:
                break
            await asyncio.sleep(0.1)
        for task in self._conversations.values():
            task.cancel()
        await asyncio.gather(*self._conversations.values(), return_exceptions=True)
