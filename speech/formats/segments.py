"""Timed words and segments. Times are seconds from the start of the recording."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace


@dataclass(frozen=True, slots=True)
class Word:
    """`word` keeps its punctuation and the space before it, so that words join with no glue.

    An `omitted` word is a filler or a stutter, which was said but is no part of the text.
    """

    word: str
    start: float
    end: float
    probability: float
    omitted: bool = field(default=False, kw_only=True)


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
    model: str | None = None  # that wrote it

    @property
    def start(self) -> float:
        return self.words[0].start

    @property
    def end(self) -> float:
        return self.words[-1].end

    @property
    def text(self) -> str:
        return joined(self.words).strip()


@dataclass(frozen=True, slots=True)
class Turn:
    """A stretch in which one person speaks. Different speakers' turns may overlap."""

    start: float
    end: float
    speaker: str
    channel: int | None = None


@dataclass(frozen=True, slots=True)
class Span:
    start: float
    end: float


def joined(words: Iterable[Word]) -> str:
    """Their text, with the space before it."""
    return "".join(word.word for word in words if not word.omitted)


def without_omitted(segments: Iterable[Segment]) -> Iterator[Segment]:
    """What a reader is shown. A segment that is all fillers is left out."""
    for segment in segments:
        if kept := tuple(word for word in segment.words if not word.omitted):
            yield replace(segment, words=kept)


def speaker_label(segment: Segment) -> str | None:
    """Who a reader is told is speaking."""
    return segment.speaker or (f"Channel {segment.channel}" if segment.channel else None)


def spoken_by(segment: Segment, label: str | None) -> Segment:
    """The inverse of `speaker_label`."""
    if channel := re.fullmatch(r"Channel ([1-9][0-9]?)", label or ""):
        return replace(segment, channel=int(channel[1]))
    return replace(segment, speaker=label)


def turns_of(segments: Iterable[Segment]) -> tuple[Turn, ...]:
    """By the words, where the voices were not listened to."""
    labelled = ((segment, speaker_label(segment)) for segment in segments)
    return tuple(Turn(it.start, it.end, label, it.channel) for it, label in labelled if label)
