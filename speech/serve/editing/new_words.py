"""Finding where newly typed words are said, among neighbours whose times are known."""

import itertools
from collections.abc import Callable, Sequence
from typing import Self

import pydantic
from pydantic import Field

from speech.audio.resampling import Samples
from speech.errors import SpeechError
from speech.formats.segments import AlignedWord, Span
from speech.transcribe.recognizer import Recognizer

RATE = 16_000
_MARGIN_S = 0.2  # beyond the outermost neighbour
_REACH_S = 4  # beyond the new words, on a side where they have no neighbour
_LONGEST_S, _MOST_CHARACTERS = 120, 4000  # more keep their estimates, so that no request is slow
_KEPT_S = 0.06  # the least that a neighbour keeps when it makes room


class _Word(pydantic.BaseModel, allow_inf_nan=False):
    word: str
    start: float = Field(ge=0, le=1e8)
    end: float = Field(ge=0, le=1e8)


class NewWords(pydantic.BaseModel):
    """The words from `first` to `stop` are new, and their times are estimates."""

    recording: str
    words: list[_Word]
    first: int
    stop: int
    language: str | None = None

    @pydantic.model_validator(mode="after")
    def _has_some(self) -> Self:
        if not 0 <= self.first < self.stop <= len(self.words):
            raise ValueError("there are no new words")
        return self


def align_new(
    asked: NewWords, recognizer: Recognizer, read: Callable[[float, float], Samples]
) -> list[Span]:
    """Times for all the words. `read` gives the audio from a start and for a length, at `RATE`."""
    words, spans = asked.words, [Span(word.start, word.end) for word in asked.words]
    start_s = max(0, words[0].start - (_MARGIN_S if asked.first else _REACH_S))
    stop_s = words[-1].end + (_MARGIN_S if asked.stop < len(words) else _REACH_S)
    # Before a colon, a word would be taken for a speaker's label.
    text = "".join(word.word for word in words).replace(":", ",")
    if not 0 < stop_s - start_s <= _LONGEST_S or len(text) > _MOST_CHARACTERS:
        return spans
    samples = read(start_s, stop_s - start_s)
    try:
        aligned = recognizer.align(samples, text, sample_rate=RATE, language=asked.language)
    except SpeechError:  # it is not what is said, as a note or a translation is not
        return spans
    found = [word for segment in aligned.segments for word in segment.words]
    by_letter = [word for word in found for _ in range(_size(word.word))]
    edges = list(itertools.accumulate((_size(word.word) for word in words), initial=0))
    if edges[-1] != len(by_letter):
        return spans
    heard = [by_letter[a:b] for a, b in itertools.pairwise(edges[asked.first : asked.stop + 1])]
    if not all(heard) or not any(_is_heard(word) for own in heard for word in own):
        return spans
    new = [Span(start_s + own[0].start, start_s + own[-1].end) for own in heard]
    return _between(spans[: asked.first], new, spans[asked.stop :])


def _size(text: str) -> int:
    return len("".join(text.split()))


def _is_heard(word: object) -> bool:
    return isinstance(word, AlignedWord) and word.probability > 0


def _between(before: list[Span], new: Sequence[Span], after: list[Span]) -> list[Span]:
    """A model that skips a word gives its time to those beside it, so those may be shortened."""
    earliest_s = min(before[-1].end, before[-1].start + _KEPT_S) if before else 0
    latest_s = max(after[0].start, after[0].end - _KEPT_S) if after else new[-1].end

    def within(time_s: float) -> float:
        return round(max(earliest_s, min(time_s, latest_s)), 3)

    placed = [Span(within(span.start), within(span.end)) for span in new]
    if before:
        before[-1] = Span(before[-1].start, min(before[-1].end, placed[0].start))
    if after and placed[-1].end <= after[0].end:
        after[0] = Span(max(after[0].start, placed[-1].end), after[0].end)
    return [*before, *placed, *after]
