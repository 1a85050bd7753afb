"""Whether each phone of a phrase was said, given the CTC head's probabilities."""

import torch
from torch import Tensor, nn

from speech.models.verifier.head import BLANK, PLACES
from speech.text.phones import PHONES, SILENCE

_EMBEDDING = 16
_MEASURES = 11
_FLOOR = 1e-5  # under any probability, so that one wrong phone does not move the others
_IMPOSSIBLE = -1e4


class Judge(nn.Module):
    """The phrase is aligned with the frames, and each phone is judged by those that it took.

    No phone sees which the others are, so the judge cannot learn which phrases are likely. The
    phrase's probability is the product of its phones', so one wrong phone fails it.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(len(PHONES), _EMBEDDING)
        self.layers = nn.Sequential(
            nn.Linear(_EMBEDDING + 2 * len(PHONES) + _MEASURES, size),
            nn.GELU(),
            nn.Linear(size, size),
            nn.GELU(),
            nn.Linear(size, 1),
        )

    def forward(self, log_probs: Tensor, phones: Tensor) -> Tensor:
        """The head's output, (B, T, tokens), and K phrases, (B, K, L), to log-odds, (B, K)."""
        logits = self.layers(self.evidence(log_probs, phones))[..., 0].float()
        said = (nn.functional.logsigmoid(logits) * (phones != SILENCE)).sum(-1).clamp(max=-1e-6)
        return said - (-said.expm1()).log()

    def evidence(self, log_probs: Tensor, phones: Tensor) -> Tensor:
        """What is known of each phone and of the gap after it, (B, K, L, inputs)."""
        probs = log_probs.exp()
        placed = probs[..., BLANK + 1 :].unflatten(-1, (-1, PLACES))
        heard = torch.cat([probs[..., BLANK, None], placed.sum(-1)], -1)  # (B, T, phones)
        valid = phones != SILENCE
        last = valid & ~nn.functional.pad(valid, (-1, 1))
        first = ~nn.functional.pad(valid, (1, -1)) & valid
        levels = (heard + _FLOOR).log()
        own = nn.functional.one_hot(phones, len(PHONES)).float() @ levels.mT[:, None]
        blank = levels[:, None, None, :, BLANK]
        on_phone, in_gap = occupancy(own.detach(), blank.detach(), valid)  # each (B, K, L, T)
        on_phone = on_phone / on_phone.sum(-1, keepdim=True).clamp(min=1e-6)
        in_gap = in_gap * (valid & ~last)[..., None]

        totals = placed.sum(-2) + _FLOOR
        edges = torch.stack([totals[..., 2:].sum(-1), totals[..., 1::2].sum(-1)], -1)
        edges = edges / totals.sum(-1, keepdim=True)
        begins, ends = (on_phone @ edges[:, None] + _FLOOR).log().unbind(-1)
        fit, gap_fit = (on_phone * own).sum(-1) * valid, (in_gap * blank).sum(-1)
        best = (on_phone * levels.amax(-1)[:, None, None]).sum(-1) * valid
        count = valid.sum(-1, keepdim=True)
        whole = [it.sum(-1, keepdim=True) / count for it in (fit + gap_fit, best, valid / count)]
        costs = [fit, gap_fit, nn.functional.pad(gap_fit, (1, -1)), begins * first, ends * last]
        measures = [
            *((1 - cost.clamp(max=0)).log() for cost in costs),
            *(it.expand_as(fit) for it in whole),
            in_gap.sum(-1).log1p(),
            first,
            last,
        ]
        pooled = [(weights @ heard[:, None] + _FLOOR).sqrt() for weights in (on_phone, in_gap)]
        return torch.cat([self.embedding(phones), *pooled, torch.stack(measures, -1)], -1)


def occupancy(own: Tensor, blank: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    """CTC's forward-backward, for a phrase that may have anything before it and after it.

    `own`, (B, K, L, T), scores each phone in each frame, and `blank` the gaps between phones.
    The results are the probabilities that a frame is in a phone, and in the gap after it.
    """
    inner = nn.functional.pad(valid, (-1, 1))[..., None]
    gaps = torch.where(inner, blank, torch.where(valid[..., None], 0, _IMPOSSIBLE))
    states = torch.stack([own.where(valid[..., None], _IMPOSSIBLE), gaps], 3).flatten(2, 3)
    states = nn.functional.pad(states, (0, 0, 1, 0)).movedim(-1, 0)  # (T, B, K, 1 + 2L)
    places = torch.arange(states.shape[-1], device=own.device)
    ends = 2 * valid.sum(-1, keepdim=True)
    # Read backwards, the states are a phrase of the same form, so one pass serves both ways.
    both = torch.stack([states, states.flip(0, -1)], 1)
    starts = torch.stack([(places == 0).expand_as(states[0]), (places == ends).flip(-1)])
    score, scores = torch.where(starts, 0, _IMPOSSIBLE), []
    skips = torch.where(places % 2 == 1, 0, _IMPOSSIBLE)  # over a gap, from phone to phone
    for frame in both:
        before = nn.functional.pad(score, (2, 0), value=_IMPOSSIBLE)
        score = score.logaddexp(before[..., 1:-1]).logaddexp(before[..., :-2] + skips) + frame
        scores.append(score)
    forward, backward = torch.stack(scores, 1)
    shares = (forward + backward.flip(0, -1) - states).softmax(-1).movedim(0, -1)
    return shares[:, :, 1::2], shares[:, :, 2::2]
