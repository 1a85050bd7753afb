"""From pieces with speakers to turns, and from turns to segments that each have one speaker."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from speech.formats.segments import Segment, Turn, Word
from speech.text.words import ends_clause, word_breaks

_TURN_PAUSE_S = 0.5  # a longer one ends a turn
_REACH_S = 1.0  # a word that is farther from a speaker's turns is no less likely to be theirs
# What a change of speaker inside a sentence costs, in seconds of words outside their turns.
# Word times and the edges of turns are both a little off, and people seldom stop in mid-phrase.
_CHANGE_S, _CHANGE_AT_A_BREAK_S = 0.2, 0.05
_BREAK_S = 0.25  # a pause that is as good as a comma


def joined(turns: Iterable[Turn]) -> list[Turn]:
    """In order of their start, with each speaker's short pauses bridged."""
    result: list[Turn] = []
    latest: dict[tuple[str, int | None], int] = {}
    for turn in sorted(turns, key=lambda turn: turn.start):
        index = latest.get((turn.speaker, turn.channel))
        if index is not None and turn.start - result[index].end <= _TURN_PAUSE_S:
            result[index] = replace(result[index], end=max(result[index].end, turn.end))
        else:
            latest[turn.speaker, turn.channel] = len(result)
            result.append(turn)
    return result


def attributed(segments: Sequence[Segment], turns: Sequence[Turn]) -> Iterator[Segment]:
    """One channel's `segments`, cut wherever the speaker changes. There must be a turn."""
    starts = np.array([turn.start for turn in turns])
    ends = np.array([turn.end for turn in turns])
    for segment in segments:
        gaps_s = np.maximum(starts - segment.end, segment.start - ends)
        close = np.flatnonzero(gaps_s <= max(_REACH_S, gaps_s.min()))
        near = [turns[index] for index in close.tolist()]
        edges = [0, *word_breaks([word.word for word in segment.words]), len(segment.words)]
        words = [segment.words[start:stop] for start, stop in itertools.pairwise(edges)]
        said = zip(_speakers(words, near, segment.language), words, strict=True)
        for speaker, run in itertools.groupby(said, lambda pair: pair[0]):
            own = tuple(word for _, parts in run for word in parts)
            yield replace(segment, words=own, speaker=speaker)


def _speakers(
    words: Sequence[Sequence[Word]], turns: Sequence[Turn], language: str | None
) -> list[str]:
    """The cheapest speaker for each word, by Viterbi's algorithm. A word may have several parts."""
    paths: dict[str, tuple[float, list[str]]] = {turn.speaker: (0, []) for turn in turns}
    for index, word in enumerate(words):
        before, start, end = words[index - 1][-1], word[0].start, word[-1].end
        at_break = start - before.end >= _BREAK_S or ends_clause(
            before.word, word[0].word, language
        )
        least, best = min(paths.values())
        changed = least + (_CHANGE_AT_A_BREAK_S if at_break else _CHANGE_S), best
        for speaker, stayed in paths.items():
            cost, path = min(stayed, changed)
            own = (turn for turn in turns if turn.speaker == speaker)
            paths[speaker] = cost + min(_outside_s(start, end, t) for t in own), [*path, speaker]
    return min(paths.values())[1]


def _outside_s(start: float, end: float, turn: Turn) -> float:
    """How much of a word is outside a turn. Distance counts a little, to settle ties."""
    shared_s = min(end, turn.end) - max(start, turn.start)
    return end - start - max(0, shared_s) + 0.1 * min(_REACH_S, max(0, -shared_s))
