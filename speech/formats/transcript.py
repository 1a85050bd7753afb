"""What transcribing gives back. Times are seconds from the start of the recording."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Word:
    """`word` keeps its punctuation and the space before it, so that words join with no glue."""

    word: str
    start: float
    end: float
    probability: float


@dataclass(frozen=True, slots=True)
class Segment:
    """About a sentence. `channel` counts from 1, and is None unless channels were kept apart."""

    words: tuple[Word, ...]
    channel: int | None = None

    @property
    def start(self) -> float:
        return self.words[0].start

    @property
    def end(self) -> float:
        return self.words[-1].end

    @property
    def text(self) -> str:
        return "".join(word.word for word in self.words).strip()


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
        output_format: Literal["txt", "srt", "vtt", "tsv", "json"],
        *,
        word_timestamps: bool = False,
    ) -> str:
        """What `speech transcribe` writes in that format. Only JSON can hold word times."""
        from speech.formats.writers import Layout, render  # it imports this module

        return render(self, output_format, Layout(word_timestamps=word_timestamps))
