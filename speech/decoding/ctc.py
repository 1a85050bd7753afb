"""Reading a CTC head's frames: the best path, prefix scores, and forced alignment."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from speech.decoding.search import Scorer
from speech.text.vocabulary import END

BLANK = END
_NEVER = -1e4  # underflows to a probability of zero, but can still be summed and subtracted


def collapse(path: Iterable[int]) -> list[int]:
    """Merge repeats, and then drop blanks."""
    return [token for token, _ in itertools.groupby(path) if token != BLANK]


def frames_needed(tokens: Sequence[int]) -> int:
    """One frame for each token, and one for the blank between two that are the same."""
    return len(tokens) + sum(a == b for a, b in itertools.pairwise(tokens))


def best_path(log_probs: Tensor, lengths: Tensor, tokens: Tensor, counts: Tensor) -> Tensor:
    """Forced alignment of `tokens`, (B, L), to `log_probs`, (B, T, V), by Viterbi's search.

    It gives the place among the tokens of each frame, (B, T), with -1 for blanks and padding. Each
    item has `counts` tokens, and its `lengths` must be at least the frames that they need.
    """
    pad, frames = torch.nn.functional.pad, log_probs.shape[1]
    labels = tokens.new_full((len(tokens), 2 * tokens.shape[1] + 1), BLANK)
    labels[:, 1::2] = tokens
    emitted = log_probs.take_along_dim(labels[:, None], 2).double().clamp(min=_NEVER)
    # A state is reached by skipping a blank, by a step, or by staying, in that order.
    costs = pad((labels != pad(labels, (2, 0))[:, :-2]).double().log()[..., None], (0, 2))
    valid = torch.arange(frames, device=tokens.device) < lengths[:, None]
    totals, moves = pad(emitted[:, 0, :2], (0, labels.shape[1]), value=-torch.inf), []
    totals = totals[:, : labels.shape[1]]
    for frame in range(1, frames):
        best, move = (pad(totals, (2, 0), value=-torch.inf).unfold(1, 3, 1) + costs).max(2)
        totals = (best + emitted[:, frame]).where(valid[:, frame, None], totals)
        moves.append(move.byte())
    last = 2 * counts[:, None]
    path = [last - (totals.gather(1, (last - 1).clamp(min=0)) > totals.gather(1, last)).long()]
    for frame in range(frames - 1, 0, -1):
        back = (2 - moves[frame - 1].gather(1, path[-1])) * valid[:, frame, None]
        path.append((path[-1] - back).clamp(min=0))
    states = torch.cat(path[::-1], 1)
    return (states // 2).where(valid & (states % 2 == 1), -1)


def align(log_probs: Tensor, tokens: Sequence[int]) -> list[range] | None:
    """The frames of each token on the best path through `log_probs`, (T, V), if there is one."""
    if frames_needed(tokens) > len(log_probs):
        return None
    sizes = torch.tensor([len(log_probs)]), torch.tensor([len(tokens)])
    wanted = torch.tensor([tokens], dtype=torch.long)
    places = best_path(log_probs.cpu()[None], sizes[0], wanted, sizes[1])[0].tolist()
    starts = list(map(places.index, range(len(tokens))))
    return [range(start, start + places.count(place)) for place, start in enumerate(starts)]


class _Prefixes(NamedTuple):
    log_probs: Tensor  # (B, V, T)
    frames: Tensor  # (B, T, V): the probabilities themselves
    last: Tensor  # (rows,): the prefix's last token
    # (rows, T + 1): the log-probability that the first t frames spell the prefix and end...
    in_token: Tensor  # ...in its last token
    in_blank: Tensor  # ...in a blank
    grown: Tensor  # (rows, V): that the text starts with the prefix and each token


class PrefixScorer(Scorer[_Prefixes]):
    """CTC's probability that the text goes on with each token (Graves, 2008, section 7.5).

    Alone in a beam search this is prefix search; beside a decoder it is joint decoding
    (Watanabe et al., 2017, algorithm 2). The recursions over time are linear, so they are
    computed as cumulative sums, in float64.
    """

    def __init__(self, log_probs: Tensor, lengths: Tensor, weight: float = 1) -> None:
        """`log_probs` is (B, T, V)."""
        steps, tokens = (torch.arange(size, device=lengths.device) for size in log_probs.shape[1:])
        valid = (steps < lengths[:, None])[..., None]
        self._log_probs = log_probs.double().where(valid, (tokens == BLANK).log()).clamp(min=_NEVER)
        self._weight = weight

    def start(self, beam_size: int) -> tuple[Tensor, _Prefixes]:
        blanks = self._log_probs[..., BLANK].repeat_interleave(beam_size, 0)
        in_blank, frames = _from_zero(blanks.cumsum(1), 0), self._log_probs.exp()
        in_token, last = (
            torch.full_like(in_blank, -torch.inf),
            torch.full_like(blanks[:, 0], BLANK).long(),
        )
        grown = _grown(frames, last, blanks, in_token, in_blank)
        state = _Prefixes(self._log_probs.mT.clone(), frames, last, in_token, in_blank, grown)
        return self._weight * grown.float(), state

    def advance(self, state: _Prefixes, rows: Tensor, tokens: Tensor) -> tuple[Tensor, _Prefixes]:
        items = rows // (len(rows) // len(state.frames))
        own, before = state.log_probs[items, tokens], state.grown[rows, tokens][:, None]
        in_token, in_blank = state.in_token[rows], state.in_blank[rows]
        repeated = (state.last[rows] == tokens)[:, None]
        in_token = _run(in_blank.where(repeated, torch.logaddexp(in_token, in_blank)), own)
        in_blank = _run(in_token, state.log_probs[items, BLANK])
        grown = _grown(state.frames, tokens, own, in_token, in_blank)
        scores = (grown - before).masked_fill(before.isneginf(), -torch.inf).float()
        return self._weight * scores, _Prefixes(*state[:2], tokens, in_token, in_blank, grown)


def _grown(frames: Tensor, last: Tensor, own: Tensor, in_token: Tensor, in_blank: Tensor) -> Tensor:
    """`own`, (rows, T), has the log-probabilities of each row's `last` token."""
    spelled = torch.logaddexp(in_token, in_blank)
    scale = spelled.amax(1, keepdim=True).nan_to_num(neginf=0)
    shares = (spelled[:, :-1] - scale).exp().unflatten(0, (len(frames), -1))
    grown = (shares @ frames).flatten(0, 1).log() + scale
    # The same token again needs a blank before it.
    grown.scatter_(1, last[:, None], (in_blank[:, :-1] + own).logsumexp(1, keepdim=True))
    grown[:, END] = spelled[:, -1]
    return grown


def _run(entering: Tensor, staying: Tensor) -> Tensor:
    """Solve out[t + 1] = (out[t] + entering[t]) * staying[t], with out[0] = 0, in logarithms."""
    totals = staying.cumsum(1)
    sums = (entering[:, :-1] - (totals - staying)).logcumsumexp(1)
    return _from_zero(sums + totals, -torch.inf)


def _from_zero(frames: Tensor, value: float) -> Tensor:
    return torch.nn.functional.pad(frames, (1, 0), value=value)
