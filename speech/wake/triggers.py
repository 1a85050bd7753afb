"""From what the user names to the models that listen for it."""

import os
from collections.abc import Sequence
from pathlib import Path

import torch

from speech.errors import SpeechError
from speech.models.checkpoint import shipped_model, trained_model
from speech.models.trigger.model import Trigger
from speech.models.trigger.phrase import Phrase
from speech.notices import Notice
from speech.runtime.device import choose_device

Name = str | os.PathLike[str]
Triggers = list[tuple[Trigger, list[Phrase]]]


def load_triggers(names: Sequence[Name | Phrase], device: str = "auto") -> Triggers:
    """A name is a phrase or a model's file. Phrases go to the shipped model, or to a named one
    that is for any phrase. "auto" is the CPU: a stream's steps are too small to gain from a GPU.
    """
    place = choose_device("cpu" if device == "auto" else device)
    typed: dict[object, Phrase] = {}
    triggers, general = [], None
    with torch.random.fork_rng(devices=[]):
        for name in dict.fromkeys(names):
            if isinstance(name, Phrase) or not (path := _file(name)):
                phrase = name if isinstance(name, Phrase) else Phrase.parse(str(name))
                typed.setdefault((phrase.text.casefold(), phrase.words), phrase)
            elif (model := Trigger.load(path, place)).config.phrase:
                # A model that does not state its phones was trained on the guessed ones.
                triggers.append((model, [Phrase.parse(model.config.phrase, look_up=False)]))
            else:
                general = model
        if not typed and (general or not triggers):
            raise SpeechError("name a wake phrase to listen for, such as --wake 'hey kitchen'")
        if typed:
            general = general or Trigger.load(shipped_model("wake"), place)
            triggers.append((general, list(typed.values())))
    for warning in filter(None, (phrase.warning for _, phrases in triggers for phrase in phrases)):
        Notice("weak_phrase", f"warning: {warning}").log()
    return triggers


def _file(name: Name) -> Path | None:
    """Words stay a phrase even if a file or a folder has that name."""
    text = os.fspath(name)
    named = text.endswith(".safetensors") or any(sign in text for sign in "/\\")
    if named or not isinstance(name, str) or (Path(text).suffix and os.path.isfile(text)):
        return trained_model(name) or Path(name)
    return None
