"""What `granite-adapt` changes: low-rank adapters in the top blocks, or in all of them."""

from pathlib import Path

from speech.errors import SpeechError
from speech.models import hub
from speech.models.adapters import Adaptation
from speech.models.checkpoint import weights_digest
from speech.models.granite.model import REPOSITORIES, Granite, load_granite


class GraniteAdaptation(Adaptation):
    kind = "granite"

    @staticmethod
    def stock_folder(model: str | Path) -> Path:
        folder = hub.find_folder(model, REPOSITORIES)
        if hub.family(folder) != "granite":
            raise SpeechError(f"{model} is a {hub.family(folder)} model, not Granite")
        return folder

    @staticmethod
    def stock_digest(folder: Path) -> str:
        # As stored, since folding the batch normalisation may round otherwise on another machine.
        return weights_digest(hub.read_weights(folder, {}))


def load_adapted(folder: Path, adaptation: Adaptation | None) -> Granite:
    model = load_granite(folder)
    if adaptation:
        adaptation.merge_into(model)
    return model
