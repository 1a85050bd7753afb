"""Errors in OpenAI's shape, and answers that are sent as server-sent events."""

import json
import logging
from collections.abc import AsyncIterator
from typing import Any

from starlette.responses import JSONResponse, Response, StreamingResponse

from speech.errors import SpeechError
from speech.serve.limits import as_refusal

_ERROR_TYPES = {429: "rate_limit_error", 500: "server_error"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
_log = logging.getLogger(__name__)


def error_entry(error: Exception) -> dict[str, Any]:
    refusal = as_refusal(error)
    return {
        "message": str(refusal).encode(errors="replace").decode(),
        "type": _ERROR_TYPES.get(refusal.status, "invalid_request_error"),
        "param": refusal.param,
        "code": refusal.code,
    }


def error_response(error: Exception) -> Response:
    status = as_refusal(error).status
    return JSONResponse({"error": error_entry(error)}, status, _HEADERS.get(status))


def event_stream(events: AsyncIterator[dict[str, Any]]) -> Response:
    """The status has been sent by the time that anything fails, so an error is the last event."""

    async def lines() -> AsyncIterator[str]:
        try:
            async for event in events:
                yield _line(event)
        except Exception as error:
            if not isinstance(error, SpeechError):
                _log.exception("a transcription failed")
            yield _line({"type": "error", "error": error_entry(error)})

    unbuffered = {"X-Accel-Buffering": "no"}  # or nginx would hold the events back
    return StreamingResponse(lines(), headers=unbuffered, media_type="text/event-stream")


def _line(event: dict[str, Any]) -> str:
    return f"data: {json.dumps(event)}\n\n"
