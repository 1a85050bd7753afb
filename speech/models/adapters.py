"""Low-rank adapters (Hu et al., 2021), and the file that holds them apart from their model."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self, TypeVar

import torch
import xxhash
from torch import Tensor, nn

from speech.errors import SpeechError
from speech.models.checkpoint import Checkpoint, load_weights, trained_model
from speech.runtime.cache import Entry
from speech.settings import Natural, Settings, validated
from speech.text.vocabulary import Vocabulary

Model = TypeVar("Model", bound=nn.Module)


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


def with_adapters(frozen: Model, rank: int) -> Model:
    """A twin of `frozen` that shares its weights, with an adapter on each layer of its `blocks`."""
    twin = copy.deepcopy(frozen, {id(part): part for part in frozen.parameters()})
    for name, layer in list(twin.named_modules()):
        if rank and name.startswith("blocks.") and isinstance(layer, nn.Linear):
            twin.set_submodule(name, LowRankLinear(layer, rank))
    return twin


class Origin(Settings):
    """The pretrained model that was adapted."""

    model: str = ""  # a short name, a repository or an absolute path
    digest: str = ""
    rank: Natural = 0


@dataclass(frozen=True)
class Adaptation(ABC):
    """The trained tensors alone, under their names in a model `with_adapters`."""

    kind: ClassVar[str]  # of its file, and the name of its family
    origin: Origin
    weights: Mapping[str, Tensor]
    path: Path = Path()  # of its file

    @staticmethod
    @abstractmethod
    def stock_folder(model: str | Path) -> Path: ...

    @staticmethod
    @abstractmethod
    def stock_digest(folder: Path) -> str: ...

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = Checkpoint.load(path)
        if stored.kind != cls.kind:
            raise SpeechError(f"{path} is a {stored.kind} model, not {cls.kind.title()}")
        return cls(validated(Origin, stored.config, path), stored.weights, path)

    @classmethod
    def find(cls, model: str | Path) -> tuple[Path, Self | None]:
        """The pretrained folder behind `model`, and its changes if it has been adapted."""
        if path := trained_model(model):
            adaptation = cls.load(path)
            return adaptation.find_origin(), adaptation
        return cls.stock_folder(model), None

    @classmethod
    def new_origin(cls, model: str, folder: Path, rank: int) -> Origin:
        """Of the stock `model`, which was found in `folder`."""
        named = str(folder.resolve()) if folder == Path(model).expanduser() else model
        return Origin(model=named, digest=cls.stock_digest(folder), rank=rank)

    def find_origin(self) -> Path:
        folder = self.stock_folder(self.origin.model)
        if self.stock_digest(folder) != self.origin.digest:
            raise SpeechError(f"{self.origin.model} has changed since it was adapted")
        return folder

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.kind, self.origin.model_dump(), Vocabulary(()), self.weights)

    def cache_entry(self) -> Entry:
        """For its graphs, which replace those of an earlier model at the same path."""
        content = xxhash.xxh3_64(self.origin.digest.encode())
        for _, tensor in sorted(self.weights.items()):
            content.update(tensor.numpy().tobytes())
        place = xxhash.xxh3_64_hexdigest(bytes(self.path.resolve()))
        return Entry(f"{place}-adapted", content.hexdigest())

    def merge_into(self, model: nn.Module) -> None:
        """Make the stock `model` the adapted one, which is then no larger and no slower."""
        weights = model.state_dict()
        for name, tensor in self.weights.items():
            layer, _, part = name.rpartition(".")
            if part == "up":
                change = tensor.float() @ self.weights[f"{layer}.down"].float()
                stock = weights[f"{layer}.weight"]
                # bfloat16 has so few digits that it would round away the smaller changes.
                dtype = torch.float16 if stock.dtype == torch.bfloat16 else stock.dtype
                weights[f"{layer}.weight"] = (stock + change).to(dtype)
            elif part != "down":
                weights[name] = tensor.to(weights[name].dtype)
        load_weights(model, weights, f"the adapted {self.origin.model}", assign=True)
