"""The HTTP application: its routes, who may use them, and the shape of its errors."""

from pathlib import Path

from fastapi import FastAPI, Request
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from speech.errors import SpeechError
from speech.serve.access import Access
from speech.serve.limits import RefusedError, as_refusal
from speech.serve.openai_routes import openai_routes
from speech.serve.page_routes import page_routes
from speech.serve.transcriber import Transcriber
from speech.serve.waking import Waking

_PAGE = {
    "/": ("index.html", "text/html"),
    "/page/style.css": ("style.css", "text/css"),
    **{
        f"/page/{name}.js": (f"{name}.js", "text/javascript")
        for name in ("main", "microphone", "capture", "view")
    },
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src data:; media-src blob:; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_ERROR_TYPES = {429: "rate_limit_error", 500: "server_error"}


def build_app(transcriber: Transcriber, waking: Waking, access: Access) -> ASGIApp:
    app = FastAPI(openapi_url=None)  # its own documentation pages load scripts from outside
    app.include_router(openai_routes(transcriber))
    app.include_router(page_routes(transcriber, waking, access))
    for path in _PAGE:
        app.add_route(path, _page_file)
    for kind in (SpeechError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _failed)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        connection, is_socket = HTTPConnection(scope), scope["type"] == "websocket"
        try:
            access.check_site(connection)
            if not is_socket and scope["path"] not in _PAGE:
                access.check_bearer(connection)
        except RefusedError as refusal:
            if is_socket:
                await send({"type": "websocket.close"})
            else:
                await _response(refusal)(scope, receive, send_with_headers)
        else:
            await app(scope, receive, send_with_headers)

    return guarded


async def _page_file(request: Request) -> Response:
    name, kind = _PAGE[request.scope["path"]]
    return Response((Path(__file__).parent / "page" / name).read_bytes(), media_type=kind)


async def _failed(request: Request, error: Exception) -> Response:
    match error:
        case SpeechError():
            return _response(as_refusal(error))
        case HTTPException():
            return _response(RefusedError(error.status_code, "invalid_request", error.detail))
        case ClientDisconnect():
            return Response(status_code=400)
    return _response(RefusedError(500, "server_error", "the server failed; its log has the cause"))


def _response(refusal: RefusedError) -> Response:
    error = {
        "message": str(refusal).encode(errors="replace").decode(),
        "type": _ERROR_TYPES.get(refusal.status, "invalid_request_error"),
        "param": refusal.param,
        "code": refusal.code,
    }
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}.get(refusal.status)
    return JSONResponse({"error": error}, refusal.status, headers)
