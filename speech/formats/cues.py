"""Laying words out as subtitle cues that can be read in the time they are shown."""

import bisect
import itertools
import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from speech.formats.segments import Segment, Word
from speech.text.words import ends_clause, is_unspaced, unbreakable_parts

LINE_WIDTH = 42
LINE_COUNT = 2
_LONGEST_S = 7.0
_SHORTEST_S = 1.0  # a briefer cue stays up into the pause after it
# libass sets every line from left to right unless told otherwise. That puts Arabic's final stop at
# the wrong end, and its phrases round a Latin name in the wrong order. This embedding mends both.
_RIGHT_TO_LEFT = "\u202b{}\u202c"


@dataclass(frozen=True)
class Cue:
    start: float
    end: float
    lines: list[str]
    segment: Segment  # that it is a part of


def cues(
    segments: Iterable[Segment], width: int, count: int, *, named: bool = False
) -> Iterator[Cue]:
    """Cues in order of their start, of at most `count` lines of `width` columns.

    If they are to be `named`, each first line leaves room for "[speaker] ".
    """
    waiting: list[Cue] = []
    for segment in segments:
        shape = _RIGHT_TO_LEFT if is_right_to_left(segment.text) else "{}"
        indent = _columns(f"[{segment.speaker}] ") if named and segment.speaker else 0
        for words in _divide(_whole_words(segment.words), width, count, segment.language, indent):
            lines = list(map(shape.format, _balanced(words, width, indent)))
            waiting.append(Cue(words[0].start, words[-1].end, lines, segment))
        # Another channel's next segment may start in the middle of this one.
        waiting.sort(key=lambda cue: cue.start)
        while len(waiting) > 1 and waiting[1].start <= segment.start:
            yield _lingering(waiting.pop(0), waiting[0].start)
    while waiting:
        yield _lingering(waiting.pop(0), waiting[0].start if waiting else math.inf)


def _lingering(cue: Cue, next_start_s: float) -> Cue:
    end = max(cue.end, min(cue.start + _SHORTEST_S, next_start_s), cue.start + 0.001)
    return replace(cue, end=end)


def _whole_words(words: Sequence[Word]) -> Sequence[Word]:
    """Without spaces, a model's words are its tokens, which may end in the middle of a syllable."""
    text = "".join(word.word for word in words)
    if not is_unspaced(text):
        return words
    edges = list(itertools.accumulate((len(word.word) for word in words), initial=0))

    def time_at(offset: int, index: int) -> float:
        word = words[index]
        return word.start + (word.end - word.start) * (offset - edges[index]) / len(word.word)

    whole, stop = [], 0
    for part in unbreakable_parts(text):
        stop += len(part)
        start = stop - len(part.lstrip() or part)  # its space may be in the token before a pause
        first, last = bisect.bisect_right(edges, start) - 1, bisect.bisect_left(edges, stop) - 1
        whole.append(Word(part, time_at(start, first), time_at(stop, last), 1))
    return whole


def _divide(
    words: Sequence[Word], width: int, count: int, language: str | None, indent: int
) -> list[Sequence[Word]]:
    """Halve until each part fits, preferring to cut at a comma or a pause."""
    brief = words[-1].end - words[0].start <= _LONGEST_S
    if (brief and len(_wrap(words, width, indent)) <= count) or len(words) == 1:
        return [words]
    columns = list(itertools.accumulate(_columns(word.word) for word in words))
    parts = max(2, math.ceil(columns[-1] / max(1, 0.9 * width * count - indent)))
    target = columns[-1] * (parts // 2) / parts

    def awkwardness(cut: int) -> float:
        before, after = words[cut - 1], words[cut]
        # In Thai, a space is the comma.
        spaced = after.word[:1].isspace() and is_unspaced(before.word) and is_unspaced(after.word)
        clause = spaced or ends_clause(before.word, after.word, language)
        natural = clause + min(1, after.start - before.end)
        return abs(columns[cut - 1] - target) - natural * width * count / 4

    cut = min(range(1, len(words)), key=awkwardness)
    halves = words[:cut], words[cut:]
    return [part for half in halves for part in _divide(half, width, count, language, indent)]


def is_right_to_left(text: str) -> bool:
    """By its first letter or by most of them, unless it states its own direction."""
    kinds = list(map(unicodedata.bidirectional, text))
    rightwards = [kind == "L" for kind in kinds if kind in ("L", "R", "AL")] or [True]
    return "RLE" not in kinds and (not rightwards[0] or 2 * sum(rightwards) < len(rightwards))


def _balanced(words: Sequence[Word], width: int, indent: int) -> list[str]:
    """The fewest lines that fit, made as even as they can be."""
    lines = _wrap(words, width, indent)
    for narrower in range(_columns(_text(words)) // len(lines), width):
        if len(even := _wrap(words, narrower, indent)) == len(lines):
            return even
    return lines


def _wrap(words: Sequence[Word], width: int, indent: int) -> list[str]:
    lines = [words[0].word.lstrip()]
    for word in words[1:]:
        if _columns(lines[-1] + word.word) + indent * (len(lines) == 1) <= width:
            lines[-1] += word.word
        else:
            lines.append(word.word.lstrip())
    return lines


def _text(words: Sequence[Word]) -> str:
    return "".join(word.word for word in words).strip()


def _columns(text: str) -> int:
    if text.isascii():
        return len(text)
    # Marks above and below a letter take no room of their own.
    shown = (letter for letter in text if unicodedata.category(letter) not in ("Mn", "Me", "Cf"))
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in shown)
