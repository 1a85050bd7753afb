"""Taking in what a client sends, within the limits, and working on it while the client waits."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import pydantic
from fastapi import Depends
from starlette.datastructures import FormData, UploadFile
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message
from starlette.websockets import WebSocket, WebSocketDisconnect

from speech.serve.limits import RateFloor, RefusedError, first_fault
from speech.serve.transcriber import Transcriber
from speech.serve.upload import Upload

Result = TypeVar("Result")
Model = TypeVar("Model", bound=pydantic.BaseModel)
_MOST_FIELDS, _FIELD_BYTES = 1000, 64 << 10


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
            async with (
                transcriber.drain.cut_off(),
                counted.form(
                    max_files=1, max_fields=_MOST_FIELDS, max_part_size=_FIELD_BYTES
                ) as fields,
            ):
                if not isinstance(file := fields.get("file"), UploadFile):
                    message = "send the audio as the file of a multipart form"
                    raise RefusedError(400, "missing_required_parameter", message, "file")
                upload = Upload(file.file, transcriber.limits)
            yield Form(upload, fields)

    return Depends(received)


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
