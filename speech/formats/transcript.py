"""What transcribing one recording gives back."""

import json
from dataclasses import dataclass
from typing import Any

from speech.errors import SpeechError
from speech.formats.cues import LINE_COUNT, LINE_WIDTH
from speech.formats.segments import Segment
from speech.formats.writers import Layout, json_entry, render_stream


@dataclass(frozen=True, slots=True)
class Transcript:
    """`language` is None only if none was given and there was no speech to detect it from."""

    segments: tuple[Segment, ...]
    language: str | None
    duration: float
    warnings: tuple[str, ...] = ()
    dropped: tuple[Segment, ...] = ()  # what the model wrote where nobody seems to speak

    @property
    def text(self) -> str:
        return "".join(word.word for segment in self.segments for word in segment.words).strip()

    def render(
        self,
        output_format: str,
        *,
        word_timestamps: bool = False,
        max_line_width: int = LINE_WIDTH,
        max_line_count: int = LINE_COUNT,
    ) -> str:
        """What `speech transcribe` writes in that format. Only JSON can hold word times."""
        if min(max_line_width, max_line_count) < 1:
            raise SpeechError("max_line_width and max_line_count must be 1 or more")
        return render(self, output_format, Layout(word_timestamps, max_line_width, max_line_count))


def render(transcript: Transcript, output_format: str, layout: Layout) -> str:
    if output_format == "json":
        return json.dumps(as_json(transcript, layout), ensure_ascii=False) + "\n"
    return "".join(render_stream(transcript.segments, output_format, layout))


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
