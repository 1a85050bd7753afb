"""Which words of a text are heard, and whether it is the text of this recording at all."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from speech.text.script import Role, Written
from speech.transcribe.aligning.anchors import match_all
from speech.transcribe.aligning.hearing import Hearing, Match

_ASIDE_REACH_S, _ASIDE_WORDS = 60, 100  # the most that is searched for one
_ASIDE_CONFIDENCE = 0.5
_MARGIN_S = 0.08
# Single words of any text match by chance, so the text is judged in passages of this many letters.
_PASSAGE_LETTERS = 40
_MOST_SPREAD = 3  # letters heard during a passage, for each of its own
_LEAST_SHARE = 0.25  # of the text or of the speech, since either may be a part of the other


def match_words(
    words: Sequence[Written], hearing: Hearing, duration_s: float
) -> list[Match | None]:
    said = [index for index, word in enumerate(words) if word.role is Role.SPEECH]
    matches: list[Match | None] = [None] * len(words)
    found = match_all([words[index] for index in said], hearing, duration_s)
    for index, match in zip(said, found, strict=True):
        matches[index] = match
    placed = [index for index, match in enumerate(matches) if match]
    for before, after in itertools.pairwise([-1, *placed, len(words)]):
        roles = itertools.groupby(range(before + 1, after), lambda index: words[index].role)
        for role, run in roles:
            if role in (Role.LABEL, Role.PARENTHESIS) and after - before <= _ASIDE_WORDS:
                _match_aside(words, matches, [before, *run, after], hearing, duration_s)
    return matches


def _match_aside(
    words: Sequence[Written],
    matches: list[Match | None],
    indices: list[int],
    hearing: Hearing,
    duration_s: float,
) -> None:
    """What looked like a label or a note is timed after all, if it is plainly read out.

    `indices` are its words, between the nearest two that have a place. Those keep their own.
    """
    before, *aside, after = indices
    left, right = (matches[i] if 0 <= i < len(words) else None for i in (before, after))
    start_s = max(0, left.start - _MARGIN_S) if left else 0
    stop_s = min(duration_s, right.end + _MARGIN_S) if right else duration_s
    if stop_s - start_s > _ASIDE_REACH_S:
        return
    chosen = [index for index in indices if 0 <= index < len(words)]
    found = dict(
        zip(chosen, hearing.match([words[i] for i in chosen], start_s, stop_s), strict=True)
    )
    confidence = sum(match.confidence for index in aside if (match := found[index])) / len(aside)
    if confidence < _ASIDE_CONFIDENCE:
        return
    for index in aside:
        matches[index] = found[index]
    if left and (again := found[before]):
        matches[before] = replace(left, end=again.end)
    if right and (again := found[after]):
        matches[after] = replace(right, start=again.start)


def is_right_text(
    words: Sequence[Written], matches: Sequence[Match | None], hearing: Hearing
) -> bool:
    sized = [
        (len(hearing.spelling(word.text)), match)
        for word, match in zip(words, matches, strict=True)
        if match or word.role is Role.SPEECH
    ]
    times_s, agreed = np.fmax.accumulate(hearing.cuts_s), 0
    for passage in _passages(sized):
        letters, placed = sum(size for size, _ in passage), [m for _, m in passage if m]
        weight = sum(size * match.confidence for size, match in passage if match)
        if placed and weight >= hearing.agreement * letters:
            first, stop = np.searchsorted(times_s, [placed[0].start, placed[-1].end])
            agreed += letters if stop - first <= _MOST_SPREAD * letters else 0
    possible = min(sum(size for size, _ in sized), max(len(hearing.letters), _PASSAGE_LETTERS))
    return agreed > _LEAST_SHARE * possible


def _passages(sized: list[tuple[int, Match | None]]) -> Iterator[list[tuple[int, Match | None]]]:
    """Of about equal length, so that the last is not a few letters."""
    ends = list(itertools.accumulate(size for size, _ in sized))
    total = max([1, *ends])
    count = max(1, total // _PASSAGE_LETTERS)
    numbers = ((end - 1) * count // total for end in ends)
    for _, passage in itertools.groupby(zip(numbers, sized, strict=True), lambda pair: pair[0]):
        yield [item for _, item in passage]
