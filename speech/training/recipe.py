"""From a recipe's name and overrides to a task for the trainer."""

from collections.abc import Sequence
from pathlib import Path

import torch

from speech.errors import SpeechError
from speech.models.checkpoint import Checkpoint
from speech.settings import validated
from speech.training.config import nested, read_overrides, read_recipe
from speech.training.speech_task import SpeechRecipe, speech_task
from speech.training.task import Task
from speech.training.text_task import TextRecipe, text_task
from speech.training.transfer import inherited


def build_task(name: str, overrides: Sequence[str], data: Path, device: torch.device) -> Task:
    values, changes = read_recipe(name), read_overrides(overrides)
    kind: type[SpeechRecipe | TextRecipe]
    kind = TextRecipe if (values | changes).get("kind") == "seq2seq" else SpeechRecipe
    recipe = validated(kind, nested(values | changes), name)
    init = None
    if recipe.init:
        init = Checkpoint.load(Path(recipe.init).expanduser())
        if init.kind != recipe.kind:
            raise SpeechError(f"{recipe.init} is a {init.kind} model, and {name} is {recipe.kind}")
        recipe = validated(kind, nested(inherited(init, values) | changes), name)
    torch.manual_seed(recipe.training.seed)
    if isinstance(recipe, TextRecipe):
        return text_task(recipe, data, init)
    return speech_task(recipe, data, device, init)
