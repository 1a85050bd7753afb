"""OpenAI's audio API."""

import math
import re
import time
import zlib
from typing import Any

from fastapi import APIRouter, Request
from starlette.responses import JSONResponse, Response

from speech.formats.segments import Segment
from speech.formats.transcript import Transcript
from speech.serve.limits import RefusedError
from speech.serve.openai_options import options_for
from speech.serve.receiving import field, listed, received, while_connected
from speech.serve.transcriber import Transcriber
from speech.text.languages import language_name

_CHOICES = {
    "response_format": ("json", "text", "srt", "vtt", "verbose_json"),
    "timestamp_granularities": ("segment", "word"),
    "stream": ("false", "False"),
}
_ALIAS = "whisper-1"  # which many clients have built in
_OPENAI_MODELS = re.compile(r"gpt-[\w.-]*(transcribe|whisper)[\w.-]*")  # which get the same model


def openai_routes(transcriber: Transcriber) -> APIRouter:
    router, started = APIRouter(prefix="/v1"), int(time.time())
    names = list(dict.fromkeys([transcriber.name, _ALIAS]))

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
    async def transcribe(request: Request) -> Response:
        return await _answer(request, transcriber, "transcribe")

    @router.post("/audio/translations")
    async def translate(request: Request) -> Response:
        return await _answer(request, transcriber, "translate")

    return router


async def _answer(request: Request, transcriber: Transcriber, task: str) -> Response:
    async with received(request, transcriber) as (upload, form):
        for name, choices in _CHOICES.items():
            if wrong := [value for value in listed(form, name) if value not in ("", *choices)]:
                message = f"{name} must be {' or '.join(choices)}, not {wrong[0]!r}"
                raise RefusedError(400, "invalid_value", message, name)
        options = options_for(
            transcriber,
            keywords=[*listed(form, "keywords"), *field(form, "hotwords").split(",")],
            languages=[field(form, "language"), *listed(form, "languages")],
            prompt=field(form, "prompt"),
            task=task,
        )
        transcript = await while_connected(request, transcriber.transcribe(upload, options))
    match field(form, "response_format"):
        case "text":
            return Response(f"{transcript.text}\n", media_type="text/plain")
        case "srt":
            return Response(transcript.render("srt"), media_type="text/plain")
        case "vtt":
            return Response(transcript.render("vtt"), media_type="text/vtt")
        case "verbose_json":
            with_words = "word" in listed(form, "timestamp_granularities")
            return JSONResponse(_verbose(transcript, task, with_words))
    result: dict[str, Any] = {"text": transcript.text}
    if listed(form, "languages") or field(form, "model") == "gpt-transcribe":
        result["languages"] = [{"code": transcript.language}] if transcript.language else []
    return JSONResponse(result)


def _verbose(transcript: Transcript, task: str, with_words: bool) -> dict[str, Any]:
    written = "en" if task == "translate" else transcript.language or ""
    result = {
        "task": task,
        "language": language_name(written),
        "duration": transcript.duration,
        "text": transcript.text,
        "segments": [_segment(index, segment) for index, segment in enumerate(transcript.segments)],
    }
    words = (word for segment in transcript.segments for word in segment.words)
    if with_words:
        result["words"] = [{"word": w.word.strip(), "start": w.start, "end": w.end} for w in words]
    return result


def _segment(index: int, segment: Segment) -> dict[str, Any]:
    text = "".join(word.word for word in segment.words)
    scores = [math.log(max(word.probability, 1e-9)) for word in segment.words]
    return {
        "id": index,
        "start": segment.start,
        "end": segment.end,
        "text": text,
        "avg_logprob": sum(scores) / len(scores),
        "compression_ratio": len(text.encode()) / len(zlib.compress(text.encode())),
        # Typed clients need these. Nothing is sampled, and what was not speech is already gone.
        "seek": 0,
        "tokens": [],
        "temperature": 0.0,
        "no_speech_prob": 0.0,
    }
