"""Beam search for a token-and-duration transducer (Xu et al., 2023). A beam of one is greedy.

At each step the joint network names a token, or the blank, and how many frames to move on by. Only
a clip's hindmost hypotheses are extended, so that scores stay comparable, and masks say which.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from speech.decoding.hotwords import HotwordScorer, Tries
from speech.decoding.search import flat_rows
from speech.decoding.stepping import Abandoned, run_steps
from speech.tensors import map_tensors, upload

# In nats. A hypothesis this far behind its leader is dropped, so a sure stretch costs one row.
_BEAM_WIDTH = 8.0
_HASH_FACTOR = 1_000_003


@dataclass(frozen=True)
class Transducer:
    """What the search needs of a model. Its tensors are on the model's device."""

    predictor: Callable[[Tensor, Tensor], Sequence[Tensor]]  # tokens, state: output, state
    joint: Callable[[Tensor, Tensor], Tensor]  # to the logits of the tokens, then the durations
    first_state: Tensor  # the predictor's, for one row
    blank: int
    durations: Tensor
    max_tokens_per_frame: int


class Emission(NamedTuple):
    token: int
    frame: int
    duration: int  # in frames
    log_probability: float


class _Beams(NamedTuple):
    """Each of B clips has K adjacent rows."""

    encoded: Tensor  # (B, T, D)
    lengths: Tensor  # (B,)
    banned: Tensor | None  # (B, V)
    hotwords: Tries | None
    totals: Tensor  # (B, K); minus infinity where there is no hypothesis
    frames: Tensor  # (B, K): where each is
    stuck: Tensor  # (B, K): how many tokens it has written there
    hashes: Tensor  # (B, K): of its text
    counts: Tensor  # (rows,)
    emissions: Tensor  # (rows, L, 4)
    predicted: Tensor  # (rows, D)
    state: Tensor  # (rows, ...): the predictor's

    @property
    def hindmost(self) -> Tensor:
        return self.frames.where(self.totals > -torch.inf, self.lengths[:, None]).amin(1)

    @property
    def done(self) -> Tensor:
        return self.hindmost >= self.lengths


def transducer_search(
    model: Transducer,
    clips: Sequence[Tensor],
    *,
    beam_size: int = 1,
    hotwords: HotwordScorer | None = None,
    banned: Tensor | None = None,
    abandoned: Abandoned = bool,
) -> list[list[Emission]]:
    """The best tokens for each of `clips`, which are the encoder's outputs, (T, D).

    `banned`, (B, V), is true of tokens that a clip may not have.
    """
    encoded = torch.nn.utils.rnn.pad_sequence(list(clips), batch_first=True)
    device, rows = encoded.device, len(clips) * beam_size
    zeros = functools.partial(torch.zeros, len(clips), beam_size, dtype=torch.long, device=device)
    # Every text starts from the blank.
    start = model.predictor(torch.full((1,), model.blank, device=device), model.first_state[None])
    beams = _Beams(
        encoded,
        upload([len(clip) for clip in clips], device),
        None if banned is None else banned.clone(),
        hotwords.start(beam_size)[1] if hotwords else None,
        (zeros() == torch.arange(beam_size, device=device)).log(),
        *(zeros(), zeros(), zeros(), zeros().flatten()),
        torch.zeros(rows, encoded.shape[1] * model.max_tokens_per_frame + 1, 4, device=device),
        *(part.repeat_interleave(rows, 0) for part in start),
    )
    found = run_steps(functools.partial(_step, model, hotwords), beams, _best, abandoned)
    return [
        [Emission(int(a), int(b), int(c), score) for a, b, c, score in rows[: int(count)].tolist()]
        for rows, count in found
    ]


def _best(beams: _Beams) -> tuple[Tensor, Tensor]:
    """A hotword that the clip ends in the middle of gives its bonus back."""
    totals = beams.totals - beams.hotwords.unfinished() if beams.hotwords else beams.totals
    rows = flat_rows(totals.argmax(1, keepdim=True).expand_as(totals))[:: totals.shape[1]]
    return beams.emissions[rows], beams.counts[rows]


def _step(model: Transducer, hotwords: HotwordScorer | None, beams: _Beams) -> _Beams:
    (items, size), hindmost, kinds = beams.totals.shape, beams.hindmost, len(model.durations)
    extended = (beams.frames == hindmost[:, None]) & (beams.totals > -torch.inf)
    extended = (extended & (hindmost < beams.lengths)[:, None]).view(-1, 1)
    frame = hindmost.clamp(max=beams.encoded.shape[1] - 1)[:, None, None]
    encoded = beams.encoded.take_along_dim(frame, 1)[:, 0].repeat_interleave(size, 0)
    logits = _only(extended[:, 0], model.joint, encoded, beams.predicted).float()
    scores = log_probs = logits[:, :-kinds].log_softmax(1)
    durations = model.durations[logits[:, -kinds:].argmax(1, keepdim=True)]
    is_blank = torch.arange(scores.shape[1], device=scores.device) == model.blank
    if beams.banned is not None:
        scores = _without(scores, beams.banned.repeat_interleave(size, 0), is_blank)
    if hotwords and beams.hotwords:
        scores = scores + hotwords.bonuses(beams.hotwords).masked_fill(is_blank, 0)

    # Each row makes K offers. One that is not extended offers itself, as it is, K times.
    gains, tokens = scores.topk(size)
    gains = gains.where(gains >= gains[:, :1] - _BEAM_WIDTH, -torch.inf).where(extended, 0)
    emits, hashes = extended & (tokens != model.blank), beams.hashes.view(-1, 1)
    hashes = (hashes * _HASH_FACTOR + tokens + 1).where(emits, hashes).view(items, -1)
    totals, kept = _pruned((beams.totals.view(-1, 1) + gains).view(items, -1), hashes, size)
    rows, offers = flat_rows(kept // size), (kept % size).view(-1, 1)

    tokens, emits = (part[rows].gather(1, offers)[:, 0] for part in (tokens, emits))
    frames, durations, counts = beams.frames.flatten()[rows], durations[rows, 0], beams.counts[rows]
    emission = torch.stack([tokens, frames, durations, log_probs[rows, tokens]], 1)
    emissions = beams.emissions.index_select(0, rows)
    emissions.scatter_(1, counts[:, None, None].expand(-1, 1, 4), emission[:, None])
    stuck = beams.stuck.flatten()[rows] + emits
    must_move = ~emits | (stuck >= model.max_tokens_per_frame)
    jumps = durations.maximum(must_move) * extended[rows, 0]
    before, is_new = beams.state[rows], emits & (totals.flatten() > -torch.inf)
    predicted, state = _only(is_new, model.predictor, tokens, before)
    return beams._replace(
        hotwords=beams.hotwords.moved(rows, tokens.where(emits, -1)) if beams.hotwords else None,
        totals=totals,
        frames=(frames + jumps).view(items, size),
        stuck=(stuck * (jumps == 0)).view(items, size),
        hashes=hashes.gather(1, kept),
        counts=counts + emits,
        emissions=emissions,
        predicted=predicted.where(emits[:, None], beams.predicted[rows]),
        state=state.where(emits[:, None, None], before),
    )


def _only(needed: Tensor, network: Callable[..., Any], *inputs: Tensor) -> Any:
    """`network` on the `needed` rows. A GPU takes them all, and a CPU leaves zeros in the rest."""
    if not needed.is_cpu:
        return network(*inputs)
    rows = needed.nonzero()[:, 0] if needed.any() else torch.zeros(1, dtype=torch.long)
    return map_tensors(
        lambda part: part.new_zeros(len(needed), *part.shape[1:]).index_copy_(0, rows, part),
        network(*(part[rows] for part in inputs)),
    )


def _without(log_probs: Tensor, banned: Tensor, is_blank: Tensor) -> Tensor:
    """The other tokens share the banned ones' probability. Were it the blank's, words would go."""
    spoken = log_probs.masked_fill(is_blank, -torch.inf)
    allowed = spoken.masked_fill(banned, -torch.inf).log_softmax(1)
    return torch.where(is_blank, log_probs, allowed + spoken.logsumexp(1, keepdim=True))


def _pruned(totals: Tensor, hashes: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The totals and places of the best few texts, each with its best timing, from (B, offers)."""
    totals, order = totals.sort(dim=1, descending=True, stable=True)
    hashes = hashes.gather(1, order)
    repeated = (hashes[:, :, None] == hashes[:, None]).tril(-1).any(2)
    totals = totals.masked_fill(repeated | (totals < totals[:, :1] - _BEAM_WIDTH), -torch.inf)
    totals, places = totals.topk(size)
    return totals, order.gather(1, places)
