"""What transcribing one recording gives back."""

import json
from dataclasses import dataclass
from typing import Any, Literal, overload

from speech.errors import SpeechError
from speech.formats.cues import LINE_COUNT, LINE_WIDTH
from speech.formats.documents import markdown, word_document
from speech.formats.rttm import rttm_lines
from speech.formats.segments import Segment, Turn, speaker_label
from speech.formats.writers import FORMATS, Layout, json_entry, render_stream

EVERY_FORMAT = (*FORMATS, "md", "docx", "rttm")


@dataclass(frozen=True, slots=True)
class Transcript:
    """`language` is None only if none was given and there was no speech to detect it from."""

    segments: tuple[Segment, ...]
    language: str | None
    duration: float
    warnings: tuple[str, ...] = ()
    dropped: tuple[Segment, ...] = ()  # what the model wrote where nobody seems to speak
    turns: tuple[Turn, ...] = ()  # with `speakers`: who speaks when, by the sound

    @property
    def text(self) -> str:
        return "".join(word.word for segment in self.segments for word in segment.words).strip()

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
        name: str = ...,
    ) -> str: ...

    def render(
        self,
        output_format: str,
        *,
        word_timestamps: bool = False,
        max_line_width: int = LINE_WIDTH,
        max_line_count: int = LINE_COUNT,
        name: str = "audio",
    ) -> str | bytes:
        """What `speech transcribe` writes in that format. Only JSON can hold word times.

        "docx" gives bytes. `name` is the recording's, for its title and for RTTM's second field.
        """
        if min(max_line_width, max_line_count) < 1:
            raise SpeechError("max_line_width and max_line_count must be 1 or more")
        layout = Layout(word_timestamps, max_line_width, max_line_count)
        return render(self, output_format, layout, name)


def render(transcript: Transcript, output_format: str, layout: Layout, name: str) -> str | bytes:
    if output_format not in EVERY_FORMAT:
        choices = ", ".join(EVERY_FORMAT)
        raise SpeechError(f"the format must be one of {choices}, not {output_format!r}")
    if output_format == "json":
        return json.dumps(as_json(transcript, layout), ensure_ascii=False) + "\n"
    if output_format == "docx":
        return word_document(transcript.segments, name)
    if output_format == "md":
        return "".join(markdown(transcript.segments))
    if output_format == "rttm":
        return "".join(rttm_lines(transcript.turns or map(_turn, transcript.segments), name))
    return "".join(render_stream(transcript.segments, output_format, layout))


def _turn(segment: Segment) -> Turn:
    if not (speaker := speaker_label(segment)):
        raise SpeechError("rttm needs a transcript with speakers, or with its channels apart")
    return Turn(segment.start, segment.end, speaker, segment.channel)


def as_json(transcript: Transcript, layout: Layout) -> dict[str, Any]:
    """The shape that openai-whisper writes, whose segment texts keep their leading space."""
    segments = [
        {"id": index} | json_entry(segment, layout.word_timestamps)
        for index, segment in enumerate(transcript.segments)
    ]
    return {
        "text": transcript.text,
        "language": transcript.language,
        "duration": transcript.duration,
        "segments": segments,
        "dropped": [json_entry(segment, False) for segment in transcript.dropped],
        "warnings": list(transcript.warnings),
    }
