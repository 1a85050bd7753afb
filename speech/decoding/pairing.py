"""Pairing the items of two sequences in order, with piecewise affine gaps (Gotoh, 1990)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_Integers = NDArray[np.int32]
_NEVER = -(2**30)


def pair_up(
    scores: _Integers, gaps: Sequence[tuple[int, int]], tolls: _Integers
) -> NDArray[np.intp]:
    """The column that each row of `scores` is paired with on the best path, or -1.

    Each of `gaps` is a cost for a run of rows or columns with no partners, and a cost for every
    one in the run. A run pays the cheapest. A run of columns after a row also pays that row's
    `tolls`, (rows, gaps).
    """
    rows, columns = scores.shape
    opening, each = np.array(gaps, np.int32).T[:, :, None]
    ramps = each * np.arange(max(rows, columns) + 1, dtype=np.int32)
    run_costs, across = (opening + ramps).min(0), ramps[:, : columns + 1]
    tolled = opening + tolls[:, :, None]
    best = np.empty((rows + 1, columns + 1), np.int32)
    best[0] = -run_costs[: columns + 1]
    best[0, 0] = 0
    down = np.full((len(gaps), columns + 1), _NEVER, np.int32)
    for row in range(rows):
        down = np.maximum(down, best[row] - opening) - each
        reached = down.max(0)
        np.maximum(reached[1:], best[row, :-1] + scores[row], out=reached[1:])
        sideways = np.maximum.accumulate(reached + across, 1) - across - tolled[row]
        np.maximum(reached, sideways.max(0), out=best[row + 1])

    partners = np.full(rows, -1)
    row, column = rows, columns
    while row and column:
        score = best[row, column]
        if score == best[row - 1, column - 1] + scores[row - 1, column - 1]:
            row, column = row - 1, column - 1
            partners[row] = column
            continue
        passing = (tolled[row - 1] + ramps[:, column:0:-1]).min(0)
        if len(left := np.flatnonzero(best[row, :column] - passing == score)):
            column = int(left[-1])
        else:
            row = int(np.flatnonzero(best[:row, column] - run_costs[row:0:-1] == score)[-1])
    return partners
