"""Answering a request that takes longer than its client will wait in silence.

OpenAI's SDK sends a file again after ten silent minutes. So a late answer gets its status early,
and its body is in gzip, which can be padded with empty blocks. Once unpacked, it is byte for byte
what a prompt answer would be, in any format.
"""

import asyncio
import contextlib
import logging
import re
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from speech.errors import SpeechError
from speech.serve.limits import as_refusal
from speech.serve.monitoring import current_request
from speech.serve.receiving import while_connected
from speech.serve.replies import KEEPALIVE_S, UNBUFFERED, event_stream

_PATIENCE_S = 300.0  # Node's fetch waits this long for a status, which is the least among the SDKs
_EMPTY_BLOCK = b"\x00\x00\x00\xff\xff"  # a stored block of no bytes (RFC 1951, 3.2.4)
_log = logging.getLogger(__name__)


def patience_s(request: Request) -> float:
    """How long the client may hear nothing. OpenAI's Python SDK states its timeout."""
    stated = request.headers.get("x-stainless-read-timeout", "")
    is_number = re.fullmatch(r"[0-9]+(\.[0-9]*)?", stated)
    return min(max(float(stated), 1), _PATIENCE_S) if is_number else _PATIENCE_S


def keepalive_s(request: Request) -> float:
    return min(KEEPALIVE_S, patience_s(request) / 3)


async def streamed(request: Request, events: AsyncIterator[dict[str, Any]]) -> Response:
    """The status waits a while for the first event, since clients retry only on a status."""
    first, every_s = asyncio.ensure_future(anext(events)), keepalive_s(request)
    try:
        await while_connected(request, asyncio.wait([first], timeout=every_s))
    except BaseException:
        first.cancel()
        raise
    if first.done():
        first.result()

    async def from_first() -> AsyncIterator[dict[str, Any]]:
        yield await first
        async for event in events:
            yield event

    return event_stream(from_first(), every_s)


class KeptAlive(Response):
    """The response that `work` gives.

    Before a status is sent early, `foresee` raises the error that the work would end in, or gives
    the headers that it would have.
    """

    def __init__(
        self,
        work: Callable[[], Awaitable[Response]],
        foresee: Callable[[], Awaitable[Mapping[str, str]]],
        media_type: str,
    ) -> None:
        super().__init__(media_type=media_type)
        self._work, self._foresee = work, foresee

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, work = Request(scope, receive), asyncio.ensure_future(self._work())
        try:
            with contextlib.suppress(ClientDisconnect):
                await while_connected(request, self._answer(request, work, send))
        finally:
            work.cancel()

    async def _answer(self, request: Request, work: asyncio.Future[Response], send: Send) -> None:
        takes_gzip = "gzip" in request.headers.get("accept-encoding", "")
        third_s = patience_s(request) / 3
        await asyncio.wait([work], timeout=third_s if takes_gzip else None)
        if not work.done():
            foreseen = asyncio.ensure_future(self._foresee())
            try:
                either: list[asyncio.Future[object]] = [work, foreseen]  # type: ignore[list-item]
                await asyncio.wait(either, timeout=third_s, return_when=asyncio.FIRST_COMPLETED)
                self.headers.update(foreseen.result() if foreseen.done() else {})
            finally:
                foreseen.cancel()
        if work.done():
            await work.result()(request.scope, request.receive, send)
        else:
            await self._pad(work, keepalive_s(request), send)

    async def _pad(self, work: asyncio.Future[Response], every_s: float, send: Send) -> None:
        del self.headers["content-length"]
        self.headers.update({"Content-Encoding": "gzip", **UNBUFFERED})
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        gzip = zlib.compressobj(wbits=31)
        padding = gzip.flush(zlib.Z_SYNC_FLUSH)
        while not work.done():
            await send({"type": "http.response.body", "body": padding, "more_body": True})
            await asyncio.wait([work], timeout=every_s)
            padding = _EMPTY_BLOCK
        try:
            body = gzip.compress(work.result().body) + gzip.flush()
        except Exception as error:
            # The connection is broken off, which no client takes for an answer, and SDKs retry.
            current_request().error = as_refusal(error).code
            if not isinstance(error, SpeechError):
                _log.exception("a transcription failed")
        else:
            await send({"type": "http.response.body", "body": body})
