"""Taking in a form with a file, within the limits, and working on it while its client waits."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine
from typing import Any, TypeVar

from starlette.datastructures import FormData, UploadFile
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message

from speech.serve.limits import Pace, RefusedError
from speech.serve.transcriber import Transcriber
from speech.serve.upload import Upload

Result = TypeVar("Result")
_MOST_FIELDS, _FIELD_BYTES = 1000, 64 << 10


@contextlib.asynccontextmanager
async def received(
    request: Request, transcriber: Transcriber
) -> AsyncIterator[tuple[Upload, FormData]]:
    limits, size, pace = transcriber.limits, 0, Pace()
    limits.check_size(int(request.headers.get("content-length", 0)))

    async def receive() -> Message:
        nonlocal size
        async with pace.waiting():
            message = await request.receive()
        pace.count(new := len(message.get("body", b"")))
        size += new
        limits.check_size(size)
        return message

    counted = Request(request.scope, receive)
    with transcriber.places.taken():
        async with counted.form(
            max_files=1, max_fields=_MOST_FIELDS, max_part_size=_FIELD_BYTES
        ) as form:
            if not isinstance(file := form.get("file"), UploadFile):
                message = "send the audio as the file of a multipart form"
                raise RefusedError(400, "missing_required_parameter", message, "file")
            yield Upload(file.file, limits), form


def field(form: FormData, name: str) -> str:
    value = form.get(name)
    return value if isinstance(value, str) else ""


def listed(form: FormData, name: str) -> list[str]:
    return [str(value) for key in (name, f"{name}[]") for value in form.getlist(key)]


async def while_connected(request: Request, work: Coroutine[Any, Any, Result]) -> Result:
    """Once the body has been read, the only message to come is that the client has left."""
    task, left = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([task, left], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise ClientDisconnect
        return task.result()
    finally:
        task.cancel()
        left.cancel()
