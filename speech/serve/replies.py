"""Errors in OpenAI's shape, and answers that are sent as server-sent events."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from typing import Any

from starlette.responses import JSONResponse, Response, StreamingResponse

from speech.errors import SpeechError
from speech.serve.limits import as_refusal
from speech.serve.monitoring import current_request

KEEPALIVE_S = 15.0  # of silence in an answer; most proxies hang up after 60
UNBUFFERED = {"X-Accel-Buffering": "no"}  # or nginx would hold an answer's pieces back
_ERROR_TYPES = {429: "rate_limit_error", 500: "server_error", 503: "server_error"}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    413: {"x-should-retry": "false"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}
_log = logging.getLogger(__name__)


def error_entry(error: Exception) -> dict[str, Any]:
    """For the client. Its code is noted for the request's log line."""
    refusal = as_refusal(error)
    current_request().error = refusal.code
    return {
        "message": str(refusal).encode(errors="replace").decode(),
        "type": _ERROR_TYPES.get(refusal.status, "invalid_request_error"),
        "param": refusal.param,
        "code": refusal.code,
    }


def error_response(error: Exception) -> Response:
    status = as_refusal(error).status
    return JSONResponse({"error": error_entry(error)}, status, _HEADERS.get(status))


def event_stream(
    events: AsyncIterator[dict[str, Any]], keepalive_s: float = KEEPALIVE_S
) -> Response:
    """The status has been sent by the time that anything fails, so an error is the last event.

    A comment, which clients skip, fills each silence of `keepalive_s`.
    """

    async def lines() -> AsyncIterator[str]:
        coming = asyncio.ensure_future(anext(events, None))
        try:
            while True:
                await asyncio.wait([coming], timeout=keepalive_s)
                if not coming.done():
                    yield ": waiting\n\n"
                elif event := coming.result():
                    yield _line(event)
                    coming = asyncio.ensure_future(anext(events, None))
                else:
                    return
        except Exception as error:
            if not isinstance(error, SpeechError):
                _log.exception("a transcription failed")
            yield _line({"type": "error", "error": error_entry(error)})
        finally:
            coming.cancel()

    return StreamingResponse(lines(), headers=UNBUFFERED, media_type="text/event-stream")


def _line(event: dict[str, Any]) -> str:
    return f"data: {json.dumps(event)}\n\n"
