"""OpenAI's audio API."""

import asyncio
import re
import string
import time
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Request, WebSocket
from starlette.responses import JSONResponse, Response

from speech.serve.keepalive import KeptAlive, streamed
from speech.serve.limits import RefusedError
from speech.serve.openai_answers import FORMATS, Answer, warning_headers
from speech.serve.openai_options import options_for, voices_in
from speech.serve.realtime import Realtime
from speech.serve.receiving import REFERENCES, Form, form_dependency
from speech.serve.transcriber import Transcriber
from speech.transcribe.options import CHANNEL_MODES, Options

_CHOICES = {
    "response_format": FORMATS,
    "timestamp_granularities": ("segment", "word"),
    "channels": CHANNEL_MODES,
    "stream": ("true", "false", "True", "False"),
}
_ALIAS = "whisper-1"  # which many clients have built in
_OPENAI_MODELS = re.compile(r"gpt-[\w.-]*(transcribe|whisper)[\w.-]*")  # which get the same model


def openai_routes(transcriber: Transcriber) -> APIRouter:
    router, started = APIRouter(prefix="/v1"), int(time.time())
    names, received = list(dict.fromkeys([transcriber.name, _ALIAS])), form_dependency(transcriber)

    def model(name: str) -> dict[str, Any]:
        return {"id": name, "object": "model", "created": started, "owned_by": "speech"}

    @router.get("/models")
    async def every_model() -> Response:
        return JSONResponse({"object": "list", "data": [model(name) for name in names]})

    @router.get("/models/{name:path}")
    async def one_model(name: str) -> Response:
        if name not in names and not _OPENAI_MODELS.fullmatch(name):
            raise RefusedError(404, "model_not_found", f"there is no model {name!r}", "model")
        return JSONResponse(model(name))

    @router.post("/audio/transcriptions")
    async def transcribe(request: Request, form: Annotated[Form, received]) -> Response:
        return await _answer(request, form, transcriber, "transcribe")

    @router.post("/audio/translations")
    async def translate(request: Request, form: Annotated[Form, received]) -> Response:
        return await _answer(request, form, transcriber, "translate")

    @router.websocket("/realtime")
    async def realtime(socket: WebSocket) -> None:
        await Realtime(socket, transcriber).run()

    return router


async def _answer(request: Request, form: Form, transcriber: Transcriber, task: str) -> Response:
    for name, choices in _CHOICES.items():
        if wrong := [value for value in form.listed(name) if value not in ("", *choices)]:
            message = f"{name} must be {' or '.join(choices)}, not {wrong[0]!r}"
            raise RefusedError(400, "invalid_value", message, name)
    options = await asyncio.to_thread(_options, form, transcriber, task)
    answer = Answer(
        form.field("response_format"),
        task,
        with_words="word" in form.listed("timestamp_granularities"),
        with_languages=bool(form.listed("languages")) or form.field("model") == "gpt-transcribe",
        with_logprobs="logprobs" in form.listed("include"),
        with_channels=not options.selection.mono,
    )
    if form.field("stream").lower() == "true":
        return await streamed(request, answer.events(transcriber.follow(form.upload, options)))

    async def work() -> Response:
        transcript = await transcriber.transcribe(form.upload, options)
        return await asyncio.to_thread(answer.response, transcript)

    async def foresee() -> dict[str, str]:
        return warning_headers(await transcriber.read_through(form.upload))

    return KeptAlive(work, foresee, answer.media_type)


def _options(form: Form, transcriber: Transcriber, task: str) -> Options:
    is_diarized = form.field("response_format") == "diarized_json"
    names, channels = form.listed("known_speaker_names"), form.field("channels") or "mix"
    if voices := voices_in(names, form.listed(REFERENCES)):
        names = []  # or else they go by the order of speaking
    by_voice = voices or (channels == "mix" and (is_diarized or names))
    options = options_for(
        transcriber,
        keywords=[*form.listed("keywords"), *form.field("hotwords").split(",")],
        languages=[form.field("language"), *form.listed("languages")],
        prompt=form.field("prompt"),
        task=task,
        channels=channels,
        speakers=form.field("speakers") or ("auto" if by_voice else None),
        speaker_names=names,
        voices=voices,
    )
    if not is_diarized or names:
        return options
    count = options.speakers.count if isinstance(options.speakers.count, int) else None
    letters = tuple(string.ascii_uppercase[:count])
    return replace(options, speakers=replace(options.speakers, names=letters))
