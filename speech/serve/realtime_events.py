"""What a client of OpenAI's realtime API may send. Fields that are not named here are ignored."""

import io
from typing import Literal, Self

import numpy as np
import pydantic
import soundfile
from numpy.typing import NDArray

from speech.audio.conversion import MAX_RATE, MIN_RATE

_SUBTYPES = {"audio/pcm": "PCM_16", "audio/pcmu": "ULAW", "audio/pcma": "ALAW"}
_PCM_RATE, _G711_RATE = 24_000, 8000

Include = list[Literal["item.input_audio_transcription.logprobs"]] | None


class Format(pydantic.BaseModel):
    type: Literal["audio/pcm", "audio/pcmu", "audio/pcma"] = "audio/pcm"
    rate: int = pydantic.Field(default=_PCM_RATE, ge=MIN_RATE, le=MAX_RATE)

    @pydantic.model_validator(mode="after")
    def _fix_rate(self) -> Self:
        if self.type != "audio/pcm":
            self.rate = _G711_RATE
        return self

    @pydantic.model_serializer
    def _echo(self) -> dict[str, str | int]:
        """The SDK's types admit no other rate."""
        return {"type": self.type} | ({"rate": self.rate} if self.rate == _PCM_RATE else {})

    def decode(self, audio: bytes) -> tuple[NDArray[np.int16], bytes]:
        """The samples, and the first byte of one that was cut in two."""
        layout = {"samplerate": self.rate, "channels": 1, "subtype": _SUBTYPES[self.type]}
        samples, _ = soundfile.read(
            io.BytesIO(audio), dtype="int16", format="RAW", endian="LITTLE", **layout
        )
        return samples, audio[samples.nbytes :]


class TranscriptionSettings(pydantic.BaseModel):
    model: str | None = None
    language: str | None = None
    languages: list[str] | None = pydantic.Field(default=None, max_length=200)
    keywords: list[str] | None = None
    prompt: str | None = None


class TurnDetection(pydantic.BaseModel):
    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    silence_duration_ms: int = pydantic.Field(default=500, ge=0, le=3_600_000)


class Input(pydantic.BaseModel):
    format: Format = Format()
    transcription: TranscriptionSettings | None = None
    turn_detection: TurnDetection | None = TurnDetection()

    def updated(self, given: Self) -> Self:
        changes = {name: getattr(given, name) for name in given.model_fields_set}
        model = given.transcription and given.transcription.model
        # OpenAI has no turn detection with these, so their clients count on commits alone.
        if model in ("gpt-live-transcribe", "gpt-realtime-whisper"):
            changes.setdefault("turn_detection", None)
        return self.model_copy(update=changes)


class Audio(pydantic.BaseModel):
    input: Input = Input()


class Session(pydantic.BaseModel):
    type: Literal["transcription"] = "transcription"
    audio: Audio = Audio()
    include: Include = None


class Labelled(pydantic.BaseModel):
    event_id: str | None = None


class ClientEvent(Labelled):
    type: Literal[
        "session.update",
        "input_audio_buffer.append",
        "input_audio_buffer.commit",
        "input_audio_buffer.clear",
    ]
    session: Session = Session()
    audio: pydantic.Base64Bytes = b""
