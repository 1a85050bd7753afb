"""What transcribing one recording gives back."""

import json
from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict, dataclass, field, fields, replace
from typing import Any, Literal, cast, get_args, overload

from speech.errors import SpeechError
from speech.formats.cues import LINE_COUNT, LINE_WIDTH, MAX_CPS, Layout
from speech.formats.documents import markdown
from speech.formats.markup import Kind
from speech.formats.rttm import rttm_lines
from speech.formats.segments import Segment, Span, Turn, joined, turns_of
from speech.formats.source_cues import Subtitles
from speech.formats.word_document import word_document
from speech.formats.writers import FORMATS, json_words, render_stream

EVERY_FORMAT = (*FORMATS, "ass", "md", "docx", "rttm")


@dataclass(frozen=True, slots=True)
class Transcript:
    """`language` is None only if none was given and there was no speech to detect it from."""

    segments: tuple[Segment, ...]
    language: str | None
    duration: float
    warnings: tuple[str, ...] = ()
    dropped: tuple[Segment, ...] = ()  # what the model wrote where nobody seems to speak
    turns: tuple[Turn, ...] = ()  # with `speakers`: who speaks when, by the sound
    _: KW_ONLY
    untranscribed: tuple[Span, ...] = ()  # clear speech for which no words were found
    file: str | None = None  # the recording, as it was named
    model: str | None = None  # its name, with its revision
    version: str | None = None  # of this package
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)  # values that JSON holds

    @property
    def text(self) -> str:
        return "".join(joined(segment.words) for segment in self.segments).strip()

    @overload
    def render(  # type: ignore[overload-overlap]
        self, output_format: Literal["docx"], *, name: str = ...
    ) -> bytes: ...

    @overload
    def render(
        self,
        output_format: str,
        *,
        word_timestamps: bool = ...,
        max_line_width: int = ...,
        max_line_count: int = ...,
        max_cps: float = ...,
        name: str = ...,
    ) -> str: ...

    def render(
        self,
        output_format: str,
        *,
        word_timestamps: bool = False,
        max_line_width: int = LINE_WIDTH,
        max_line_count: int = LINE_COUNT,
        max_cps: float = MAX_CPS,
        name: str = "audio",
    ) -> str | bytes:
        """What `speech transcribe` writes in that format. JSON always has the words' times.

        "docx" gives bytes. `name` is the recording's, for its title and for RTTM's second field.
        """
        if not (min(max_line_width, max_line_count) >= 1 and max_cps >= 1):
            raise SpeechError("max_line_width, max_line_count and max_cps must be 1 or more")
        layout = Layout(max_line_width, max_line_count, max_cps)
        return render(self, output_format, layout, name)


@dataclass(frozen=True, slots=True, kw_only=True)
class Subtitled(Transcript):
    """Each segment is a cue of existing `subtitles`, which keep their cues when written."""

    subtitles: Subtitles

    def without_cues(self) -> Transcript:
        return Transcript(**{it.name: getattr(self, it.name) for it in fields(Transcript)})


def render(transcript: Transcript, output_format: str, layout: Layout, name: str) -> str | bytes:
    if output_format not in EVERY_FORMAT:
        choices = ", ".join(EVERY_FORMAT)
        raise SpeechError(f"the format must be one of {choices}, not {output_format!r}")
    if output_format == "json":
        # The error handler spells a file name's undecodable bytes just as JSON would.
        text = json.dumps(as_json(transcript), ensure_ascii=False)
        return text.encode(errors="backslashreplace").decode() + "\n"
    if output_format == "docx":
        return word_document(_in_written_language(transcript), name)
    if output_format == "md":
        return "".join(markdown(transcript.segments))
    if output_format == "rttm":
        turns = transcript.turns or turns_of(transcript.segments)
        if transcript.segments and not turns:
            raise SpeechError("rttm needs a transcript with speakers, or with its channels apart")
        return "".join(rttm_lines(turns, name))
    if isinstance(transcript, Subtitled) and output_format in get_args(Kind):
        return transcript.subtitles.render(cast(Kind, output_format))
    return "".join(render_stream(transcript.segments, output_format, layout))


def _in_written_language(transcript: Transcript) -> list[Segment]:
    translated = transcript.options.get("task") == "translate"
    return [
        replace(it, language="en" if translated else it.language or transcript.language)
        for it in transcript.segments
    ]


def as_json(transcript: Transcript, layout: Layout | None = None) -> dict[str, Any]:
    """All of it, in the shape that openai-whisper writes. `json_reader` reads it back."""
    return _given(file=transcript.file) | {
        "text": transcript.text,
        "language": transcript.language,
        "duration": transcript.duration,
        "segments": [{"id": n} | json_segment(it) for n, it in enumerate(transcript.segments)],
        "turns": [_given(**asdict(turn)) for turn in transcript.turns],
        "dropped": list(map(json_segment, transcript.dropped)),
        "untranscribed": list(map(asdict, transcript.untranscribed)),
        "warnings": list(transcript.warnings),
        **_given(model=transcript.model, version=transcript.version),
        **_given(options=dict(transcript.options) or None),
    }


def json_segment(segment: Segment) -> dict[str, Any]:
    return _given(
        start=segment.start,
        end=segment.end,
        text=joined(segment.words),
        language=segment.language,
        speaker=segment.speaker,
        channel=segment.channel,
        model=segment.model,
        words=json_words(segment.words),
    )


def _given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
