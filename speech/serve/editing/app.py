"""The server of `speech edit`. No request names a path: it has one recording and one transcript."""

import asyncio
import functools
import hmac
import json
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import uvicorn
from fastapi import APIRouter, Request
from starlette.requests import HTTPConnection
from starlette.responses import FileResponse, JSONResponse, Response

from speech.formats.segments import Span
from speech.provenance import request_mark
from speech.serve.access import Access
from speech.serve.app import guarded_app
from speech.serve.connections import Connections, HttpConnection
from speech.serve.editing.new_words import RATE, NewWords, align_new
from speech.serve.editing.playback import Playback
from speech.serve.editing.routes import editor_routes, json_text
from speech.serve.editing.transcript_file import TranscriptFile
from speech.serve.limits import ConcurrencyLimit
from speech.transcribe.recognizer import Recognizer

_PAGE = Path(__file__).parents[1] / "page" / "edit.html"
_PLACES, _CONNECTIONS = 8, 64


class EditAccess(Access):
    """Other users of this machine can reach its loopback, so there is always a key.

    They can also read the command line that opens the browser. That has the `ticket`, which is good
    for one request, in which the page gets the key.
    """

    def __init__(self) -> None:
        self.key, self.ticket = secrets.token_urlsafe(16), secrets.token_urlsafe(16)
        super().__init__(self.key, [])

    def check_site(self, connection: HTTPConnection) -> None:
        Access(None, []).check_site(connection)  # with a key, any host name would pass

    def check_key(self, given: str) -> None:
        if given.isascii() and hmac.compare_digest(given, self.ticket):
            self.ticket = secrets.token_urlsafe(16)
        else:
            super().check_key(given)

    def check_bearer(self, connection: HTTPConnection) -> None:
        if connection.scope["path"] == "/page/audio":  # an audio element cannot send a header
            self.check_key(connection.query_params.get("key", ""))
        else:
            super().check_bearer(connection)


def edit_server(
    playback: Playback,
    file: TranscriptFile,
    recognizer: Callable[[], Recognizer],
    access: EditAccess,
) -> uvicorn.Server:
    """`recognizer` is first called when there is a new word to align."""
    router = APIRouter()

    def align(asked: NewWords) -> list[Span]:
        return align_new(asked, recognizer(), functools.partial(playback.read, rate=RATE))

    @router.get("/")
    def page() -> Response:
        return FileResponse(_PAGE, media_type="text/html")

    @router.get("/page/session")
    def session() -> Response:
        names = {"name": playback.path.name, "stem": playback.path.stem, "path": str(file.path)}
        names = {key: name.encode(errors="replace").decode() for key, name in names.items()}
        return JSONResponse(names | {"key": access.key, "id": request_mark(file.path)})

    @router.get("/page/audio")
    def audio(request: Request) -> Response:
        return playback.response(request.headers.get("range", ""))

    @router.get("/page/transcript")
    def read(known: str = "") -> Response:
        transcript, version = file.read()
        news = None if version == known else {"transcript": transcript, "version": version}
        return Response(json.dumps(news), media_type="application/json")

    @router.post("/page/transcript")
    async def write(request: Request, base: str = "", writer: str = "") -> str:
        return await asyncio.to_thread(file.write, await json_text(request), base, writer)

    shared = editor_routes(ConcurrencyLimit(_PLACES, "requests"), align)
    config = uvicorn.Config(
        guarded_app([router, shared], access),
        http=cast(Any, functools.partial(HttpConnection, Connections(_CONNECTIONS))),
        ws="none",
        log_config=None,
        access_log=False,
        lifespan="off",
    )
    return uvicorn.Server(config)
