"""One beam search for every decoder. A beam of one is greedy search."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

State = TypeVar("State")


class Scorer(Protocol[State]):
    """One opinion on the next token, for a batch of items. The search adds all opinions up.

    Each item still being searched has `beam_size` adjacent rows.
    """

    def start(self, beam_size: int) -> State:
        """The state before any token."""

    def score(self, state: State, prefixes: Tensor) -> tuple[Tensor, State]:
        """Log-scores of the next token, (rows, V), after `prefixes`, (rows, L)."""

    def select(self, state: State, rows: list[int]) -> State:
        """The state for the next step, whose row `i` continues this step's `rows[i]`."""


@dataclass(frozen=True)
class Hypothesis:
    tokens: tuple[int, ...]  # without the end token
    scores: tuple[float, ...]  # one for each token, and one for the end token if it came
    rows: tuple[int, ...]  # the row that gave each score, to look up what a scorer noted there

    def extend(self, token: int | None, score: float, row: int) -> "Hypothesis":
        """Add a token, or None for the end token."""
        tokens = self.tokens if token is None else (*self.tokens, token)
        return Hypothesis(tokens, (*self.scores, score), (*self.rows, row))

    @property
    def ended(self) -> bool:
        """False if the search was stopped before the end token came."""
        return len(self.scores) > len(self.tokens)

    @property
    def total_score(self) -> float:
        return sum(self.scores)

    @property
    def mean_score(self) -> float:
        return self.total_score / max(1, len(self.scores))


_FEW = 6
_DEAD = Hypothesis((), (-torch.inf,), (0,))


def beam_search(
    scorers: Sequence[Scorer[Any]],
    max_lengths: Sequence[int],
    *,
    end_token: int,
    beam_size: int = 1,
    device: torch.device | str = "cpu",
    give_up: Callable[[Sequence[int]], bool] = lambda tokens: False,
    by_mean: bool = True,
) -> list[Hypothesis]:
    """The best hypothesis for each item, of at most `max_lengths` tokens.

    An item also stops once `give_up` is true of its leading hypothesis. Ranking `by_mean` offsets
    an attention decoder's liking for short answers; CTC has none, and needs the total.
    """
    rank = attrgetter("mean_score" if by_mean else "total_score")
    states = [scorer.start(beam_size) for scorer in scorers]
    items = list(range(len(max_lengths)))
    finished: list[list[Hypothesis]] = [[] for _ in items]
    # An item's beams start out alike, so only the first may grow.
    beams = [Hypothesis((), (), ()), *[_DEAD] * (beam_size - 1)] * len(items)
    prefixes = torch.zeros(len(beams), 0, dtype=torch.long, device=device)

    while items:
        scored = [s.score(state, prefixes) for s, state in zip(scorers, states, strict=True)]
        total = sum((scores for scores, _ in scored[1:]), start=scored[0][0])
        # One more than the beam holds, since one of them may be the end token.
        best = _best(total, min(beam_size + 1, total.shape[1]) if beam_size > 1 else 1)
        tokens, scores = (part.view(len(beams), -1).tolist() for part in best)

        survivors: dict[int, list[tuple[int, Hypothesis]]] = {}
        for slot, item in enumerate(items):
            rows = range(slot * beam_size, (slot + 1) * beam_size)
            offers = [
                (row, *offer)
                for row in rows
                for offer in zip(tokens[row], scores[row], strict=True)
            ]
            grown = _grow(beams, offers, finished[item], end_token, beam_size)
            if not grown or _is_settled(finished[item], grown[0][1], beam_size, rank):
                continue
            leader = grown[0][1]
            if len(leader.tokens) >= max_lengths[item] or give_up(leader.tokens):
                finished[item].append(leader)
                continue
            survivors[slot] = grown + [(rows[0], _DEAD)] * (beam_size - len(grown))

        slots = _compact(list(survivors))
        items = [items[slot] for slot in slots]
        if items:
            parents = [row for slot in slots for row, _ in survivors[slot]]
            beams = [beam for slot in slots for _, beam in survivors[slot]]
            newest = prefixes.new_tensor([beam.tokens[-1:] or (end_token,) for beam in beams])
            prefixes = torch.cat([prefixes[parents], newest], 1)
            states = [s.select(new, parents) for s, (_, new) in zip(scorers, scored, strict=True)]
    return [max(found, key=rank, default=_DEAD) for found in finished]


def _best(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The indices and values of each row's `count` largest scores."""
    if count <= _FEW and scores.is_cpu and not scores.requires_grad:
        # NumPy's argmax is vectorised, so a few passes are much faster than one of torch's topk.
        left, rows = scores.numpy(), np.arange(len(scores))
        found = []
        for _ in range(count):
            columns = left.argmax(1)
            found.append((columns, left[rows, columns]))
            left[rows, columns] = -np.inf
        for columns, kept in reversed(found):
            left[rows, columns] = kept
        indices, values = (torch.from_numpy(np.stack(part, 1)) for part in zip(*found, strict=True))
        return indices, values
    values, indices = scores.topk(count)
    return indices, values


def _grow(
    beams: list[Hypothesis],
    offers: list[tuple[int, int, float]],
    finished: list[Hypothesis],
    end_token: int,
    beam_size: int,
) -> list[tuple[int, Hypothesis]]:
    """The best continuations, each with its parent's row. Those that end join `finished`."""
    totals = {row: beams[row].total_score for row in {row for row, _, _ in offers}}
    ranked = sorted(offers, key=lambda offer: -(totals[offer[0]] + offer[2]))
    grown: list[tuple[int, Hypothesis]] = []
    for row, token, score in ranked:
        if len(grown) == beam_size or not totals[row] + score > -torch.inf:
            break
        if token == end_token:
            finished.append(beams[row].extend(None, score, row))
        else:
            grown.append((row, beams[row].extend(token, score, row)))
    return grown


def _is_settled(
    finished: list[Hypothesis],
    leader: Hypothesis,
    beam_size: int,
    rank: Callable[[Hypothesis], float],
) -> bool:
    """Whether a beam's worth has ended, and the best of those outscores the best still open."""
    return len(finished) >= beam_size and max(map(rank, finished)) >= rank(leader)


def _compact(slots: list[int]) -> list[int]:
    """Order the slots so that few change place: a scorer need copy only the rows that move."""
    staying = set(slots)
    moving = (slot for slot in slots if slot >= len(slots))
    return [place if place in staying else next(moving) for place in range(len(slots))]
