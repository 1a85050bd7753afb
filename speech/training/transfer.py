"""Starting from another model's weights."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from speech.models.checkpoint import Checkpoint, load_weights
from speech.settings import flattened

_SHAPE = (
    "front_end.",
    "encoder.",
    "decoder.",
    "source.tokens",
    "target.tokens",
    "shared_vocabulary",
    "phones.",
    "channels",
    "layers",
    "size",
)
# The tensors that have a row for each token.
BY_TOKEN = ("ctc.", "embedding.", "decoder.embedding.", "decoder.output.")
_COVERAGE = "decoder.attention.coverage"


def inherited(init: Checkpoint, kind: str, recipe: dict[str, Any]) -> dict[str, Any]:
    """The recipe's settings over the checkpoint's, except for those that shape the weights."""
    stored = flattened(init.config, "model." if init.kind == kind else f"model.{init.kind}.")
    stored.pop("model.longest_clip_s", None)  # it follows from the data, old and new
    shape = {
        key: value for key, value in stored.items() if key.removeprefix("model.").startswith(_SHAPE)
    }
    if not stored.get("model.decoder.coverage"):  # it can be added
        shape.pop("model.decoder.coverage", None)
    if recipe.get("model.ctc_weight") == 1:  # a decoder can be added too, but is never lost
        shape["model.ctc_weight"] = stored["model.ctc_weight"]
    return stored | recipe | shape


def transfer(init: Checkpoint, model: nn.Module, source: str) -> None:
    """Load `init` into `model`. New tokens' rows, and any added part, keep their start."""
    weights = dict(init.weights)
    had_decoder = any(name.startswith("decoder.") for name in weights)
    for name, new in model.state_dict().items():
        if name == _COVERAGE or (name.startswith("decoder.") and not had_decoder):
            weights.setdefault(name, new)
        old = weights.get(name)
        if name.startswith(BY_TOKEN) and old is not None and old.shape[1:] == new.shape[1:]:
            weights[name] = torch.cat([old, new[len(old) :]])
    load_weights(model, weights, source)


def trained_state(model: nn.Module) -> dict[str, Tensor]:
    """The model's state without its frozen weights, which may be gigabytes."""
    frozen = _frozen(model)
    return {name: part for name, part in model.state_dict().items() if name not in frozen}


def load_trained(model: nn.Module, weights: Mapping[str, Tensor], source: object) -> None:
    """As `load_weights`, but the frozen ones need not be there."""
    load_weights(model, _frozen(model) | dict(weights), source)


def _frozen(model: nn.Module) -> dict[str, Tensor]:
    named = model.named_parameters(remove_duplicate=False)
    return {name: part for name, part in named if not part.requires_grad}
