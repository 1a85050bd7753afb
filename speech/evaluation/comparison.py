"""Whether one model makes fewer errors than another, or only seems to on this sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_RESAMPLES = 2000


@dataclass(frozen=True)
class Errors:
    """For each utterance or batch, its errors and how many it could have made."""

    metric: str
    counts: Sequence[tuple[int, int]]

    @property
    def percent(self) -> float:
        wrong, total = np.sum(self.counts, 0)
        return float(100 * wrong / max(1, total))

    def __str__(self) -> str:
        return f"{self.metric} {self.percent:.2f}%"


class Difference(NamedTuple):
    """In percentage points, with the ends of a 95% confidence interval. Below zero is better."""

    points: float
    low: float
    high: float

    def __str__(self) -> str:
        if self.low == self.high:  # a single utterance, or no change in any
            return f"{self.points:+.2f} points"
        sure = "better" if self.high < 0 else "worse" if self.low > 0 else "could be chance"
        interval = f"95% interval {self.low:+.2f} to {self.high:+.2f}"
        return f"{self.points:+.2f} points ({interval}): {sure}"


def difference(old: Errors, new: Errors) -> Difference:
    """By the paired bootstrap (Bisani and Ney, 2004), which always draws the same samples."""
    before, after = np.array(old.counts), np.array(new.counts)
    changes, totals = after[:, 0] - before[:, 0], before[:, 1]
    chance = np.random.default_rng(0)
    draws = (chance.integers(len(totals), size=len(totals)) for _ in range(_RESAMPLES))
    points = [100 * changes[drawn].sum() / max(1, totals[drawn].sum()) for drawn in draws]
    low, high = np.percentile(points, [2.5, 97.5]).tolist()
    return Difference(new.percent - old.percent, low, high)
