"""Writing Whisper as a folder that `transformers` and other programs read."""

import json
from pathlib import Path

from safetensors.torch import save_file

from speech.errors import SpeechError
from speech.files import atomic_path, write_lines
from speech.models import hub
from speech.models.whisper.adapters import find_whisper
from speech.models.whisper.checkpoint import RENAMES, load_whisper


def export(model: str, output: Path) -> None:
    """With any adapters merged into the weights, which keep their names and types."""
    target = output / "model.safetensors"
    if target.exists() or (output / "config.json").exists() or (output / "settings.toml").exists():
        raise SpeechError(f"{output} already holds a model; choose a new folder")
    folder, adaptation = find_whisper(model)
    whisper = load_whisper(folder)
    if adaptation:
        adaptation.merge_into(whisper.decoder)
    merged = whisper.state_dict()
    weights = {name: merged[hub.renamed(name, RENAMES)] for name in hub.read_weights(folder, {})}
    with atomic_path(target) as partial:
        save_file(weights, partial, {"format": "pt"})
    for name in hub.SETTINGS:
        if (folder / name).exists():
            with atomic_path(output / name) as partial:
                partial.write_bytes((folder / name).read_bytes())
    # Its other settings are the same for every Whisper, and are the readers' defaults.
    features = {
        "feature_extractor_type": "WhisperFeatureExtractor",
        "processor_class": "WhisperProcessor",
        "feature_size": whisper.config.num_mel_bins,
    }
    write_lines(output / "preprocessor_config.json", [json.dumps(features, indent=2)])
