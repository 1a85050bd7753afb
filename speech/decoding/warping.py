"""Dynamic time warping of tokens onto frames."""

import torch
from torch import Tensor, nn


def first_frames(affinity: Tensor, tokens: Tensor, frames: Tensor) -> Tensor:
    """The frame at which the best path through `affinity`, (B, L, T), enters each token, (B, L).

    An item's path runs from corner to corner of its own `tokens` and `frames`, both (B,). A step
    goes to the next token, the next frame, or both.
    """
    # A row's total at frame j is its sum up to j, plus the best entry at or before j. That is a
    # running maximum, so each row takes a few operations and no loop over frames.
    sums = affinity.cumsum(2, dtype=torch.float64)
    totals, before, rows = sums[:, 0], sums - affinity, []
    for token in range(1, affinity.shape[1]):
        shifted = nn.functional.pad(totals[:, :-1], (1, 0), value=-torch.inf)
        best, entries = (totals.maximum(shifted) - before[:, token]).cummax(1)
        rows.append((token, entries, shifted >= totals))
        totals = sums[:, token] + best

    frame, starts = frames[:, None] - 1, []
    for token, entries, diagonal in reversed(rows):
        starts.append(start := entries.gather(1, frame))
        frame = (start - diagonal.gather(1, start).long()).where(tokens[:, None] > token, frame)
    return torch.cat([torch.zeros_like(frame), *reversed(starts)], 1)
