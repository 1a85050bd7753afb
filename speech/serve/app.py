"""The HTTP application: its routes, who may use them, and the shape of its errors."""

from pathlib import Path

from fastapi import FastAPI, Request
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from speech.errors import SpeechError
from speech.serve.access import Access
from speech.serve.limits import RefusedError
from speech.serve.openai_routes import openai_routes
from speech.serve.page_routes import page_routes
from speech.serve.replies import error_response
from speech.serve.transcriber import Transcriber
from speech.serve.waking import Waking

_FOLDER = Path(__file__).parent / "page"
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_PAGE = {
    "/" if path.name == "index.html" else f"/page/{path.name}": path
    for path in _FOLDER.iterdir()
    if path.suffix in _MEDIA_TYPES
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src data:; media-src blob:; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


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
            # A browser cannot set a socket's headers, so the page's send the key as a message.
            if not (scope["path"].startswith("/page/") if is_socket else scope["path"] in _PAGE):
                access.check_bearer(connection)
        except RefusedError as refusal:
            await error_response(refusal)(scope, receive, send_with_headers)
        else:
            await app(scope, receive, send_with_headers)

    return guarded


async def _page_file(request: Request) -> Response:
    path = _PAGE[request.scope["path"]]
    return Response(path.read_bytes(), media_type=_MEDIA_TYPES[path.suffix])


async def _failed(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return error_response(RefusedError(error.status_code, "invalid_request", error.detail))
        case ClientDisconnect():
            return Response(status_code=400)
    return error_response(error)
