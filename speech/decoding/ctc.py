"""Reading a CTC head's frames: the best path, prefix scores, and forced alignment."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from speech.text.vocabulary import END

BLANK = END
_NEVER = -1e4  # underflows to a probability of zero, but can still be summed and subtracted


def collapse(path: Iterable[int]) -> list[int]:
    """Merge repeats, and then drop blanks."""
    return [token for token, _ in itertools.groupby(path) if token != BLANK]


def frames_needed(tokens: Sequence[int]) -> int:
    """One frame for each token, and one for the blank between two that are the same."""
    return len(tokens) + sum(a == b for a, b in itertools.pairwise(tokens))


def align(log_probs: Tensor, tokens: Sequence[int]) -> list[range] | None:
    """The frames of each token on the best path through `log_probs`, (T, V), if there is one."""
    if frames_needed(tokens) > len(log_probs):
        return None
    if not tokens:
        return []
    labels = np.full(2 * len(tokens) + 1, BLANK)
    labels[1::2] = tokens
    emitted = log_probs.cpu().double().clamp(min=_NEVER).numpy()[:, labels]
    skip = np.where(labels[2:] != labels[:-2], 0, -np.inf)
    options = np.full((3, len(labels)), -np.inf)  # stay, step, or skip a blank
    moves = np.zeros(emitted.shape, np.int8)
    best = np.where(np.arange(len(labels)) < 2, emitted[0], -np.inf)
    for frame in range(1, len(emitted)):
        options[0], options[1, 1:], options[2, 2:] = best, best[:-1], best[:-2] + skip
        moves[frame] = options.argmax(0)
        best = options.max(0) + emitted[frame]
    path = [len(labels) - 2 + int(best[-2:].argmax())]
    for row in moves[:0:-1]:
        path.append(path[-1] - int(row[path[-1]]))
    edges = np.searchsorted(path[::-1], np.arange(1, len(labels))).tolist()
    return list(map(range, edges[::2], edges[1::2]))


@dataclass(frozen=True)
class _Prefixes:
    items: list[int]  # of each row
    frames: Tensor  # (items, T, V): the probabilities of the items still searched
    # (rows, T + 1): the log-probability that the first t frames spell the prefix and end...
    in_token: Tensor  # ...in its last token
    in_blank: Tensor  # ...in a blank
    grown: Tensor | None = None  # (rows, V): that the text starts with the prefix and each token


class PrefixScorer:
    """CTC's probability that the text goes on with each token (Graves, 2008, section 7.5).

    Alone in a beam search this is prefix search; beside a decoder it is joint decoding
    (Watanabe et al., 2017, algorithm 2). The recursions over time are linear, so they are
    computed as cumulative sums, in float64.
    """

    def __init__(self, log_probs: Tensor, lengths: Tensor, weight: float = 1) -> None:
        """`log_probs` is (B, T, V)."""
        self._weight = weight
        self._log_probs = log_probs.double().clamp(min=_NEVER)
        padding = torch.arange(log_probs.shape[1], device=lengths.device) >= lengths[:, None]
        self._log_probs[padding] = _NEVER
        self._log_probs[..., BLANK][padding] = 0

    def start(self, beam_size: int) -> _Prefixes:
        self._beam_size = beam_size
        items = [item for item in range(len(self._log_probs)) for _ in range(beam_size)]
        in_blank = _from_zero(self._log_probs[items, :, BLANK].cumsum(1), 0)
        in_token = torch.full_like(in_blank, -torch.inf)
        return _Prefixes(items, self._log_probs.exp(), in_token, in_blank)

    def score(self, state: _Prefixes, prefixes: Tensor) -> tuple[Tensor, _Prefixes]:
        in_token, in_blank = state.in_token, state.in_blank
        before = in_token.new_zeros(len(prefixes), 1)
        if state.grown is not None:
            last = prefixes[:, -1:]
            before = state.grown.gather(1, last)
            own = self._log_probs[state.items, :, last[:, 0]]
            repeated = (prefixes[:, -2:-1] == last).any(1, keepdim=True)
            ready = torch.where(repeated, in_blank, torch.logaddexp(in_token, in_blank))
            in_token = _run(ready, own)
            in_blank = _run(in_token, self._log_probs[state.items, :, BLANK])

        spelled = torch.logaddexp(in_token, in_blank)
        scale = spelled.amax(1, keepdim=True).nan_to_num(neginf=0)
        shares = (spelled[:, :-1] - scale).exp().unflatten(0, (-1, self._beam_size))
        grown = (shares @ state.frames).flatten(0, 1).log() + scale
        if state.grown is not None:  # the same token again needs a blank before it
            grown.scatter_(1, last, (in_blank[:, :-1] + own).logsumexp(1, keepdim=True))
        grown[:, END] = spelled[:, -1]
        scores = torch.where(before.isneginf(), -torch.inf, grown - before).float()
        return self._weight * scores, _Prefixes(
            state.items, state.frames, in_token, in_blank, grown
        )

    def select(self, state: _Prefixes, rows: list[int]) -> _Prefixes:
        assert state.grown is not None
        items, frames = [state.items[row] for row in rows], state.frames
        if items != state.items:
            frames = frames[[row // self._beam_size for row in rows[:: self._beam_size]]]
        parts = state.in_token[rows], state.in_blank[rows], state.grown[rows]
        return _Prefixes(items, frames, *parts)


def _run(entering: Tensor, staying: Tensor) -> Tensor:
    """Solve out[t + 1] = (out[t] + entering[t]) * staying[t], with out[0] = 0, in logarithms."""
    totals = staying.cumsum(1)
    sums = (entering[:, :-1] - (totals - staying)).logcumsumexp(1)
    return _from_zero(sums + totals, -torch.inf)


def _from_zero(frames: Tensor, value: float) -> Tensor:
    return torch.nn.functional.pad(frames, (1, 0), value=value)
