"""Convolutions and GRUs that name the phone being spoken, the one before and the one to come."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from speech.models.checkpoint import Checkpoint
from speech.models.trigger.config import BANDS, PhoneNetConfig
from speech.models.trigger.features import RunningMean, normalized
from speech.text.phones import PHONES
from speech.text.vocabulary import Vocabulary

KIND = "phones"
ROLES = ("current", "previous", "next")
VOCABULARY = Vocabulary(PHONES)
_CONTEXT = 5  # frames before a step's own that the convolutions read
_NEIGHBOUR_WEIGHT = 0.4


class PhoneState(NamedTuple):
    mean: RunningMean
    context: Tensor  # (B, 2, _CONTEXT, bands)
    hidden: list[Tensor]  # for each GRU


class PhoneNet(nn.Module):
    def __init__(self, config: PhoneNetConfig) -> None:
        super().__init__()
        self.config = config
        channels, size = config.channels, config.size
        self.first = nn.Conv2d(2, channels, (3, 5), stride=2)
        self.second = nn.Conv2d(channels, channels, (4, 3), stride=(2, 1))
        self.projection = nn.Linear(channels * ((BANDS - 5) // 2 - 1), size)
        self.norms = nn.ModuleList(nn.LayerNorm(size) for _ in range(config.layers + 1))
        self.grus = nn.ModuleList(
            nn.GRU(size, size, batch_first=True) for _ in range(config.layers)
        )
        self.output = nn.Linear(size, len(ROLES) * len(PHONES))

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(KIND, self.config.model_dump(mode="json"), VOCABULARY, self.state_dict())

    def step(self, power: Tensor, state: PhoneState | None = None) -> tuple[Tensor, PhoneState]:
        """Mel power, (B, 4T, bands), to logits, (B, T, roles, phones), and the next state."""
        with torch.autocast(power.device.type, enabled=False):
            views, mean = normalized(power, state.mean if state else None)
        context = state.context if state else views.new_zeros(len(views), 2, _CONTEXT, BANDS)
        views = torch.cat([context, views], 2).contiguous(memory_format=torch.channels_last)
        hidden = self.second(self.first(views).relu_()).relu_()
        hidden, kept = self.projection(hidden.permute(0, 2, 3, 1).flatten(2)), []
        for layer, (gru, norm) in enumerate(zip(self.grus, self.norms, strict=False)):
            output, last = gru(norm(hidden), state.hidden[layer] if state else None)
            hidden = hidden + output
            kept.append(last)
        logits = self.output(self.norms[-1](hidden)).float().unflatten(-1, (len(ROLES), -1))
        return logits, PhoneState(mean, views[:, :, -_CONTEXT:], kept)

    def forward(
        self, power: Tensor, lengths: Tensor, targets: Tensor, target_lengths: Tensor
    ) -> dict[str, Tensor]:
        """`targets`, (B, 4T, roles), has the phones of every frame. No row is padded."""
        losses = -self.paired(power, targets)[0].mean((0, 1, 3))
        return {"loss": losses[0] + _NEIGHBOUR_WEIGHT * losses[1:].sum(), "current": losses[0]}

    def paired(self, power: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Each frame's log-probability, and whether it is the best: both (B, T', roles, 4)."""
        log_probs = self.step(power)[0].log_softmax(-1)
        steps = log_probs.shape[1]
        log_probs = log_probs[:, self.config.delay_steps :]
        targets = targets.unflatten(1, (steps, -1))[:, : log_probs.shape[1]].mT
        return log_probs.gather(-1, targets), log_probs.argmax(-1, keepdim=True) == targets
