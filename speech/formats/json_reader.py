"""Reading a transcript's JSON, as any release wrote it. Keys that are not known are passed over."""

import json
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic
from pydantic import AfterValidator, Field

from speech.errors import SpeechError
from speech.files import read_text
from speech.formats.estimates import spread
from speech.formats.segments import AlignedWord, Segment, Span, Turn, Word, joined
from speech.formats.transcript import Transcript
from speech.notices import Notice

ESTIMATED_TIMES = Notice(
    "estimated_times", "the times of words are estimated from those of their segments"
)

# The limit is over a year, and keeps every sum of times exact to a millisecond.
_Seconds = Annotated[float, Field(ge=0, le=1e8, allow_inf_nan=False)]
_Channel = Annotated[int, Field(ge=1)]
# Half of a surrogate pair can be spelled in JSON, but not written as UTF-8.
_Text = Annotated[str, AfterValidator(lambda text: text.encode(errors="replace").decode())]


class _Span(pydantic.BaseModel, strict=True):
    start: _Seconds
    end: _Seconds

    @pydantic.model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.end < self.start:
            raise ValueError("it ends before it starts")
        return self


class _Word(_Span):
    word: _Text
    probability: Annotated[float, Field(allow_inf_nan=False)] = 1.0
    omitted: bool = False
    missing: bool | None = None

    def build(self) -> Word:
        values = self.word, self.start, self.end, self.probability
        if self.missing is None:
            return Word(*values, omitted=self.omitted)
        return AlignedWord(*values, self.missing, omitted=self.omitted)


class _Segment(_Span):
    text: _Text
    words: list[_Word] | None = None
    channel: _Channel | None = None
    language: _Text | None = None
    speaker: _Text | None = None
    model: _Text | None = None

    @pydantic.model_validator(mode="after")
    def _agrees(self) -> Self:
        # One of the two was corrected by hand, and to choose the other would lose that work.
        if self.words and joined(word.build() for word in self.words).strip() != self.text.strip():
            raise ValueError("its 'text' and its 'words' differ; correct both, or delete 'words'")
        return self

    def build(self) -> Segment:
        words = tuple(word.build() for word in self.words or ())
        words = words or spread(self.text, self.start, self.end)
        return Segment(words, self.channel, self.language, self.speaker, self.model)


class _Turn(_Span):
    speaker: _Text
    channel: _Channel | None = None


class _Transcript(pydantic.BaseModel, strict=True):
    segments: list[_Segment]
    language: _Text | None = None
    duration: _Seconds | None = None
    warnings: list[str] = []
    dropped: list[_Segment] = []
    turns: list[_Turn] = []
    untranscribed: list[_Span] = []
    file: str | None = None
    model: str | None = None
    version: str | None = None
    options: dict[str, Any] = {}


def read_transcript(path: Path) -> Transcript:
    return parse_transcript(read_text(path), str(path))


def parse_transcript(text: str, source: str = "the JSON") -> Transcript:
    """`source` names it in an error."""
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        cause = "more follows the first transcript" if error.msg == "Extra data" else error.msg
        place = f"{source}, line {error.lineno}, column {error.colno}"
        raise SpeechError(f"{place}: not a transcript's JSON: {cause}") from error
    except (RecursionError, ValueError) as error:  # nested too deeply, or a number is too long
        raise SpeechError(f"{source} is not a transcript's JSON: {error}") from error
    return from_json(value, source)


def from_json(value: object, source: str = "the JSON") -> Transcript:
    """The inverse of `as_json`. Where words were not stored, their times are estimated."""
    if not isinstance(value, dict) or "segments" not in value:
        raise SpeechError(f"{source} is not a transcript: it has no 'segments'")
    try:
        stored = _Transcript.model_validate(value)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{it}]" if isinstance(it, int) else f".{it}" for it in first["loc"])
        cause = "expected an object" if first["type"] == "model_type" else first["msg"]
        raise SpeechError(f"{source}: {place[1:]}: {cause.removeprefix('Value error, ')}") from None
    said = [it for it in stored.segments if it.words or it.text.strip()]
    estimated = not all(it.words for it in said) and ESTIMATED_TIMES not in stored.warnings
    last_s = max((it.end for it in said), default=0.0)
    return Transcript(
        tuple(it.build() for it in said),
        stored.language,
        last_s if stored.duration is None else stored.duration,
        (*stored.warnings, *[ESTIMATED_TIMES] * estimated),
        tuple(it.build() for it in stored.dropped),
        tuple(Turn(it.start, it.end, it.speaker, it.channel) for it in stored.turns),
        untranscribed=tuple(Span(it.start, it.end) for it in stored.untranscribed),
        file=stored.file,
        model=stored.model,
        version=stored.version,
        options=stored.options,
    )
