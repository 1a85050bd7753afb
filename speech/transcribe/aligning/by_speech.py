"""Timing subtitles whose words are not the speech's, by where there is speech.

Each cue gets an offset, by Viterbi's search. The offset may creep from cue to cue, which follows a
drift, or jump at a cost, which follows a cut or an added scene.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speech.audio.vad import FRAME_S, frames_in
from speech.formats.source_cues import Subtitles
from speech.transcribe.aligning.retiming import moved

Floats = NDArray[np.floating[Any]]

_REACH_S = 600  # of an offset, from the one that puts the first cue at the first speech
# Those between video's frame rates, and others so close together that creeping covers the rest.
_FRAME_RATIOS = (1.001, 25 / 24, 25 / 23.976, 1.01, 1.02, 1.03, 1.055)
_SPEEDS = (1.0, *_FRAME_RATIOS, *(1 / ratio for ratio in _FRAME_RATIOS))
_SLACK_S = 0.25  # by which cues may come to overlap
_LONGEST_S = 8.0  # of a cue that is compared with the speech
_MARGIN_S = 1.0  # round a cue should be silent, unless another cue is there
_ONSET_S = 0.4  # speech tends to begin just where a cue does
_CREEP_COST, _JUMP_COST = 0.05, 8.0  # in seconds of agreement; cheaper jumps let any cues fit
_MOVES, _JUMP = (0, -1, 1), 3  # from a cue's offset to that of the one before, in frames
# The cues must fit this much better than by chance, or else nearly as well as any could.
_OVER_CHANCE, _OF_PERFECT = 1.35, 0.75


def synchronised(subtitles: Subtitles, speech: Floats) -> Subtitles | None:
    """`speech` is the VAD's probability for each frame. None if the cues do not fit it."""
    order = sorted(range(len(subtitles.cues)), key=lambda place: subtitles.cues[place].start)
    cues = [subtitles.cues[place] for place in order]
    ranks = [rank for rank, cue in enumerate(cues) if cue.said]
    old_s = np.array([(cues[it].start, max(cues[it].start, cues[it].end)) for it in ranks])
    if (new_s := fitted(old_s, speech)) is None:
        return None
    spans = {rank: (a, b) for rank, (a, b) in zip(ranks, new_s.tolist(), strict=True) if a >= 0}
    return moved(subtitles, order, spans, {})


def fitted(spans_s: Floats, speech: Floats) -> Floats | None:
    """New starts and ends, (N, 2), for those in order. They are negative for a cue of a cut."""
    if not len(spans_s) or not (speech > 0.5).any():
        return None
    search = max((_Search(spans_s * speed, speech) for speed in _SPEEDS), key=lambda it: it.gain)
    # Played backwards, the speech has the same pauses, and fits only by chance.
    chance = max(_Search(spans_s * speed, speech[::-1]).gain for speed in _SPEEDS)
    fits = search.gain >= min(_OVER_CHANCE * chance, _OF_PERFECT * search.perfect_gain)
    return search.spans_s() if fits else None


class _Search:
    """`gain` is how much better the best offsets score than offsets taken at random."""

    def __init__(self, spans_s: Floats, speech: Floats) -> None:
        self._spans_s, reach = spans_s, min(frames_in(_REACH_S), len(speech))
        first = int(np.argmax(speech > 0.5)) - frames_in(spans_s[0, 0])
        self._offsets = first + np.arange(-reach, reach + 1)
        sums = np.cumsum(np.append(0, speech) * FRAME_S).astype(np.float32)
        self._sums = np.pad(sums, len(self._offsets), mode="edge")
        starts_s = spans_s[:, 0]
        ends_s = np.minimum(spans_s[:, 1], starts_s + _LONGEST_S)
        earlier_s = np.append(-np.inf, np.maximum.accumulate(spans_s[:-1, 1]))
        before_s = np.clip(earlier_s, starts_s - _MARGIN_S, starts_s)
        after_s = np.clip(np.append(starts_s[1:], np.inf), ends_s, ends_s + _MARGIN_S)
        edges_s = [before_s, starts_s, ends_s, after_s, starts_s - _ONSET_S, starts_s + _ONSET_S]
        self._edges = np.round(np.stack(edges_s, 1) / FRAME_S).astype(np.int64) + self._offsets[0]
        shown_s = float((ends_s - starts_s).sum())
        usual = float(speech.mean() * (2 * shown_s - (after_s - before_s).sum()))
        self.perfect_gain = max(shown_s, float(sums[-1])) + _ONSET_S * len(spans_s) - usual
        totals: Floats = np.zeros(len(self._offsets), np.float32)
        for scores in self._scores():
            totals = self._arrivals(totals).max(0) + scores
        self.gain = float(totals.max()) - usual

    def spans_s(self) -> Floats:
        totals, steps = np.zeros(len(self._offsets), np.float32), []
        for scores in self._scores():
            arrivals = self._arrivals(totals)
            steps.append((arrivals.argmax(0).astype(np.int8), int(totals.argmax())))
            totals = arrivals.max(0) + scores
        path = [int(totals.argmax())]
        for moves, leader in steps[:0:-1]:
            move = int(moves[path[-1]])
            path.append(leader if move == _JUMP else path[-1] + _MOVES[move])
        path.reverse()
        fits = np.array([scores[at] for scores, at in zip(self._scores(), path, strict=True)])
        spans_s = self._spans_s + self._offsets[path][:, None] * FRAME_S
        for place in _crowded_out(spans_s, self._spans_s, fits):
            spans_s[place] = -1
        return np.where(spans_s[:, 1:] > 0, np.maximum(spans_s, 0), -1)

    def _scores(self) -> Iterator[Floats]:
        """For each cue, at each offset: the speech in it and at its onset, less that round it."""
        count, sums = len(self._offsets), self._sums
        for edges in np.clip(self._edges + count, 0, len(sums) - count):
            before, start, end, after, early, late = (sums[at : at + count] for at in edges)
            inside = 2 * (end - start) - (after - before)
            yield inside + (late - start) - (start - early)

    @staticmethod
    def _arrivals(totals: Floats) -> Floats:
        arrivals = np.full((4, len(totals)), totals.max() - _JUMP_COST, np.float32)
        arrivals[0] = totals
        arrivals[1, 1:], arrivals[2, :-1] = totals[:-1] - _CREEP_COST, totals[1:] - _CREEP_COST
        return arrivals


def _crowded_out(new_s: Floats, old_s: Floats, fits: Floats) -> Iterator[int]:
    """Where a scene was cut, its cues fall among others. Those that fit best in order stay."""
    overlaps_s = np.maximum(0, old_s[:-1, 1] - old_s[1:, 0])
    starts_s, ends_s, places = new_s[:, 0].copy(), new_s[:, 1].copy(), np.arange(len(new_s))
    for at in np.flatnonzero(ends_s[:-1] - starts_s[1:] > overlaps_s + _SLACK_S):
        cuts_s = [*starts_s[(places > at) & (starts_s < ends_s[at])], ends_s[at]]
        losses = (np.where(places > at, starts_s < it, ends_s > it + _SLACK_S) for it in cuts_s)
        yield from np.flatnonzero(min(losses, key=lambda lost: fits[lost].sum())).tolist()
