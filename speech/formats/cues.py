"""Laying words out as subtitle cues that can be read in the time they are shown.

A cue starts with its first word and may stay up until the next. Where to cut is chosen for a whole
passage at once, by dynamic programming, as Knuth and Plass break a paragraph into lines.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from speech.formats.lines import balanced, columns, is_right_to_left, whole_words
from speech.formats.segments import Segment, Word, joined
from speech.text.words import ends_clause, is_unspaced

LINE_WIDTH = 42
LINE_COUNT = 2
MAX_CPS = 20.0
SHORTEST_S = 5 / 6
_GAP_S = 2 / 23.976  # two frames of the slowest common video
_COMFORTABLE_S, _LONGEST_S = 1.0, 7.0  # a briefer cue stays up into the pause after it
_PAUSE_S = 1.0  # segments further apart never share a cue
_PASSAGE_S = 30  # is laid out at once; a longer one delays the first cue of a stream
# Costs. A higher one for haste mends more cues, and cuts more sentences in odd places.
_HASTE, _HASTE_PER_S, _UNEVEN_HASTE = 8.0, 6.0, 60.0
_JOIN, _CLAUSE_CUT, _WORD_CUT = 1.0, 1.0, 3.0
# libass sets every line from left to right unless told otherwise. That puts Arabic's final stop at
# the wrong end, and its phrases round a Latin name in the wrong order. This embedding mends both.
_RIGHT_TO_LEFT = "\u202b{}\u202c"


@dataclass(frozen=True)
class Layout:
    line_width: int = LINE_WIDTH
    line_count: int = LINE_COUNT
    max_cps: float = MAX_CPS  # characters a second
    named: bool = False  # each speaker's first line leaves room for `name_before`
    tick_s: float = 0.001  # the precision of the format's times


class Part(NamedTuple):
    """One speaker's lines in a cue."""

    segment: Segment
    lines: list[str]


@dataclass(frozen=True)
class Cue:
    start: float
    end: float
    parts: list[Part]
    needed_s: float  # to read it

    @property
    def lines(self) -> list[str]:
        return [line for part in self.parts for line in part.lines]

    @property
    def is_hasty(self) -> bool:
        return self.end - self.start < self.needed_s - 1e-6


class _Placed(NamedTuple):
    word: Word
    segment: Segment


def name_before(segment: Segment) -> str:
    """For a format with no other way to say who speaks."""
    return f"[{name}] " if (name := segment.speaker or segment.channel) else ""


def cues(segments: Iterable[Segment], layout: Layout) -> Iterator[Cue]:
    """In order of their start. No word is left out, so some may still be too brief to read."""
    waiting: list[Cue] = []
    for passage, next_s in _passages(segments):
        waiting += _laid_out(passage, next_s, layout)
        # Another channel's next segment may start in the middle of this one.
        waiting.sort(key=lambda cue: cue.start)
        while waiting and _wished_end(waiting[0]) + 2 * _GAP_S <= next_s:
            yield _timed(waiting.pop(0), waiting, layout.tick_s)


def _passages(segments: Iterable[Segment]) -> Iterator[tuple[list[Segment], float]]:
    """Runs of segments that may share cues, each with the start of the next."""
    held: list[Segment] = []
    for segment in segments:
        if held:
            pause_s, length_s = segment.start - held[-1].end, held[-1].end - held[0].start
            overlaps = pause_s < 0 and segment.channel != held[-1].channel
            if overlaps or pause_s >= _PAUSE_S or length_s >= _PASSAGE_S:
                yield held, segment.start
                held = []
        held.append(segment)
    if held:
        yield held, math.inf


def _laid_out(passage: Sequence[Segment], next_s: float, layout: Layout) -> list[Cue]:
    words = [_Placed(word, it) for it in passage for word in whole_words(it.words)]
    starts_s = [*(it.word.start for it in words), max(next_s, passage[-1].end)]
    cuts = [0.0, *itertools.starmap(_cut_cost, itertools.pairwise(words)), 0.0]
    # For each place: the least cost of what is before it, and its last cue's start and need.
    best = [(0.0, 0, 0.0), *[(math.inf, 0, 0.0)] * len(words)]
    for first in range(len(words)):
        joins = 0
        for stop, characters in enumerate(_fitting(words, first, layout), first + 1):
            joins += stop - 1 > first and not cuts[stop - 1]
            needed_s = max(SHORTEST_S, characters / layout.max_cps)
            lack_s = needed_s + _GAP_S + layout.tick_s - (starts_s[stop] - starts_s[first])
            haste = _haste_cost(lack_s, needed_s)
            # The square makes the parts of a long sentence even.
            fullness = (characters / layout.line_width / layout.line_count) ** 2
            cost = (
                best[first][0] + haste + fullness + _JOIN * joins + cuts[stop] * (1 + bool(joins))
            )
            best[stop] = min(best[stop], (cost, first, needed_s))
    found, stop = [], len(words)
    while stop:
        _, first, needed_s = best[stop]
        parts = _parts(words[first:stop], layout)
        found.append(Cue(starts_s[first], words[stop - 1].word.end, parts, needed_s))
        stop = first
    return found[::-1]


def _haste_cost(lack_s: float, needed_s: float) -> float:
    """Cutting an evenly hasty passage finer gains nothing, so a hopeless limit shreds no cue."""
    if lack_s <= 0:
        return 0
    return _HASTE + lack_s * (_HASTE_PER_S + _UNEVEN_HASTE * lack_s / needed_s)


def _cut_cost(before: _Placed, after: _Placed) -> float:
    if before.segment is not after.segment:
        return 0
    left, right = before.word, after.word
    # In Thai, a space is the comma.
    spaced = right.word[:1].isspace() and is_unspaced(left.word) and is_unspaced(right.word)
    clause = spaced or ends_clause(left.word, right.word, before.segment.language)
    pause_s = min(max(0, right.start - left.end), _PAUSE_S)
    return (_CLAUSE_CUT if clause else _WORD_CUT) * (1 - pause_s / _PAUSE_S / 2)


def _fitting(words: Sequence[_Placed], first: int, layout: Layout) -> Iterator[int]:
    """The characters in a cue of one word from `first`, of two, and so on while they fit."""
    lines, width, characters = 0, 0, -1
    for at in range(first, len(words)):
        word, segment = words[at]
        text = word.word
        if at == first or _voice(segment) != _voice(words[at - 1].segment):
            text = name_before(segment) * layout.named + text.lstrip()
            lines, width, characters = lines + 1, 0, characters + 1
        elif width + columns(text) > layout.line_width:
            text = text.lstrip()
            lines, width, characters = lines + 1, 0, characters + 1
        is_long = word.end - words[first].word.start > _LONGEST_S
        if at > first and (lines > layout.line_count or is_long):
            return
        width, characters = width + columns(text), characters + len(text)
        yield characters


def _voice(segment: Segment) -> object:
    return segment.speaker, segment.channel


def _parts(words: Sequence[_Placed], layout: Layout) -> list[Part]:
    """Each speaker starts a line."""
    parts = []
    voices = [list(run) for _, run in itertools.groupby(words, lambda it: _voice(it.segment))]
    for own in voices:
        segment, width = own[0].segment, layout.line_width
        indent = columns(name_before(segment)) * layout.named
        lines = balanced([it.word for it in own], width, indent)
        # So does each sentence, if there is room, since it may be another's answer.
        sentences = itertools.groupby(own, lambda it: id(it.segment))
        apart = [joined(it.word for it in run).strip() for _, run in sentences]
        room = layout.line_count if len(voices) == 1 else len(lines)
        if 1 < len(apart) <= room and max(map(columns, apart)) + indent <= width:
            lines = apart
        shape = _RIGHT_TO_LEFT if is_right_to_left(segment.text) else "{}"
        parts.append(Part(segment, list(map(shape.format, lines))))
    return parts


def _wished_end(cue: Cue) -> float:
    return max(cue.end, cue.start + min(max(cue.needed_s, _COMFORTABLE_S), _LONGEST_S))


def _timed(cue: Cue, later: Iterable[Cue], tick_s: float) -> Cue:
    """It gives way to the next cue, unless that is of someone who talks over it."""
    own = cue.parts[-1].segment.channel
    following = (it for it in later if it.start >= cue.end or it.parts[0].segment.channel == own)
    start = round(cue.start / tick_s)
    end = start + math.ceil((_wished_end(cue) - cue.start) / tick_s - 1e-6)
    if after := next(following, None):
        end = min(end, round(after.start / tick_s) - math.ceil(_GAP_S / tick_s))
    return replace(cue, start=start * tick_s, end=max(end, start + 1) * tick_s)
