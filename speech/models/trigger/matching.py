"""The best way to have said each beginning of a phrase, kept up to date a step at a time."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from speech.models.trigger.phone_net import ROLES
from speech.text.phones import PHONES, SILENCE

OUTSIDE = len(PHONES)  # stands for whatever comes before the phrase, or after it
_IMPOSSIBLE = -200.0
_STEP_COST = 0.02  # even of a perfect match, so that no path lives for ever
_PAUSE_COST = 0.25


class Phrases(NamedTuple):
    """K phrases for each of B streams, padded to L phones."""

    phones: Tensor  # (B, K, L); padding is SILENCE
    breaks: Tensor  # (B, K, L): true at the end of each word but the last, where a pause may come


class Paths(NamedTuple):
    """The best path that ends in each phone. The last two axes are (K, 1 + L)."""

    score: Tensor  # zero at best
    steps: Tensor  # its length


class Matcher(nn.Module):
    """Viterbi's search, over scores that allow for the phones that are taken for one another."""

    def __init__(self) -> None:
        super().__init__()
        # The logarithm of how much hearing one phone (rows) speaks for another (columns).
        likeness = torch.full((len(ROLES), len(PHONES), OUTSIDE + 1), -6.0)
        likeness.diagonal(dim1=1, dim2=2).zero_()
        likeness[..., OUTSIDE] = -1
        likeness[:, SILENCE, OUTSIDE] = 0
        likeness[1:, SILENCE, :OUTSIDE] = -3
        self.likeness = nn.Parameter(likeness)
        self.weights = nn.Parameter(torch.tensor([1.0, 0.35, 0.35]))
        self.offsets = nn.Parameter(torch.full((len(PHONES),), 7.0))
        self.unpaused = nn.Parameter(torch.tensor(-3.5))  # the score of starting with no pause

    def templates(self, phrases: Phrases) -> tuple[Tensor, Tensor, Tensor]:
        """What `fits` needs of the phrases, found once."""
        phones = phrases.phones
        outside = nn.functional.pad(phones.masked_fill(phones == SILENCE, OUTSIDE), (1, 1))
        outside[..., 0] = outside[..., -1] = OUTSIDE
        wanted = torch.stack([phones, outside[..., :-2], outside[..., 2:]], 1).flatten(2)
        chosen = nn.functional.one_hot(wanted, OUTSIDE + 1).mT.to(self.likeness.dtype)
        pauses = torch.where(phrases.breaks, -_PAUSE_COST, _IMPOSSIBLE)
        offsets = nn.functional.one_hot(phones, OUTSIDE).to(self.offsets.dtype) @ self.offsets
        return self.likeness.exp() @ chosen, offsets[:, None], pauses[:, None]

    def fits(self, heard: Tensor, templates: tuple[Tensor, Tensor, Tensor]) -> Tensor:
        """Probabilities, (B, T, roles, phones), to scores below zero, (B, T, K, 1 + L).

        The first is for the pause before the phrase.
        """
        columns, offsets, pauses = templates
        support = (heard.transpose(1, 2) @ columns).log()
        summed = (self.weights @ support.flatten(2)).view(*heard.shape[:2], *offsets.shape[2:])
        silence = (heard[:, :, 0, SILENCE, None, None] + 1e-6).log()
        spoken = nn.functional.logsigmoid(summed + offsets) - _STEP_COST
        before = torch.maximum(silence, self.unpaused).expand(-1, -1, spoken.shape[2], -1)
        return torch.cat([before - _STEP_COST, torch.maximum(spoken, silence + pauses)], -1)


def advance(fits: Tensor, paths: Paths | None) -> tuple[Paths, Paths]:
    """From `fits`, (B, T, K, 1 + L), the paths after every step, and those after the last."""
    first = fits[:, 0]
    score, steps = paths or (torch.full_like(first, _IMPOSSIBLE), torch.zeros_like(first))
    scores, lengths = [], []
    for fit in fits.unbind(1):
        entering = nn.functional.pad(score, (1, -1))  # a new path may start at any step
        moves = entering >= score
        score = torch.where(moves, entering, score) + fit
        steps = torch.where(moves, nn.functional.pad(steps, (1, -1)), steps) + 1
        scores.append(score)
        lengths.append(steps)
    return Paths(torch.stack(scores, 1), torch.stack(lengths, 1)), Paths(score, steps)
