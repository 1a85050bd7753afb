"""Forced alignment of words that may be misspelled, absent, or only some of what was said."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from speech.decoding.ctc import BLANK
from speech.text.vocabulary import UNKNOWN

Frames = NDArray[np.floating]  # (T, V): a CTC head's log-probabilities
_Integers = NDArray[np.integer]

# Costs in nats, beside the frame's best token. Leaving out a long passage and passing over its
# sounds is cheaper than misreading all of it, and for one word it is the other way round.
_MISREAD, _UNSPELLED, _UNHEARD = 5, 1, 10  # a token on another's sound; a wildcard; on a blank
_PASS_IN_WORD, _PASS_BETWEEN = 3, 2  # a sound that no token takes
_LEAVE_OUT, _LEAVE_TOKEN = 18, 1.5  # for each run of words, and for each token in it
_UNIT = 32  # scores are whole numbers, so that the path can be traced from them alone
_NEVER = -(2**30)


@dataclass(frozen=True)
class Place:
    first: int  # the frame of the word's first token
    last: int  # and of its last
    confidence: float  # the mean probability of its tokens


def place(
    frames: Frames, words: Sequence[Sequence[int]], joined: Sequence[int] = ()
) -> list[Place | None]:
    """Where each word is on the best path, or None for those that it leaves out.

    `UNKNOWN` stands for any sound. Time and memory grow as frames times tokens. The words
    numbered in `joined` continue a sentence, so of two equal places they take the one that keeps
    it together.
    """
    tokens = [token for word in words for token in word]
    if not tokens:
        return [None] * len(words)
    ends = np.cumsum([0, *map(len, words)])
    labels = np.full(2 * len(tokens) + 1, BLANK)
    labels[1::2] = tokens
    emitted = _emissions(frames, labels, 2 * ends)
    emitted[np.ix_(frames.argmax(1) != BLANK, 2 * ends[list(joined)])] -= 1
    path = _best_path(emitted, labels, np.unique(2 * ends))
    edges = np.searchsorted(path, np.arange(1, len(labels) + 1)).tolist()
    starts, stops = edges[::2], edges[1::2]
    places: list[Place | None] = []
    for first, stop in itertools.pairwise(ends):
        if first == stop or starts[first] == stops[first]:
            places.append(None)
            continue
        best = [frames[starts[i] : stops[i], tokens[i]].max() for i in range(first, stop)]
        places.append(Place(starts[first], stops[stop - 1] - 1, float(np.exp(best).mean())))
    return places


def _emissions(frames: Frames, labels: _Integers, gaps: _Integers) -> _Integers:
    """(T, states)."""
    frames = frames.astype(np.float32)
    best = frames.max(1, keepdims=True)
    sound = np.log(np.maximum(-np.expm1(frames[:, BLANK, None]), 1e-9))
    scores = np.maximum(np.maximum(frames - best, sound - _MISREAD), -_UNHEARD)
    scores[:, UNKNOWN] = np.maximum(sound[:, 0] - _UNSPELLED, -_UNHEARD)
    scores[:, BLANK] = np.maximum(frames[:, BLANK] - best[:, 0], -_PASS_IN_WORD)
    emitted = (scores * _UNIT).astype(np.int32)[:, labels]
    emitted[:, gaps] = np.maximum(emitted[:, :1], -_PASS_BETWEEN * _UNIT)
    return emitted


def _best_path(emitted: _Integers, labels: _Integers, gaps: _Integers) -> list[int]:
    """The state in each frame. The blanks between words, `gaps`, may jump to any later one."""
    over_blank = np.where(labels[2:] != labels[:-2], 0, _NEVER // 2).astype(np.int32)
    passed = (gaps * _LEAVE_TOKEN * _UNIT / 2).astype(np.int32)
    landing = passed + _LEAVE_OUT * _UNIT
    # Row t has the scores before frame t, after two states that are never entered.
    scores = np.full((len(emitted) + 1, len(labels) + 2), _NEVER, np.int32)
    over_blank, places = np.pad(over_blank, (2, 0)), gaps + 2
    scores[0, places] = -landing
    scores[0, 2] = 0
    for before, after, emission in zip(scores, scores[1:], emitted, strict=False):
        reached = np.maximum(np.maximum(before[2:], before[1:-1]), before[:-2] + over_blank)
        np.add(reached, emission, after[2:])
        stayed = after[places]
        after[places] = np.maximum(stayed, np.maximum.accumulate(stayed + passed) - landing)

    state = len(labels) - 1 - int(scores[-1, -2] > scores[-1, -1])
    path = []
    for frame in reversed(range(len(emitted))):
        while True:
            skip, step, stay = scores[frame, state : state + 3].tolist()
            options = [stay, step, skip + int(over_blank[state])]
            if max(options) + emitted[frame, state] >= scores[frame + 1, state + 2]:
                break
            earlier = gaps < state
            state = int(gaps[(scores[frame + 1, places[earlier]] + passed[earlier]).argmax()])
        path.append(state)
        state -= options.index(max(options))
    return path[::-1]
