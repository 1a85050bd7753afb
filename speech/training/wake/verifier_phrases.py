"""The phrases that the verifier is asked about for a clip: some that it holds, and near misses."""

from collections.abc import Sequence

import numpy as np

from speech.data.phone_manifest import SpokenWord
from speech.training.wake.clips import CLIP_S
from speech.training.wake.near_misses import loosely, near_miss, one_phone_off

PHRASES = 8  # for each clip, of which the first half are said in it
_PHONES = range(3, 15)
_LOOSE_SHARE = 0.3
_FAR_SHARE = 0.25  # of the negatives, which are off by more than one phone


def phrases_for(words: Sequence[SpokenWord], chance: np.random.Generator) -> list[tuple[int, ...]]:
    """Runs of the clip's whole words, and then a near miss of each. Empty if it has no such run."""
    whole = [word.phones for word in words if word.edges_s[0] > 0 and word.edges_s[-1] < CLIP_S]
    runs = [
        run
        for first in range(len(whole))
        for stop in range(first + 1, min(first + 3, len(whole)) + 1)
        if len(run := sum(whole[first:stop], ())) in _PHONES
    ]
    if not runs:
        return []
    odds = np.array([min(len(run), 7) ** 2 for run in runs])  # a wake phrase is seldom short
    chosen = [runs[at] for at in chance.choice(len(runs), PHRASES // 2, p=odds / odds.sum())]
    said = [loosely((it,), chance)[0] if chance.random() < _LOOSE_SHARE else it for it in chosen]
    return said + [_unsaid(run, runs, chance) for run in chosen]


def _unsaid(
    run: tuple[int, ...], runs: Sequence[tuple[int, ...]], chance: np.random.Generator
) -> tuple[int, ...]:
    while True:
        far = chance.random() < _FAR_SHARE
        if (
            other := near_miss((run,), chance)[0] if far else one_phone_off(run, chance)
        ) not in runs:
            return other
