"""Timed words and segments. Times are seconds from the start of the recording."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Word:
    """`word` keeps its punctuation and the space before it, so that words join with no glue."""

    word: str
    start: float
    end: float
    probability: float


@dataclass(frozen=True, slots=True)
class AlignedWord(Word):
    """A word of a given text. It is `missing` if it was listened for and not heard."""

    missing: bool


@dataclass(frozen=True, slots=True)
class Segment:
    """About a sentence. `channel` counts from 1, and is None unless channels were kept apart."""

    words: tuple[Word, ...]
    channel: int | None = None
    language: str | None = None
    speaker: str | None = None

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
class Turn:
    """A stretch in which one person speaks. Different speakers' turns may overlap."""

    start: float
    end: float
    speaker: str
    channel: int | None = None


def speaker_label(segment: Segment) -> str | None:
    """Who a reader is told is speaking."""
    return segment.speaker or (f"Channel {segment.channel}" if segment.channel else None)
