"""The beam search of the decoders that write a token at a time. A beam of one is greedy search."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor

from speech.decoding.stepping import Abandoned, run_steps
from speech.tensors import upload

State = TypeVar("State")

# People do repeat themselves, so a loop only stops a search early: the caller checks the audio.
_LOOP_COPIES, _LOOP_TOKENS = 4, 24  # the least of each
_BLOCK = 128  # tokens


class Scorer(Protocol[State]):
    """One opinion on the next token, (rows, V). The search adds all opinions up.

    Each item has `beam_size` adjacent rows. The state is as `stepping` describes, and is the
    search's own: it may move an item's rows in place.
    """

    on_host: bool = False  # `advance` reads the tokens on the host

    def start(self, beam_size: int) -> tuple[Tensor, State]: ...

    def advance(self, state: State, rows: Tensor, tokens: Tensor) -> tuple[Tensor, State]:
        """Row `i` now continues `rows[i]`, which is of the same item, with `tokens[i]`."""


@dataclass(frozen=True)
class Hypothesis:
    tokens: tuple[int, ...]  # without the end token
    scores: tuple[float, ...]  # the first scorer's: for each token, and the end token if it came
    beams: tuple[int, ...]  # the beam that gave each score, to look up what a scorer noted there
    total_score: float  # of all the scorers

    @property
    def ended(self) -> bool:
        """False if the search was stopped before the end token came."""
        return len(self.scores) > len(self.tokens)

    @property
    def mean_score(self) -> float:
        return sum(self.scores) / max(1, len(self.scores))


class _Best(NamedTuple):
    """Each item's best finished hypothesis."""

    path: Tensor  # (B, L, 3): the token, beam and score of each step
    length: Tensor  # (B,)
    total: Tensor
    rank: Tensor


class _Beams(NamedTuple):
    step: Tensor  # a scalar
    limits: Tensor  # (B,)
    paths: Tensor  # (B, K, L, 3)
    totals: Tensor  # (B, K)
    newest: Tensor  # (B, K, 2): the token and beam of the last step
    repeats: Tensor  # (B, K, P): how many tokens in a row were those of 1 to P steps before
    endings: Tensor  # (B,): how many hypotheses have ended
    done: Tensor
    best: _Best
    scorers: Sequence[Any] = ()  # their states


def beam_search(
    scorers: Sequence[Scorer[Any]],
    max_lengths: Sequence[int],
    *,
    end_token: int,
    beam_size: int = 1,
    by_mean: bool = True,
    stop_loops: bool = False,
    abandoned: Abandoned = bool,
) -> list[Hypothesis]:
    """The best hypothesis for each item, of at most `max_lengths` tokens.

    Ranking `by_mean` offsets an attention decoder's liking for short answers; CTC has none, and
    needs the total. With `stop_loops`, an item stops once its leader repeats one phrase many times.
    """

    def grown(beams: _Beams, opinions: list[tuple[Tensor, Any]]) -> _Beams:
        scores, states = zip(*opinions, strict=True)
        return _grow(beams, scores, end_token, by_mean)._replace(scorers=states)

    def step(beams: _Beams) -> _Beams:
        rows, tokens = flat_rows(beams.newest[..., 1]), beams.newest[..., 0].flatten().clone()
        pairs = zip(scorers, beams.scorers, strict=True)
        return grown(beams, [scorer.advance(state, rows, tokens) for scorer, state in pairs])

    def first() -> _Beams:
        opinions = [scorer.start(beam_size) for scorer in scorers]
        periods = max(max_lengths) // _LOOP_COPIES if stop_loops else 0
        return grown(_empty(max_lengths, beam_size, periods, opinions[0][0].device), opinions)

    on_host = any(scorer.on_host for scorer in scorers)
    found = run_steps(step, first(), lambda beams: beams.best, abandoned, on_host=on_host)
    return [_hypothesis(best, end_token) for best in found]


def flat_rows(beams: Tensor) -> Tensor:
    """(B, K), each one of its own item's beams, to (B * K,), each one of all the rows."""
    items, size = beams.shape
    return (beams + torch.arange(0, items * size, size, device=beams.device)[:, None]).flatten()


def _empty(limits: Sequence[int], size: int, periods: int, device: torch.device) -> _Beams:
    def zeros(*shape: int, dtype: torch.dtype = torch.long) -> Tensor:
        return torch.zeros(len(limits), *shape, dtype=dtype, device=device)

    paths, never = zeros(size, max(limits), 3, dtype=torch.float32), zeros().log()
    # An item's beams start out alike, so only the first may grow.
    totals = (torch.arange(size, device=device) == zeros(1)).log()
    best = _Best(paths[:, 0], zeros(), never, never)
    counts = zeros(size, 2), zeros(size, periods), zeros(), zeros(dtype=torch.bool)
    return _Beams(zeros().sum(), upload(limits, device), paths, totals, *counts, best)


def _grow(beams: _Beams, scores: Sequence[Tensor], end_token: int, by_mean: bool) -> _Beams:
    """The best continuations. One that ends, or is stopped, may become its item's best."""
    (items, size), length = beams.totals.shape, beams.step + 1
    total = sum(scores[1:], start=scores[0])
    # One more than the beam holds, since one of them may be the end token.
    gains, tokens = _largest(total, min(size + 1, total.shape[1]))
    offers, order = (gains + beams.totals.reshape(-1, 1)).view(items, -1).sort(1, descending=True)
    own = scores[0].gather(1, tokens).view(items, -1).gather(1, order)
    tokens, parents = tokens.view(items, -1).gather(1, order), order // gains.shape[1]

    grows = (offers > -torch.inf) & (tokens != end_token)
    ends = (offers > -torch.inf) & ~grows & (grows.cumsum(1) < size)
    totals, kept = offers.where(grows, -torch.inf).topk(size)
    ended_total, ended = offers.where(ends, -torch.inf).max(1)
    # The paths of the new beams, and then that of the best hypothesis that has just ended.
    chosen = torch.cat([kept, ended[:, None]], 1)
    tokens, parents, own = (part.gather(1, chosen) for part in (tokens, parents, own))
    paths = beams.paths.take_along_dim(parents[..., None, None], 1)
    place = beams.step.clamp(max=paths.shape[2] - 1).view(1)
    paths.index_copy_(2, place, torch.stack([tokens, parents, own], 2)[:, :, None])

    periods = torch.arange(1, beams.repeats.shape[2] + 1, device=total.device)
    earlier = paths[:, :size, :, 0].index_select(2, (place - periods).clamp(min=0))
    same = (earlier == tokens[:, :size, None]) & (periods <= place)
    repeats = (beams.repeats.take_along_dim(parents[:, :size, None], 1) + 1) * same
    looping = (repeats[:, 0] + periods >= (_LOOP_COPIES * periods).clamp(min=_LOOP_TOKENS)).any(1)

    # An item is settled once a beam's worth has ended, and the best of those beats the leader.
    old, leader, scale = beams.best, totals[:, 0], 1 / length if by_mean else 1
    endings, beaten = beams.endings + ends.sum(1), old.rank.maximum(ended_total * scale)
    settled = leader.isneginf() | ((endings >= size) & (beaten >= leader * scale))
    stopped = ~settled & ((length >= beams.limits) | looping)
    leads = stopped & (leader > ended_total)
    final = leader.where(leads, ended_total)
    better = ~beams.done & (final * scale > old.rank)
    path = paths[:, 0].where(leads[:, None, None], paths[:, size])
    best = _Best(
        path.where(better[:, None, None], old.path),
        length.where(better, old.length),
        final.where(better, old.total),
        (final * scale).where(better, old.rank),
    )
    newest, done = torch.stack([tokens, parents], 2)[:, :size], beams.done | settled | stopped
    return _Beams(
        length, beams.limits, paths[:, :size], totals, newest, repeats, endings, done, best
    )


def _largest(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk`, which is slow on a large vocabulary, of only the blocks with the largest scores."""
    blocks, vocabulary = scores.shape[1] // _BLOCK, scores.shape[1]
    if blocks < 4 * count:
        return scores.topk(count)
    peaks = scores[:, : blocks * _BLOCK].unflatten(1, (blocks, _BLOCK)).amax(2)
    within = torch.arange(_BLOCK, device=scores.device)
    rest = torch.arange(blocks * _BLOCK, vocabulary, device=scores.device).expand(len(scores), -1)
    tokens = torch.cat([(peaks.topk(count)[1][..., None] * _BLOCK + within).flatten(1), rest], 1)
    values, places = scores.gather(1, tokens).topk(count)
    return values, tokens.gather(1, places)


def _hypothesis(best: _Best, end_token: int) -> Hypothesis:
    tokens, beams, scores = best.path[: int(best.length)].T.tolist()
    text = tuple(int(token) for token in tokens if token != end_token)
    return Hypothesis(text, tuple(scores), tuple(map(int, beams)), float(best.total))
