"""Starting from another model's weights."""

from typing import Any

from torch import nn

from speech.models.checkpoint import Checkpoint, load_weights
from speech.settings import flattened

_SHAPE = ("model.front_end.", "model.encoder.", "model.decoder.")


def inherited(init: Checkpoint, recipe: dict[str, Any]) -> dict[str, Any]:
    """The recipe's settings over the checkpoint's, except for those that shape the weights."""
    stored = flattened(init.config, "model.")
    stored.pop("model.longest_clip_s", None)  # it follows from the data, old and new
    shape = {key: value for key, value in stored.items() if key.startswith(_SHAPE)}
    return stored | recipe | shape


def transfer(init: Checkpoint, model: nn.Module, vocabulary_size: int, source: str) -> None:
    """Load `init` into `model`. The rows for new tokens keep their random start."""
    fresh, weights = model.state_dict(), dict(init.weights)
    for name, old in init.weights.items():
        new = fresh.get(name)
        if new is None or new.shape[1:] != old.shape[1:]:
            continue
        if (len(old), len(new)) == (len(init.vocabulary), vocabulary_size):
            weights[name] = new.clone()
            weights[name][: len(old)] = old
    load_weights(model, weights, source)
