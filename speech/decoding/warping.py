"""Dynamic time warping of tokens onto frames."""

import numpy as np
from numpy.typing import NDArray


def first_frames(affinity: NDArray[np.floating]) -> list[int]:
    """The frame at which the best path through `affinity`, (tokens, frames), enters each token.

    The path runs from corner to corner. A step goes to the next token, the next frame, or both.
    """
    tokens, frames = affinity.shape
    sums = np.cumsum(affinity, 1, dtype=np.float64)
    # A row's total at frame j is its sum up to j, plus the best entry at or before j. That is a
    # running maximum, so each row takes a few array operations and no loop over frames.
    entries = np.full((tokens, frames), -np.inf)
    entries[0, 0] = 0
    diagonal = np.zeros((tokens, frames), bool)
    totals = sums[0]
    for token in range(1, tokens):
        shifted = np.concatenate([[-np.inf], totals[:-1]])
        diagonal[token] = shifted >= totals
        entries[token] = np.maximum(totals, shifted) - sums[token] + affinity[token]
        totals = sums[token] + np.maximum.accumulate(entries[token])

    starts = [0] * tokens
    frame = frames - 1
    for token in range(tokens - 1, 0, -1):
        starts[token] = int(entries[token, : frame + 1].argmax())
        frame = starts[token] - int(diagonal[token, starts[token]])
    return starts
