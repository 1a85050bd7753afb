"""Times for words whose subwords a CTC head marks only roughly, from the loudness round them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from speech.audio.resampling import Samples
from speech.engines.ctc_times import LEVEL_S, word_end_s

_OFFSETS = np.arange(-30, 13)  # the steps of 10 ms, beside its first token, where a word may start
_EDGE = 60  # steps of padding, which is more than any that is read
_RANGE_DB, _LONGEST_TOKEN = 40, 8
_LETTER_S = 0.02  # of a word's last token, after its frames
# A softmax over the offsets, fitted to base's CTC head on one interview. In the order of `_signs`.
_WEIGHTS = np.array([-1.56, -2.96, -1.22, -1.14, 1.58, -2.19, 2.47, 2.54])


class Marked(NamedTuple):
    """A word, by the frames of its tokens."""

    first_s: float  # where the first begins
    last_s: float  # where the last ends
    first_letters: int
    last_letters: int


def word_spans(words: Sequence[Marked], levels_db: Samples) -> list[tuple[float, float]]:
    """Each word's start and end."""
    if not words:
        return []
    odds = np.exp(_signs(words, levels_db) @ _WEIGHTS)
    shifts_s = LEVEL_S * (odds @ _OFFSETS) / odds.sum(1)
    length_s = len(levels_db) * LEVEL_S
    starts_s = np.maximum.accumulate(shifts_s + [word.first_s for word in words])
    edges_s = [*starts_s.clip(0, length_s).tolist(), length_s]
    lasts_s = [word.last_s + _LETTER_S * word.last_letters for word in words]
    return [
        (start_s, word_end_s(levels_db, start_s, max(start_s, last_s), next_s))
        for start_s, last_s, next_s in zip(edges_s, lasts_s, edges_s[1:], strict=False)
    ]


def _signs(words: Sequence[Marked], levels_db: Samples) -> np.ndarray:
    """(words, offsets, signs). A word starts in a dip before a rise. A long token comes late."""
    firsts, lasts = (np.rint(np.array(words)[:, at, None] / LEVEL_S).astype(int) for at in (0, 1))
    letters = np.minimum([[word.first_letters] for word in words], _LONGEST_TOKEN) / 4
    before = np.concatenate([[[-_EDGE]], lasts[:-1]])
    levels = np.pad(levels_db, _EDGE, "edge")[firsts + np.arange(2 * _EDGE)]
    peaks = levels[:, _EDGE - 10 : _EDGE + 20].max(1, keepdims=True)
    totals = np.pad((levels - peaks).clip(min=-_RANGE_DB).cumsum(1), ((0, 0), (1, 0))) / 10

    def level(start: int, stop: int) -> np.ndarray:
        at = _EDGE + _OFFSETS
        return np.asarray(totals[:, at + stop] - totals[:, at + start]) / (stop - start)

    shift, paused = _OFFSETS / 10, firsts - before >= 32
    too_soon = firsts + _OFFSETS <= before - 4
    signs = shift, shift**2, shift * letters, level(0, 4), level(4, 12), too_soon
    return np.stack(np.broadcast_arrays(*signs, shift * paused, shift**2 * paused), 2)
