"""Transcripts in the shapes that OpenAI's audio API answers with."""

import json
import math
import zlib
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from starlette.responses import JSONResponse, Response

from speech.formats.segments import Segment, Word, joined, speaker_label, without_omitted
from speech.formats.transcript import Transcript
from speech.serve.transcriber import Update
from speech.text.languages import language_name

FORMATS = ("json", "text", "srt", "vtt", "verbose_json", "diarized_json")
_MEDIA_TYPES = {"text": "text/plain", "srt": "text/plain", "vtt": "text/vtt"}


def warning_headers(warnings: Sequence[str]) -> dict[str, str]:
    """JSON in ASCII, so that no text can end the header."""
    return {"x-speech-warnings": json.dumps(warnings)} if warnings else {}


def languages(codes: Iterable[str | None]) -> list[dict[str, str]]:
    return [{"code": code} for code in dict.fromkeys(codes) if code]


def logprobs(words: Iterable[Word]) -> list[dict[str, Any]]:
    """Each word stands as one token."""
    return [
        {"token": word.word, "bytes": list(word.word.encode()), "logprob": _logprob(word)}
        for word in words
        if not word.omitted
    ]


@dataclass(frozen=True)
class Answer:
    """What a request asks to be told."""

    response_format: str
    task: str
    with_words: bool
    with_languages: bool
    with_logprobs: bool
    with_channels: bool

    @property
    def media_type(self) -> str:
        return _MEDIA_TYPES.get(self.response_format, "application/json")

    def response(self, transcript: Transcript) -> Response:
        headers, transcript = warning_headers(transcript.warnings), _shown(transcript)
        match self.response_format:
            case "text":
                is_labelled = transcript.turns or self.with_channels
                text = transcript.render("txt") if is_labelled else f"{transcript.text}\n"
                return Response(text, headers=headers, media_type=self.media_type)
            case "srt" | "vtt" as kind:
                return Response(transcript.render(kind), 200, headers, self.media_type)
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
            if isinstance(update, Segment) and update.text:
                text = joined(update.words) if index else update.text
                delta: dict[str, Any] = {"type": "transcript.text.delta", "delta": text}
                if self.with_logprobs:
                    delta["logprobs"] = logprobs(update.words)
                if speaker_label(update):
                    segment = _diarized(index, update)
                    yield delta | {"segment_id": segment["id"]}
                    yield segment
                else:
                    yield delta
                index += 1
            elif isinstance(update, Transcript):
                yield {"type": "transcript.text.done", **self._plain(_shown(update))}

    def _plain(self, transcript: Transcript) -> dict[str, Any]:
        result: dict[str, Any] = {"text": transcript.text, "warnings": transcript.warnings}
        if self.with_languages:
            codes = [transcript.language, *(segment.language for segment in transcript.segments)]
            result["languages"] = languages(codes)
        if self.with_logprobs:
            result["logprobs"] = logprobs(w for each in transcript.segments for w in each.words)
        if self.with_channels:
            result["segments"] = [_timed(segment) for segment in transcript.segments]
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
                | _channel(segment)
                for segment in transcript.segments
                for word in segment.words
            ]
        return result


def _logprob(word: Word) -> float:
    return math.log(max(word.probability, 1e-9))


def _channel(segment: Segment) -> dict[str, Any]:
    return {"channel": segment.channel} if segment.channel else {}


def _shown(transcript: Transcript) -> Transcript:
    return replace(transcript, segments=tuple(without_omitted(transcript.segments)))


def _timed(segment: Segment) -> dict[str, Any]:
    speaker = {"speaker": segment.speaker} if segment.speaker else {}
    times = {"start": segment.start, "end": segment.end}
    return {**times, "text": joined(segment.words), **speaker, **_channel(segment)}


def _diarized(index: int, segment: Segment) -> dict[str, Any]:
    names = {"type": "transcript.text.segment", "id": f"seg_{index}"}
    return names | _timed(segment) | {"speaker": speaker_label(segment)}


def _detailed(index: int, segment: Segment) -> dict[str, Any]:
    text = joined(segment.words).encode()
    scores = [_logprob(word) for word in segment.words]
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
