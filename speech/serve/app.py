"""The HTTP application: its routes, who may use them, and the shape of its errors."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from speech.errors import SpeechError
from speech.serve.access import Access
from speech.serve.drain import Drain
from speech.serve.limits import RefusedError
from speech.serve.monitoring import Monitor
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
        "default-src 'self'; img-src data:; media-src 'self' blob:; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_ROUTES = (
    *("/v1/audio/transcriptions", "/v1/audio/translations", "/v1/realtime", "/v1/models"),
    *("/page/transcribe", "/page/captions", "/page/wake", "/page", "/health", "/metrics"),
)
_ANSWERS = ("http.response.start", "websocket.http.response.start", "websocket.accept")


def build_app(transcriber: Transcriber, waking: Waking, access: Access) -> ASGIApp:
    drain, monitor = transcriber.drain, transcriber.monitor
    routers = (
        openai_routes(transcriber),
        page_routes(transcriber, waking, access),
        _operator_routes(drain, monitor),
    )
    return guarded_app(routers, access, drain, monitor)


def _operator_routes(drain: Drain, monitor: Monitor) -> APIRouter:
    router = APIRouter()

    @router.api_route("/health", methods=["GET", "HEAD"])
    async def health() -> Response:
        return JSONResponse({"ready": not drain.begun}, 503 if drain.begun else 200)

    @router.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(monitor.registry), media_type=CONTENT_TYPE_LATEST)

    return router


def guarded_app(
    routers: Iterable[APIRouter],
    access: Access,
    drain: Drain | None = None,
    monitor: Monitor | None = None,
) -> ASGIApp:
    """The routes, and after them the page's files."""
    drain, monitor = drain or Drain(), monitor or Monitor()
    app = FastAPI(openapi_url=None)  # its own documentation pages load scripts from outside
    for router in routers:
        app.include_router(router)
    for path in _PAGE:
        app.add_route(path, _page_file)
    for kind in (SpeechError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _failed)

    def admit(connection: HTTPConnection) -> None:
        path, is_socket = connection.scope["path"], connection.scope["type"] == "websocket"
        if path == "/health":
            return
        access.check_site(connection)
        # A browser cannot set a socket's headers, so the page's send the key as a message.
        if not (path.startswith("/page/") if is_socket else path in _PAGE):
            access.check_bearer(connection)
        if path != "/metrics":
            drain.check()

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] in _ANSWERS:
                record.status = message.get("status", 101)
                message.setdefault("headers", [])
                MutableHeaders(scope=message).update({**_HEADERS, "x-request-id": record.id})
            await send(message)

        connection = HTTPConnection(scope)
        given_id = connection.headers.get("x-request-id", "")
        # A socket may stay open for ever, so it is for its route to say what is worth waiting for.
        held = drain.holding() if scope["type"] == "http" else contextlib.nullcontext()
        with held, monitor.request(scope.get("method", "GET"), given_id) as record:
            record.route = _route(scope["path"])
            try:
                admit(connection)
            except RefusedError as refusal:
                await error_response(refusal)(scope, receive, send_with_headers)
            else:
                await app(scope, receive, send_with_headers)

    return guarded


def _route(path: str) -> str:
    """One of a few names, whatever path a client makes up."""
    return "/" if path == "/" else next(filter(path.startswith, _ROUTES), "other")


async def _page_file(request: Request) -> Response:
    path = _PAGE[request.scope["path"]]
    return Response(path.read_bytes(), media_type=_MEDIA_TYPES[path.suffix])


async def _failed(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return error_response(RefusedError(error.status_code, "invalid_request", error.detail))
        case ClientDisconnect():
            return Response(status_code=499)
    return error_response(error)
