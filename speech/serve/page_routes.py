"""What the page asks of the server. These routes change with the page, and are not an API."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator
from dataclasses import asdict
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
from fastapi import APIRouter, Request, WebSocket, WebSocketDisconnect
from numpy.typing import NDArray
from starlette.responses import Response

from speech.audio.conversion import MAX_RATE, MIN_RATE
from speech.errors import SpeechError
from speech.formats.events import Final
from speech.formats.segments import Segment, Span
from speech.formats.transcript import Transcript, as_json, json_segment
from speech.models.trigger.phrase import Phrase
from speech.serve.access import Access
from speech.serve.editing.new_words import NewWords, align_new
from speech.serve.editing.routes import editor_routes
from speech.serve.editing.uploads import HeldRecordings
from speech.serve.limits import RateFloor
from speech.serve.live import LiveUpdate
from speech.serve.picture import picture
from speech.serve.receiving import Form, form_dependency, limited, next_message, parsed
from speech.serve.replies import event_stream
from speech.serve.transcriber import Progress, Transcriber, Update
from speech.serve.upload import Upload
from speech.serve.waking import Waking
from speech.transcribe.recognizer import Recognizer
from speech.wake.events import Event

_OPENING_S = 10  # for a socket's first message, until which it holds no place


class _Opening(pydantic.BaseModel):
    """A socket's first message. It has the key, since a browser cannot put that in a header."""

    rate: int = pydantic.Field(ge=MIN_RATE, le=MAX_RATE)
    key: str = ""
    phrase: str = ""


def page_routes(transcriber: Transcriber, waking: Waking, access: Access) -> APIRouter:
    router, received = APIRouter(), form_dependency(transcriber)
    held = HeldRecordings()

    def align(asked: NewWords) -> list[Span]:
        transcriber.limits.check_duration(max(word.start for word in asked.words))
        read = functools.partial(held.read, asked.recording)
        return align_new(asked, Recognizer(transcriber.engine), read)

    router.include_router(editor_routes(transcriber.places, align))

    @router.post("/page/transcribe")
    async def transcribe(form: Annotated[Form, received]) -> Response:
        options = transcriber.options(speakers=form.field("speakers"))
        return event_stream(_file_events(form.upload, transcriber.follow(form.upload, options)))

    @router.post("/page/recordings")
    async def hold(request: Request) -> str:
        with transcriber.places.taken():
            async with transcriber.drain.cut_off():
                return await held.receive(limited(request, transcriber.limits.check_size))

    @router.websocket("/page/{purpose}")
    async def microphone(socket: WebSocket, purpose: Literal["wake", "captions"]) -> None:
        await socket.accept()
        with contextlib.suppress(WebSocketDisconnect):
            try:
                opening = parsed(_Opening, await next_message(socket, RateFloor(_OPENING_S)))
                access.check_key(opening.key.strip())
                if purpose == "wake":
                    await _listen(socket, opening, waking)
                else:
                    with transcriber.drain.holding():
                        await _caption(socket, opening, transcriber)
            except SpeechError as error:
                await socket.send_json({"event": "error", "message": str(error)})
            await socket.close()

    return router


async def _file_events(
    upload: Upload, updates: AsyncIterator[Update]
) -> AsyncIterator[dict[str, Any]]:
    async for update in updates:
        match update:
            case Progress():
                yield {"event": "progress", "done": update.done_s, "total": update.total_s}
            case Segment():
                yield {"event": "segment", "segment": json_segment(update)}
            case Transcript():
                spectrogram = await asyncio.to_thread(picture, upload, update.duration)
                yield await asyncio.to_thread(_done, update) | {"spectrogram": spectrogram}


def _done(transcript: Transcript) -> dict[str, Any]:
    return {"event": "done", "transcript": as_json(transcript)}


async def _listen(socket: WebSocket, opening: _Opening, waking: Waking) -> None:
    async def send(event: Event) -> None:
        await socket.send_json({"event": type(event).__name__.lower(), **asdict(event)})

    phrase = await asyncio.to_thread(Phrase.parse, opening.phrase)
    async with waking.stream(phrase, opening.rate, send) as feed:
        ready = {"event": "ready", "phones": phrase.phones, "warning": phrase.warning}
        await socket.send_json(ready)
        async for samples in _audio(socket):
            await feed(samples)
    await socket.send_json({"event": "done"})


async def _caption(socket: WebSocket, opening: _Opening, transcriber: Transcriber) -> None:
    async def send(update: LiveUpdate) -> None:
        for event in update.events:
            ends_sentence = isinstance(event, Final) and event.ends_sentence
            await socket.send_json(event.to_dict() | {"endsSentence": ends_sentence})

    with transcriber.live.places.taken():
        async with transcriber.live.stream(opening.rate, transcriber.options(), send) as stream:
            await socket.send_json({"event": "ready"})
            async for samples in _audio(socket):
                await stream.feed(samples)
                if transcriber.drain.begun:  # the page gets its last words, and stops
                    break
            await stream.finish()
    await socket.send_json(_done(stream.session.transcript()))


async def _audio(socket: WebSocket) -> AsyncIterator[NDArray[np.int16]]:
    """Until a message of text, which asks for the last words."""
    floor = RateFloor()
    while isinstance(samples := await next_message(socket, floor), bytes):
        yield np.frombuffer(samples, "<i2", len(samples) // 2)
