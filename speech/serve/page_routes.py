"""What the page asks of the server. These routes change with the page, and are not an API."""

import asyncio
import base64
import contextlib
import dataclasses
from typing import Any

import numpy as np
import pydantic
import torch
from fastapi import APIRouter, Request, WebSocket, WebSocketDisconnect
from starlette.responses import JSONResponse, Response

from speech.audio.conversion import MAX_RATE, MIN_RATE
from speech.audio.framing import Framer
from speech.audio.spectrogram import Spectrogram
from speech.errors import SpeechError
from speech.formats.transcript import as_json
from speech.formats.writers import Layout
from speech.models.trigger.phrase import Phrase
from speech.serve.access import Access
from speech.serve.limits import Pace, first_fault
from speech.serve.receiving import received, while_connected
from speech.serve.transcriber import Transcriber
from speech.serve.upload import Upload
from speech.serve.waking import Waking
from speech.wake.events import Command, Wake

_RATE, _BANDS, _COLUMNS, _RANGE_DB = 16_000, 80, 1200, 70


class _Opening(pydantic.BaseModel):
    """A socket's first message. It has the key, since a browser cannot put that in a header."""

    phrase: str
    rate: int = pydantic.Field(ge=MIN_RATE, le=MAX_RATE)
    key: str = ""


def page_routes(transcriber: Transcriber, waking: Waking, access: Access) -> APIRouter:
    router = APIRouter(prefix="/page")

    async def describe(upload: Upload) -> dict[str, Any]:
        transcript = await transcriber.transcribe(upload, transcriber.options())
        return as_json(transcript, Layout(word_timestamps=True)) | {
            "files": {name: transcript.render(name) for name in ("srt", "vtt", "txt")},
            "spectrogram": await asyncio.to_thread(_picture, upload, transcript.duration),
        }

    @router.post("/transcribe")
    async def transcribe(request: Request) -> Response:
        async with received(request, transcriber) as (upload, _):
            return JSONResponse(await while_connected(request, describe(upload)))

    @router.websocket("/wake")
    async def wake(socket: WebSocket) -> None:
        await socket.accept()
        with contextlib.suppress(WebSocketDisconnect):
            try:
                await _listen(socket, waking, access)
            except SpeechError as error:
                await socket.send_json({"event": "error", "message": str(error)})
                await socket.close()

    return router


async def _listen(socket: WebSocket, waking: Waking, access: Access) -> None:
    async def tell(event: Wake | Command) -> None:
        await socket.send_json({"event": type(event).__name__.lower(), **dataclasses.asdict(event)})

    pace = Pace()
    try:
        opening = _Opening.model_validate_json(await _next(socket, pace))
    except pydantic.ValidationError as error:
        raise SpeechError(first_fault(error)) from error
    access.check_key(opening.key)
    phrase = await asyncio.to_thread(Phrase.parse, opening.phrase)
    async with waking.stream(phrase, opening.rate, tell) as feed:
        await socket.send_json(
            {"event": "ready", "phones": phrase.phones, "warning": phrase.warning}
        )
        while True:
            samples = await _next(socket, pace)
            await feed(np.frombuffer(samples, "<i2", len(samples) // 2))


async def _next(socket: WebSocket, pace: Pace) -> bytes:
    async with pace.waiting():
        message = await socket.receive()
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    content = message.get("bytes") or (message.get("text") or "").encode()
    pace.count(len(content))
    return content


def _picture(upload: Upload, duration_s: float) -> dict[str, Any]:
    """A mel spectrogram of at most `_COLUMNS` columns, as a byte for each band of each."""
    spectrogram = Spectrogram(_RATE, bands=_BANDS)
    framer = Framer(len(spectrogram.window), len(spectrogram.window) - spectrogram.hop)
    frames = max(1, round(duration_s * _RATE / spectrogram.hop))
    power, done = torch.zeros(min(frames, _COLUMNS), _BANDS), 0
    for block in upload.blocks(_RATE):
        if len(windows := framer.feed(block[:, 0])):
            new = spectrogram.mel_power(torch.from_numpy(windows))
            columns = torch.arange(done, done + len(new)) * len(power) // frames
            power.index_add_(0, columns.clamp(max=len(power) - 1), new)
            done += len(new)
    level = 10 * power.clamp(min=1e-20).log10()
    shades = (1 + (level - level.max().clamp(min=-100)) / _RANGE_DB).clamp(min=0) * 255
    return {"bands": _BANDS, "shades": base64.b64encode(shades.byte().numpy().tobytes()).decode()}
