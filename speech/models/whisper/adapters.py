"""What `whisper-adapt` changes in a decoder: low-rank adapters (Hu et al., 2021), or its blocks."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
import xxhash
from torch import Tensor, nn

from speech.errors import SpeechError
from speech.models.checkpoint import Checkpoint, load_weights, trained_model
from speech.models.whisper.checkpoint import digest, find_checkpoint, load_whisper
from speech.models.whisper.decoder import WhisperDecoder
from speech.runtime.cache import Entry
from speech.settings import Natural, Settings, validated
from speech.text.vocabulary import Vocabulary

KIND = "whisper"


class LowRankLinear(nn.Module):
    """A frozen layer's weight plus `up @ down`, which starts at zero."""

    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias
        self.down = nn.Parameter(torch.randn(rank, layer.in_features) * layer.in_features**-0.5)
        self.up = nn.Parameter(torch.zeros(layer.out_features, rank))

    def forward(self, inputs: Tensor) -> Tensor:
        linear = nn.functional.linear
        return linear(inputs, self.weight, self.bias) + linear(linear(inputs, self.down), self.up)


def adaptable(frozen: WhisperDecoder, rank: int) -> WhisperDecoder:
    """A twin of `frozen` that shares every weight that it does not train.

    With a `rank` of 0 it trains its blocks whole.
    """
    shared = {id(part): part for part in frozen.parameters()}
    twin = copy.deepcopy(frozen, shared)
    if not rank:
        twin.blocks = copy.deepcopy(frozen.blocks).requires_grad_(True)
        return twin
    for name, layer in list(twin.blocks.named_modules()):
        if isinstance(layer, nn.Linear):
            twin.blocks.set_submodule(name, LowRankLinear(layer, rank))
    return twin


class Origin(Settings):
    """The Whisper that was adapted."""

    model: str = ""  # a size, a repository or an absolute path
    digest: str = ""
    rank: Natural = 0


@dataclass(frozen=True)
class Adaptation:
    """The trained tensors alone, under their names in an `adaptable` decoder."""

    origin: Origin
    weights: Mapping[str, Tensor]
    path: Path = Path()  # of its file

    @classmethod
    def load(cls, path: Path) -> "Adaptation":
        stored = Checkpoint.load(path)
        if stored.kind != KIND:
            raise SpeechError(f"{path} is a {stored.kind} model, not Whisper")
        return cls(validated(Origin, stored.config, path), stored.weights, path)

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(KIND, self.origin.model_dump(), Vocabulary(()), self.weights)

    def cache_entry(self) -> Entry:
        """For its decoder's graphs, which replace those of an earlier model at the same path."""
        content = xxhash.xxh3_64(self.origin.digest.encode())
        for _, tensor in sorted(self.weights.items()):
            content.update(tensor.numpy().tobytes())
        place = xxhash.xxh3_64_hexdigest(bytes(self.path.resolve()))
        return Entry(f"{place}-decoder", content.hexdigest())

    def find_origin(self) -> Path:
        folder = find_checkpoint(self.origin.model)
        if digest(load_whisper(folder)) != self.origin.digest:
            raise SpeechError(f"{self.origin.model} has changed since it was adapted")
        return folder

    def merge_into(self, decoder: WhisperDecoder) -> None:
        """Make the stock `decoder` the adapted one, which is then no larger and no slower."""
        weights = decoder.state_dict()
        for name, tensor in self.weights.items():
            layer, _, part = name.rpartition(".")
            if part == "up":
                change = tensor.float() @ self.weights[f"{layer}.down"].float()
                stock = weights[f"{layer}.weight"]
                weights[f"{layer}.weight"] = (stock + change).to(stock.dtype)
            elif part != "down":
                weights[name] = tensor.to(weights[name].dtype)
        load_weights(decoder, weights, f"the adapted {self.origin.model}", assign=True)


def find_whisper(model: str | Path) -> tuple[Path, Adaptation | None]:
    """The pretrained folder behind `model`, and its changes if it is from `whisper-adapt`."""
    if path := trained_model(model):
        adaptation = Adaptation.load(path)
        return adaptation.find_origin(), adaptation
    return find_checkpoint(model), None
