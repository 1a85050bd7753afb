"""Copying from the source: the pointer-generator of See, Liu and Manning (2017)."""

import torch
from torch import Tensor, nn

_FLOOR = 1e-12  # keeps the logarithm, and its gradient, finite where nothing points


class Pointer(nn.Module):
    """Mixes the vocabulary's distribution with attention's (equations 8 and 9).

    A source token outside a vocabulary of V has the id V + the position at which it first occurs.
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        self.gate = nn.Linear(size, 1)

    def forward(self, log_probs: Tensor, weights: Tensor, source: Tensor, step: Tensor) -> Tensor:
        """(B, L, V) to (B, L, V + T), given `weights`, (B, L, T), over `source`, (B, T).

        `step`, (B, L, size), is each step's context, decoder state and decoder input.
        """
        generating = self.gate(step).float().sigmoid()
        generated = nn.functional.pad(generating * log_probs.exp(), (0, source.shape[1]))
        ids = source[:, None].expand_as(weights)
        return (generated.scatter_add(2, ids, (1 - generating) * weights) + _FLOOR).log()


def coverage_loss(weights: Tensor, mask: Tensor) -> Tensor:
    """The mean over valid steps, (B, L), of sum(min(attention, coverage)) (equation 12)."""
    coverage = nn.functional.pad(weights.cumsum(1), (0, 0, 1, 0))[:, :-1]
    return (torch.minimum(weights, coverage).sum(-1) * mask).sum() / mask.sum()
