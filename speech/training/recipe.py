"""From a recipe's name and overrides to a task for the trainer."""

from pathlib import Path
from typing import Any

import torch

from speech.errors import SpeechError
from speech.models.checkpoint import Checkpoint, trained_model
from speech.settings import validated
from speech.training.config import nested, read_recipe
from speech.training.recognizers.birnn import SpeechRecipe, speech_task
from speech.training.recognizers.granite import GraniteRecipe, granite_task
from speech.training.recognizers.whisper import WhisperRecipe, whisper_task
from speech.training.speakers.task import SpeakerRecipe, speaker_task
from speech.training.task import Task
from speech.training.text.seq2seq import TextRecipe, text_task
from speech.training.transfer import inherited
from speech.training.wake.phones import PhoneRecipe, phone_task
from speech.training.wake.trigger import TriggerRecipe, trigger_task
from speech.training.wake.verifier import VerifierRecipe, verifier_task

_Adapting = GraniteRecipe | WhisperRecipe
_Waking = PhoneRecipe | TriggerRecipe | VerifierRecipe
_Recipe = SpeechRecipe | _Adapting | TextRecipe | _Waking | SpeakerRecipe
_KINDS: dict[str, type[_Recipe]] = {
    "birnn": SpeechRecipe,
    "granite": GraniteRecipe,
    "whisper": WhisperRecipe,
    "seq2seq": TextRecipe,
    "phones": PhoneRecipe,
    "trigger": TriggerRecipe,
    "verifier": VerifierRecipe,
    "speakers": SpeakerRecipe,
}


def build_task(name: str, changes: dict[str, Any], data: Path, device: torch.device) -> Task:
    values = read_recipe(name)
    kind = _KINDS.get(str((values | changes).get("kind", "birnn")))
    if kind is None:
        raise SpeechError(f"{name}: kind must be one of {', '.join(_KINDS)}")
    recipe = validated(kind, nested(values | changes), name)
    init = None
    if recipe.init and not isinstance(recipe, _Adapting):
        init = Checkpoint.load(trained_model(recipe.init) or Path(recipe.init).expanduser())
        if init.kind != recipe.kind and (init.kind, recipe.kind) != ("phones", "trigger"):
            raise SpeechError(f"{recipe.init} is a {init.kind} model, and {name} is {recipe.kind}")
        recipe = validated(kind, nested(inherited(init, recipe.kind, values) | changes), name)
    torch.manual_seed(recipe.training.seed)
    if isinstance(recipe, GraniteRecipe):
        return granite_task(recipe, data, device)
    if isinstance(recipe, WhisperRecipe):
        return whisper_task(recipe, data, device)
    if isinstance(recipe, TextRecipe):
        return text_task(recipe, data, init)
    if isinstance(recipe, PhoneRecipe):
        return phone_task(recipe, data, init)
    if isinstance(recipe, TriggerRecipe):
        return trigger_task(recipe, data, init)
    if isinstance(recipe, VerifierRecipe):
        return verifier_task(recipe, data, device, init)
    if isinstance(recipe, SpeakerRecipe):
        return speaker_task(recipe, data, device, init)
    return speech_task(recipe, data, device, init)
