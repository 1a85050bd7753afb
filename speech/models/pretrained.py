"""Finding a pretrained model of any family, and what has been trained on top of it."""

import os
from pathlib import Path

from speech.errors import SpeechError
from speech.models import hub
from speech.models.adapters import Adaptation
from speech.models.checkpoint import model_kind, trained_model
from speech.models.granite import model as granite
from speech.models.granite.adapters import GraniteAdaptation
from speech.models.parakeet import checkpoint as parakeet
from speech.models.whisper import checkpoint as whisper
from speech.models.whisper.adapters import WhisperAdaptation

REPOSITORIES = granite.REPOSITORIES | parakeet.REPOSITORIES | whisper.REPOSITORIES
ADAPTATIONS: dict[str, type[Adaptation]] = {
    GraniteAdaptation.kind: GraniteAdaptation,
    WhisperAdaptation.kind: WhisperAdaptation,
}


def find_pretrained(model: str | os.PathLike[str]) -> tuple[Path, Adaptation | None]:
    """The pretrained folder behind `model`, and its changes if it has been adapted."""
    name = model if isinstance(model, str) else Path(model)
    if not (path := trained_model(name)):
        return hub.find_folder(name, REPOSITORIES), None
    if (kind := model_kind(path)) not in ADAPTATIONS:
        raise SpeechError(f"{path} is a {kind} model, not Granite or Whisper")
    return ADAPTATIONS[kind].find(path)
