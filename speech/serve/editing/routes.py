"""The routes that the editor has on both servers: downloads, and times for new words."""

import asyncio
import base64
from collections.abc import Callable, Sequence
from dataclasses import asdict

from fastapi import APIRouter, Request
from starlette.responses import JSONResponse, Response

from speech.formats.cues import Layout
from speech.formats.json_reader import parse_transcript
from speech.formats.segments import Span
from speech.formats.transcript import render
from speech.serve.editing.new_words import NewWords
from speech.serve.limits import ConcurrencyLimit, RefusedError
from speech.serve.receiving import limited, parsed

TRANSCRIPT_MB = 16  # about 15 hours of speech


def editor_routes(places: ConcurrencyLimit, align: Callable[[NewWords], list[Span]]) -> APIRouter:
    router = APIRouter(prefix="/page")
    aligning = asyncio.Lock()  # an uploaded recording is one open file, with one position

    @router.post("/files")
    async def files(request: Request) -> Response:
        query = request.query_params
        with places.taken():
            text, kinds = await json_text(request), query.getlist("format")
            return JSONResponse(await asyncio.to_thread(_files, text, kinds, query.get("name", "")))

    @router.post("/align")
    async def times(request: Request) -> Response:
        with places.taken():
            asked = parsed(NewWords, await json_text(request))
            async with aligning:
                return JSONResponse(list(map(asdict, await asyncio.to_thread(align, asked))))

    return router


async def json_text(request: Request) -> str:
    return (await limited(request, _check_size).body()).decode(errors="replace")


def _check_size(size: int) -> None:
    if size > TRANSCRIPT_MB << 20:
        raise RefusedError(413, "too_large", f"a transcript may have {TRANSCRIPT_MB} MB")


def _files(text: str, kinds: Sequence[str], name: str) -> dict[str, str]:
    """As base64, by format."""
    transcript, files = parse_transcript(text, "the transcript"), {}
    for kind in dict.fromkeys(kinds):
        content = render(transcript, kind, Layout(), name)
        raw = content.encode() if isinstance(content, str) else content
        files[kind] = base64.b64encode(raw).decode()
    return files
