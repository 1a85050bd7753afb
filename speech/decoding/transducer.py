"""Batched search for a token-and-duration transducer (Xu et al., 2023). A beam of one is greedy.

At each step the joint network names a token, or the blank, and how many frames to move on by.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from speech.decoding.hotwords import Hotwords, Prefix

# In nats. A hypothesis this far behind its leader is dropped, so a sure stretch costs one row.
_BEAM_WIDTH = 8.0


@dataclass(frozen=True)
class Transducer:
    """What the search needs of a model."""

    predictor: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]  # tokens, state: output, state
    joint: Callable[[Tensor, Tensor], Tensor]  # to the logits of the tokens, then the durations
    first_state: Tensor  # the predictor's, for one row
    blank: int
    durations: Sequence[int]
    max_tokens_per_frame: int


class Emission(NamedTuple):
    token: int
    frame: int
    duration: int  # in frames
    log_probability: float


@dataclass
class _Hypothesis:
    state: Tensor
    predicted: Tensor | None = None  # None until the predictor has read the last token
    emissions: tuple[Emission, ...] = ()
    tokens: tuple[int, ...] = ()
    frame: int = 0
    score: float = 0
    hotword: Prefix | None = None


def transducer_search(
    model: Transducer,
    clips: Sequence[Tensor],
    *,
    beam_size: int = 1,
    hotwords: Hotwords | None = None,
    banned: Tensor | None = None,
) -> list[list[Emission]]:
    """The best tokens for each of `clips`, which are the encoder's outputs, (T, D).

    `banned`, (B, V), is true of tokens that a clip may not have.
    """
    hotword = hotwords.first if hotwords else None
    beams = [[_Hypothesis(model.first_state, hotword=hotword)] for _ in clips]
    while rows := _hindmost(beams, clips):
        _predict(model, [hypothesis for _, hypothesis in rows])
        encoded = torch.stack([clips[item][hypothesis.frame] for item, hypothesis in rows])
        predicted = torch.stack([h.predicted for _, h in rows if h.predicted is not None])
        logits = model.joint(encoded, predicted).float()
        log_probs = logits[:, : -len(model.durations)].log_softmax(1)
        durations = logits[:, -len(model.durations) :].argmax(1).tolist()

        scores = log_probs.clone()
        if banned is not None:
            scores = _without(scores, banned[[item for item, _ in rows]], model.blank)
        if hotwords:
            bonuses = torch.stack([hotwords.scores(h.hotword) for _, h in rows if h.hotword])
            bonuses[:, model.blank] = 0
            scores += bonuses.to(scores.device)
        best, tokens = scores.topk(beam_size)
        offers = zip(
            tokens.tolist(), best.tolist(), log_probs.gather(1, tokens).tolist(), strict=True
        )

        for (item, parent), choice, offer in zip(rows, durations, offers, strict=True):
            beams[item] = [other for other in beams[item] if other is not parent]
            for token, score, log_probability in zip(*offer, strict=True):
                if score >= offer[1][0] - _BEAM_WIDTH:
                    emission = Emission(
                        token, parent.frame, model.durations[choice], log_probability
                    )
                    beams[item].append(_extended(parent, emission, score, model, hotwords))
        for item in {item for item, _ in rows}:
            beams[item] = _pruned(beams[item], beam_size)

    def final_score(hypothesis: _Hypothesis) -> float:
        """A hotword that the clip ends in the middle of gives its bonus back."""
        prefix = hypothesis.hotword
        return hypothesis.score - (prefix.earned if prefix and not prefix.whole else 0)

    return [list(max(beam, key=final_score).emissions) for beam in beams]


def _hindmost(
    beams: list[list[_Hypothesis]], clips: Sequence[Tensor]
) -> list[tuple[int, _Hypothesis]]:
    """The hypotheses to extend. Those ahead of them wait, so that scores stay comparable."""
    rows = []
    for item, beam in enumerate(beams):
        frame = min(hypothesis.frame for hypothesis in beam)
        if frame < len(clips[item]):
            rows += [(item, hypothesis) for hypothesis in beam if hypothesis.frame == frame]
    return rows


def _predict(model: Transducer, hypotheses: list[_Hypothesis]) -> None:
    """Run the predictor for those that have a new token. Every text starts from the blank."""
    if waiting := [hypothesis for hypothesis in hypotheses if hypothesis.predicted is None]:
        states = torch.stack([hypothesis.state for hypothesis in waiting])
        last = [
            hypothesis.tokens[-1] if hypothesis.tokens else model.blank for hypothesis in waiting
        ]
        outputs, states = model.predictor(torch.tensor(last, device=states.device), states)
        for hypothesis, output, state in zip(waiting, outputs, states, strict=True):
            hypothesis.predicted, hypothesis.state = output, state


def _without(log_probs: Tensor, banned: Tensor, blank: int) -> Tensor:
    """The other tokens share the banned ones' probability. Were it the blank's, words would go."""
    is_blank = torch.arange(log_probs.shape[1], device=log_probs.device) == blank
    spoken = log_probs.masked_fill(is_blank, -torch.inf)
    allowed = spoken.masked_fill(banned, -torch.inf).log_softmax(1)
    return torch.where(is_blank, log_probs, allowed + spoken.logsumexp(1, keepdim=True))


def _extended(
    parent: _Hypothesis,
    emission: Emission,
    score: float,
    model: Transducer,
    hotwords: Hotwords | None,
) -> _Hypothesis:
    score += parent.score
    if emission.token == model.blank:
        return replace(parent, frame=parent.frame + max(1, emission.duration), score=score)
    emissions, limit = (*parent.emissions, emission), model.max_tokens_per_frame
    stuck = len(emissions) >= limit and emissions[-limit].frame == parent.frame
    return _Hypothesis(
        parent.state,
        None,
        emissions,
        (*parent.tokens, emission.token),
        parent.frame + max(stuck, emission.duration),
        score,
        hotwords.advance(parent.hotword, emission.token) if hotwords and parent.hotword else None,
    )


def _pruned(beam: list[_Hypothesis], size: int) -> list[_Hypothesis]:
    """The best few texts, each with its best timing."""
    ranked = sorted(beam, key=lambda hypothesis: -hypothesis.score)
    kept: dict[tuple[int, ...], _Hypothesis] = {}
    for hypothesis in ranked:
        if len(kept) < size and hypothesis.score >= ranked[0].score - _BEAM_WIDTH:
            kept.setdefault(hypothesis.tokens, hypothesis)
    return list(kept.values())
