"""The optimiser for a model's weights."""

from typing import Any

import torch
from torch import Tensor, nn

from speech.training.config import TrainingConfig
from speech.training.transfer import BY_TOKEN

_BETAS = (0.9, 0.98)
_MOMENTUM = 0.95
_NARROWEST = 16  # a thinner matrix has too few directions to even out
# The root mean square of a step of AdamW, which lets the two share a learning rate
# (Liu et al., 2025).
_ADAMW_STEP = 0.2
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


def build_optimizer(model: nn.Module, config: TrainingConfig) -> torch.optim.Optimizer:
    named = dict(model.named_parameters())
    hidden = []
    if config.optimizer == "muon":
        hidden = [named.pop(name) for name, part in list(named.items()) if _is_hidden(name, part)]
    groups: list[dict[str, Any]] = [
        {"params": [part for part in named.values() if part.ndim > 1]},
        {"params": [part for part in named.values() if part.ndim <= 1], "weight_decay": 0.0},
    ]
    settings: dict[str, Any] = {"betas": _BETAS, "weight_decay": config.weight_decay, "fused": True}
    if hidden:
        return _Muon([*groups, {"params": hidden}], **settings)
    return torch.optim.AdamW(groups, **settings)


def _is_hidden(name: str, part: Tensor) -> bool:
    if part.ndim < 2 or name.startswith(BY_TOKEN):
        return False
    return min(part.flatten(1).shape) >= _NARROWEST


class _Muon(torch.optim.AdamW):
    """Muon (Jordan et al., 2024) for the last group, and AdamW for the others.

    torch's own takes no convolutions, and works in bfloat16, which most processors only emulate.
    """

    found_inf = torch.zeros(())  # as for fused AdamW, a one here skips the step on the device

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        group, skipped = self.param_groups[-1], self.found_inf > 0
        for part in group["params"]:
            if part.grad is None:
                continue
            state = self.state[part]
            if not state:  # AdamW looks for a step count in every state that it loads
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(part))
            momentum = state["momentum"].lerp(part.grad, 1 - _MOMENTUM)
            change = orthogonalized(part.grad.lerp(momentum, _MOMENTUM).flatten(1))
            rate = group["lr"] * _ADAMW_STEP * max(change.shape) ** 0.5
            moved = part * (1 - group["lr"] * group["weight_decay"])
            moved.sub_(change.reshape(part.shape), alpha=rate)
            part.copy_(part.where(skipped, moved))
            state["momentum"].copy_(state["momentum"].where(skipped, momentum))
            part.grad = None  # so that AdamW passes over it
        return super().step(closure)


def orthogonalized(matrix: Tensor) -> Tensor:
    """`matrix` with its singular vectors kept, and its singular values brought near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(
            gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear
        )
    return matrix
