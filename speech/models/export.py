"""Writing Granite or Whisper as a folder that `transformers` and other programs read."""

import json
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from torch import Tensor

from speech.errors import SpeechError
from speech.files import atomic_path, write_lines
from speech.models import hub
from speech.models.adapters import Adaptation
from speech.models.granite import model as granite
from speech.models.granite.adapters import load_adapted
from speech.models.pretrained import find_pretrained
from speech.models.whisper import checkpoint as whisper

# The tensors that may have changed, by their stored names, and the JSON files to add. A setting
# that those leave out is the same for the whole family, and is the reader's default.
_Parts = tuple[dict[str, Tensor], dict[str, dict[str, Any]]]


def export(model: str, output: Path) -> None:
    """With any adapters merged into the weights, which keep their names and types."""
    target = output / "model.safetensors"
    if target.exists() or (output / "config.json").exists() or (output / "settings.toml").exists():
        raise SpeechError(f"{output} already holds a model; choose a new folder")
    folder, adaptation = find_pretrained(model)
    parts = {"granite": _granite, "whisper": _whisper}.get(hub.family(folder))
    if parts is None:
        raise SpeechError(f"only Granite and Whisper can be exported, and {model} is neither")
    merged, described = parts(folder, adaptation)
    stored = hub.read_weights(folder, {})
    weights = {name: merged.get(name, it).to(it.dtype) for name, it in stored.items()}
    with atomic_path(target) as partial:
        save_file(weights, partial, {"format": "pt"})
    for name in hub.SETTINGS:
        if (folder / name).exists():
            with atomic_path(output / name) as partial:
                partial.write_bytes((folder / name).read_bytes())
    for name, settings in described.items():
        write_lines(output / name, [json.dumps(settings, indent=2)])


def _whisper(folder: Path, adaptation: Adaptation | None) -> _Parts:
    model = whisper.load_whisper(folder)
    if adaptation:
        adaptation.merge_into(model.decoder)
    merged, names = model.state_dict(), hub.read_weights(folder, {})
    features = {
        "feature_extractor_type": "WhisperFeatureExtractor",
        "processor_class": "WhisperProcessor",
        "feature_size": model.config.num_mel_bins,
    }
    weights = {name: merged[hub.renamed(name, whisper.RENAMES)] for name in names}
    return weights, {"preprocessor_config.json": features}


def _granite(folder: Path, adaptation: Adaptation | None) -> _Parts:
    merged = load_adapted(folder, adaptation).state_dict()
    # Our convolutions have their batch normalisation folded in, so only adapted layers are taken.
    trained = adaptation.weights if adaptation else {}
    adapted = {name.rpartition(".")[0] + ".weight" for name in trained}
    names = {name: hub.renamed(name, granite.RENAMES) for name in hub.read_weights(folder, {})}
    features = {
        "feature_extractor_type": "GraniteSpeech5FeatureExtractor",
        "processor_class": "GraniteSpeech5Processor",
        "num_mel_bins": granite.GraniteConfig.read(folder).num_mel_bins,
    }
    tokens = {"tokenizer_class": "ParakeetTokenizer", "pad_token": "<unk>"}  # CTC's blank
    weights = {name: merged[ours] for name, ours in names.items() if ours in adapted}
    return weights, {"preprocessor_config.json": features, "tokenizer_config.json": tokens}
