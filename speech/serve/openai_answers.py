"""Transcripts in the shapes that OpenAI's audio API answers with."""

import json
import math
import zlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from starlette.responses import JSONResponse, Response

from speech.formats.segments import Segment
from speech.formats.transcript import Transcript
from speech.serve.transcriber import Update
from speech.text.languages import language_name

FORMATS = ("json", "text", "srt", "vtt", "verbose_json", "diarized_json")


@dataclass(frozen=True)
class Answer:
    """What a request asks to be told."""

    response_format: str
    task: str
    with_words: bool
    with_languages: bool

    def response(self, transcript: Transcript) -> Response:
        # JSON in ASCII, so that no text can end the header.
        headers = (
            {"x-speech-warnings": json.dumps(transcript.warnings)} if transcript.warnings else {}
        )
        match self.response_format:
            case "text":
                text = transcript.render("txt") if transcript.turns else f"{transcript.text}\n"
                return Response(text, headers=headers, media_type="text/plain")
            case "srt":
                return Response(transcript.render("srt"), headers=headers, media_type="text/plain")
            case "vtt":
                return Response(transcript.render("vtt"), headers=headers, media_type="text/vtt")
            case "verbose_json":
                return JSONResponse(self._verbose(transcript))
            case "diarized_json":
                segments = [_diarized(*each) for each in enumerate(transcript.segments)]
                return JSONResponse(self._summary(transcript) | {"segments": segments})
        return JSONResponse(self._plain(transcript))

    async def events(self, updates: AsyncIterator[Update]) -> AsyncIterator[dict[str, Any]]:
        """The deltas join to give the whole text."""
        index = 0
        async for update in updates:
            if isinstance(update, Segment):
                text = _spaced(update) if index else update.text
                delta = {"type": "transcript.text.delta", "delta": text}
                if update.speaker:
                    segment = _diarized(index, update)
                    yield delta | {"segment_id": segment["id"]}
                    yield segment
                else:
                    yield delta
                index += 1
            elif isinstance(update, Transcript):
                yield {"type": "transcript.text.done", **self._plain(update)}

    def _plain(self, transcript: Transcript) -> dict[str, Any]:
        result: dict[str, Any] = {"text": transcript.text, "warnings": transcript.warnings}
        if self.with_languages:
            codes = [transcript.language, *(segment.language for segment in transcript.segments)]
            result["languages"] = [{"code": code} for code in dict.fromkeys(codes) if code]
        return result

    def _summary(self, transcript: Transcript) -> dict[str, Any]:
        return {
            "task": self.task,
            "duration": transcript.duration,
            "text": transcript.text,
            "warnings": transcript.warnings,
        }

    def _verbose(self, transcript: Transcript) -> dict[str, Any]:
        written = "en" if self.task == "translate" else transcript.language or ""
        result = self._summary(transcript) | {
            "language": language_name(written),
            "segments": [_detailed(*each) for each in enumerate(transcript.segments)],
        }
        if self.with_words:
            result["words"] = [
                {"word": word.word.strip(), "start": word.start, "end": word.end}
                for segment in transcript.segments
                for word in segment.words
            ]
        return result


def _spaced(segment: Segment) -> str:
    return "".join(word.word for word in segment.words)


def _timed(segment: Segment) -> dict[str, Any]:
    speaker = {"speaker": segment.speaker} if segment.speaker else {}
    return {"start": segment.start, "end": segment.end, "text": _spaced(segment), **speaker}


def _diarized(index: int, segment: Segment) -> dict[str, Any]:
    return {"type": "transcript.text.segment", "id": f"seg_{index}", **_timed(segment)}


def _detailed(index: int, segment: Segment) -> dict[str, Any]:
    text = _spaced(segment).encode()
    scores = [math.log(max(word.probability, 1e-9)) for word in segment.words]
    return {
        "id": index,
        **_timed(segment),
        "avg_logprob": sum(scores) / len(scores),
        "compression_ratio": len(text) / len(zlib.compress(text)),
        # Typed clients need these. Nothing is sampled, and what was not speech is already gone.
        "seek": 0,
        "tokens": [],
        "temperature": 0.0,
        "no_speech_prob": 0.0,
    }
