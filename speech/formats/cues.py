"""Laying words out as subtitle cues that can be read in the time they are shown."""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from speech.formats.segments import Segment, Word
from speech.text.words import ends_clause

LINE_WIDTH = 42
LINE_COUNT = 2
_LONGEST_S = 7.0
_SHORTEST_S = 1.0  # a briefer cue stays up into the pause after it


@dataclass(frozen=True)
class Cue:
    start: float
    end: float
    lines: list[str]
    channel: int | None


def cues(segments: Iterable[Segment], width: int, count: int) -> Iterator[Cue]:
    """Cues in order of their start, of at most `count` lines of `width` columns."""
    waiting: list[Cue] = []
    for segment in segments:
        for words in _divide(segment.words, width, count):
            lines = _balanced(words, width)
            waiting.append(Cue(words[0].start, words[-1].end, lines, segment.channel))
        # Another channel's next segment may start in the middle of this one.
        waiting.sort(key=lambda cue: cue.start)
        while len(waiting) > 1 and waiting[1].start <= segment.start:
            yield _lingering(waiting.pop(0), waiting[0].start)
    while waiting:
        yield _lingering(waiting.pop(0), waiting[0].start if waiting else math.inf)


def _lingering(cue: Cue, next_start_s: float) -> Cue:
    end = max(cue.end, min(cue.start + _SHORTEST_S, next_start_s), cue.start + 0.001)
    return replace(cue, end=end)


def _divide(words: Sequence[Word], width: int, count: int) -> list[Sequence[Word]]:
    """Halve until each part fits, preferring to cut at a comma or a pause."""
    fits = len(_wrap(words, width)) <= count and words[-1].end - words[0].start <= _LONGEST_S
    if fits or len(words) == 1:
        return [words]
    total = _columns(_text(words))
    parts = max(2, math.ceil(total / (0.9 * width * count)))
    target = total * (parts // 2) / parts

    def awkwardness(cut: int) -> float:
        natural = ends_clause(words[cut - 1].word) + min(1, words[cut].start - words[cut - 1].end)
        return abs(_columns(_text(words[:cut])) - target) - natural * width * count / 4

    cut = min(range(1, len(words)), key=awkwardness)
    return _divide(words[:cut], width, count) + _divide(words[cut:], width, count)


def _balanced(words: Sequence[Word], width: int) -> list[str]:
    """The fewest lines that fit, made as even as they can be."""
    lines = _wrap(words, width)
    for narrower in range(_columns(_text(words)) // len(lines), width):
        if len(even := _wrap(words, narrower)) == len(lines):
            return even
    return lines


def _wrap(words: Sequence[Word], width: int) -> list[str]:
    lines = [words[0].word.lstrip()]
    for word in words[1:]:
        if _columns(lines[-1] + word.word) <= width:
            lines[-1] += word.word
        else:
            lines.append(word.word.lstrip())
    return lines


def _text(words: Sequence[Word]) -> str:
    return "".join(word.word for word in words).strip()


def _columns(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
