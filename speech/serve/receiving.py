"""Taking in what a client sends, within the limits, and working on it while the client waits."""

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import pydantic
from fastapi import Depends
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message
from starlette.websockets import WebSocket, WebSocketDisconnect

from speech.serve.limits import RateFloor, RefusedError, first_fault
from speech.serve.transcriber import Transcriber
from speech.serve.upload import Upload

Result = TypeVar("Result")
Model = TypeVar("Model", bound=pydantic.BaseModel)
REFERENCES = "known_speaker_references"  # the one field that holds audio
_MOST_FIELDS, _FIELD_KB, _ALL_FIELDS_MB = 1000, 64, 16


@dataclass(frozen=True)
class Form:
    upload: Upload
    _fields: FormData

    def field(self, name: str) -> str:
        value = self._fields.get(name)
        return value if isinstance(value, str) else ""

    def listed(self, name: str) -> list[str]:
        return [str(value) for key in (name, f"{name}[]") for value in self._fields.getlist(key)]


def form_dependency(transcriber: Transcriber) -> Any:
    """A `Form`, whose place in the queue is held until the whole response has been sent."""

    async def received(request: Request) -> AsyncIterator[Form]:
        counted = limited(request, transcriber.limits.check_size)
        with transcriber.places.taken():
            async with transcriber.drain.cut_off():
                fields = await _fields(counted)
            try:
                if not isinstance(file := fields.get("file"), UploadFile):
                    raise _no_file()
                upload = Upload(file.file, transcriber.limits)
            finally:
                await fields.close()
            yield Form(upload, fields)

    return Depends(received)


class _Parser(MultiPartParser):
    """Fields are held in memory, so their sum is bounded too."""

    _field_bytes = 0

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        super().on_part_data(data, start, end)
        part = self._current_part
        self._field_bytes += 0 if part.file else end - start
        if self._field_bytes > _ALL_FIELDS_MB << 20:
            raise MultiPartException(f"the fields beside the file may have {_ALL_FIELDS_MB} MB")
        if len(part.data) > _FIELD_KB << 10 and not part.field_name.startswith(REFERENCES):
            raise MultiPartException(f"the field {part.field_name!r:.100} may have {_FIELD_KB} KB")


async def _fields(request: Request) -> FormData:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise _no_file()
    limits = {"max_files": 1, "max_fields": _MOST_FIELDS, "max_part_size": sys.maxsize}
    try:
        return await _Parser(request.headers, request.stream(), **limits).parse()
    except MultiPartException as error:
        raise RefusedError(400, "invalid_request", error.message) from error


def _no_file() -> RefusedError:
    message = "send the audio as the file of a multipart form"
    return RefusedError(400, "missing_required_parameter", message, "file")


def limited(request: Request, check_size: Callable[[int], None]) -> Request:
    """The same request, with a body that must keep to a size and to the least rate."""
    size, floor = 0, RateFloor()
    check_size(int(request.headers.get("content-length", 0)))

    async def receive() -> Message:
        nonlocal size
        async with floor.waiting():
            message = await request.receive()
        floor.count(new := len(message.get("body", b"")))
        size += new
        check_size(size)
        return message

    return Request(request.scope, receive)


async def while_connected(request: Request, work: Awaitable[Result]) -> Result:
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


async def next_message(socket: WebSocket, floor: RateFloor) -> bytes | str:
    async with floor.waiting():
        message = await socket.receive()
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    content = message.get("text") or message.get("bytes") or b""
    floor.count(len(content))
    return content


def parsed(model: type[Model], text: bytes | str) -> Model:
    try:
        return model.model_validate_json(text)
    except pydantic.ValidationError as error:
        raise RefusedError(400, "invalid_value", first_fault(error)) from error
