"""From the words that were found to a time for every word, and from those to segments."""

import itertools
from collections.abc import Iterator, Sequence

from speech.formats.segments import AlignedWord
from speech.text.script import Role, Written
from speech.text.words import ends_sentence
from speech.transcribe.aligning.hearing import Match
from speech.transcribe.assembly import LONGEST_SEGMENT_S, SEGMENT_PAUSE_S

_WORD_S = 0.3  # for a word with no place, if there is room
_LEAD_S = 0.15  # for all such words at a sentence's start, so that its cue does not come early
_MARGIN_S = 0.5  # between a sentence that has no place and the one beside it, if there is room
_LINE_PAUSE_S = 0.3  # ends a segment where the text's line ends
_RUN_ON_PAUSE_S = 0.5  # ends one in a text without stops
_MOST_WORDS = 200  # in a segment, since words with no place may take no time


def timed(
    words: Sequence[Written], matches: Sequence[Match | None], duration_s: float
) -> list[AlignedWord]:
    """Words with no place go between their neighbours, beside the rest of their own sentence."""
    spans: list[tuple[float, float]] = []
    for is_placed, run in itertools.groupby(matches, bool):
        found, first = list(run), len(spans)
        if is_placed:
            spans += [(match.start, match.end) for match in found if match]
            continue
        stop = first + len(found)
        after = matches[stop] if stop < len(words) else None
        opens = [index for index in range(first, stop) if words[index].starts_sentence]
        middle = opens[0] if opens else stop
        tail = opens[-1] if opens and after and not words[stop].starts_sentence else stop
        from_s, until_s = spans[-1][1] if spans else 0, after.start if after else duration_s
        is_said = any(word.role is Role.SPEECH for word in words[tail:stop])
        tail_s = max(from_s, until_s - _LEAD_S * is_said)
        word_s = min(_WORD_S, (tail_s - from_s) / max(1, tail - first))
        slack_s = tail_s - from_s - word_s * (tail - first)
        margin_s = min(_MARGIN_S, slack_s / 2)
        middle_s = from_s + word_s * (middle - first) + (margin_s if spans else slack_s - margin_s)
        spans += _spread(from_s, word_s, middle - first) + _spread(middle_s, word_s, tail - middle)
        spans += _spread(tail_s, (until_s - tail_s) / max(1, stop - tail), stop - tail)
    edges_s = itertools.accumulate(itertools.chain(*spans), max)
    rounded = [round(min(edge_s, duration_s), 3) for edge_s in edges_s]
    return [
        AlignedWord(word.text, start_s, end_s, match.confidence, match.missing)
        if match
        else AlignedWord(word.text, start_s, end_s, 0, word.role is Role.SPEECH)
        for word, match, start_s, end_s in zip(
            words, matches, rounded[::2], rounded[1::2], strict=True
        )
    ]


def _spread(start_s: float, each_s: float, count: int) -> list[tuple[float, float]]:
    return [(start_s + each_s * index, start_s + each_s * (index + 1)) for index in range(count)]


def divided(
    words: Sequence[Written], aligned: Sequence[AlignedWord]
) -> Iterator[Sequence[AlignedWord]]:
    """Into sentences, and at pauses."""
    start = 0
    for index in range(1, len(words)):
        enough_s = SEGMENT_PAUSE_S if words[index].line == words[index - 1].line else _LINE_PAUSE_S
        if words[index].starts_sentence or _pause_s(aligned, index) >= enough_s:
            yield from _shortened(aligned[start:index])
            start = index
    yield from _shortened(aligned[start:])


def _shortened(words: Sequence[AlignedWord]) -> Iterator[Sequence[AlignedWord]]:
    """A text may have no stops at all, and then its longest pauses must stand for them."""
    count, length_s = len(words), words[-1].end - words[0].start
    if count > 1:
        quarter = max(1, count // 4)
        cuts = range(quarter, count - quarter + 1)
        cut = max(cuts, key=lambda at: (_pause_s(words, at), -abs(2 * at - count)))
        runs_on = _pause_s(words, cut) >= _RUN_ON_PAUSE_S and not ends_sentence(words[-1].word)
        if runs_on or count > _MOST_WORDS or length_s > LONGEST_SEGMENT_S:
            yield from _shortened(words[:cut])
            yield from _shortened(words[cut:])
            return
    yield words


def _pause_s(words: Sequence[AlignedWord], before: int) -> float:
    return words[before].start - words[before - 1].end
