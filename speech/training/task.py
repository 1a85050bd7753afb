"""What the trainer is handed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from speech.data.manifest import Utterance
from speech.data.screening import Rejects
from speech.models.checkpoint import Checkpoint
from speech.nn.batches import padded
from speech.tensors import upload
from speech.training.config import TrainingConfig


class Batch(NamedTuple):
    """A model's arguments. Padding is zero. Lengths stay on the host, which needs some of them."""

    inputs: Tensor  # (B, T, ...)
    input_lengths: Tensor
    targets: Tensor  # (B, L)
    target_lengths: Tensor

    @classmethod
    def of(cls, inputs: Sequence[Tensor], targets: Sequence[Sequence[int]]) -> "Batch":
        tokens = [torch.tensor(target, dtype=torch.long) for target in targets]
        return cls(*padded(inputs), *padded(tokens))

    def to(self, device: torch.device) -> "Batch":
        return self._replace(
            inputs=upload(self.inputs, device), targets=upload(self.targets, device)
        )


class TriggerBatch(NamedTuple):
    """A wake trigger's arguments: B scenes, each with K phrases to listen for."""

    power: Tensor  # (B, 4T, bands)
    phones: Tensor  # (B, K, L)
    breaks: Tensor  # (B, K, L)
    ends: Tensor  # (B, T, K)

    def to(self, device: torch.device) -> "TriggerBatch":
        return TriggerBatch(*(upload(part, device) for part in self))


class VerifierBatch(NamedTuple):
    """A wake verifier's arguments: B clips of one length, each with K phrases to judge."""

    features: Tensor  # (B, T, D)
    tokens: Tensor  # (B, N)
    token_lengths: Tensor
    phones: Tensor  # (B, K, L)
    said: Tensor  # (B, K)

    def to(self, device: torch.device) -> "VerifierBatch":
        moved = VerifierBatch(*(upload(part, device) for part in self))
        return moved._replace(token_lengths=self.token_lengths)


AnyBatch = Batch | TriggerBatch | VerifierBatch


class Examples(Protocol):
    names: Sequence[str]
    sizes: Sequence[float]  # in the unit of `batch_size`
    digest: str  # differs whenever the examples do

    def batch(self, indices: Sequence[int], epoch: int) -> AnyBatch | None:
        """None if none can be read. Chance must come from torch's global generator."""


@dataclass(frozen=True)
class Comparison:
    """The models that a new recogniser must beat, and what they are all to hear."""

    baselines: Sequence[str]
    utterances: Sequence[Utterance]
    language: str | None
    hotwords: Sequence[str] = ()  # with which the first baseline is tried as well


@dataclass(frozen=True)
class Task:
    model: nn.Module  # takes a `Batch`'s parts, and returns named losses, "loss" among them
    describe: Callable[[], Checkpoint]  # the model as it stands
    train: Examples
    dev: Examples
    training: TrainingConfig
    config: dict[str, Any]  # all of the recipe's settings, under dotted keys
    rejects: dict[str, Rejects]  # for each split
    comparison: Comparison | None = None  # for a recogniser


@dataclass(frozen=True)
class DevMetric:
    """A rate of errors, in percent."""

    name: str
    count: Callable[[Any, Any], tuple[int, int]]  # a model's errors on a batch, and out of how many
