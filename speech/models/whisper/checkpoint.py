"""Finding a Hugging Face checkpoint and reading its settings and weights."""

import dataclasses
from pathlib import Path
from typing import Any

import torch
from torch import nn

from speech.errors import SpeechError
from speech.models import hub
from speech.models.checkpoint import load_weights, weights_digest
from speech.models.whisper.config import WhisperConfig
from speech.models.whisper.model import Whisper

_SIZES = ("tiny", "base", "small", "medium")
_NAMES = {
    **{name: name for size in _SIZES for name in (size, f"{size}.en")},
    "large-v1": "large",
    "large-v2": "large-v2",
    "large-v3": "large-v3",
    "large": "large-v3",
    "large-v3-turbo": "large-v3-turbo",
    "turbo": "large-v3-turbo",
}
REPOSITORIES = {name: f"openai/whisper-{size}" for name, size in _NAMES.items()}

# Applied in order to the checkpoint's names.
RENAMES = {
    r"^model\.": "",
    r"^proj_out": "decoder.output",
    r"embed_tokens\.weight": "embeddings",
    r"embed_positions\.weight": "positions",
    r"\.layers\.": ".blocks.",
    r"encoder_attn_layer_norm": "cross_norm",
    r"final_layer_norm": "feed_forward.norm",
    r"(self_attn_)?layer_norm": "norm",
    r"encoder_attn": "cross_attention",
    r"self_attn": "attention",
    r"q_proj": "query",
    r"k_proj": "key",
    r"v_proj": "value",
    r"out_proj": "output",
    r"fc1": "feed_forward.expand",
    r"fc2": "feed_forward.contract",
}


def find_checkpoint(model: str | Path) -> Path:
    """The folder of a size such as "base", a local folder, or a hub repository, "owner/name"."""
    return hub.find_folder(model, REPOSITORIES)


def read_settings(folder: Path) -> dict[str, Any]:
    """The entries of `config.json`, overlaid with those of `generation_config.json`."""
    settings = hub.read_json(folder / "config.json")
    if settings.get("model_type") != "whisper":
        raise SpeechError(f"{folder}: not a Whisper model in the format of Hugging Face")
    if (path := folder / "generation_config.json").exists():
        settings |= {key: value for key, value in hub.read_json(path).items() if value is not None}
    return settings


def read_config(folder: Path) -> WhisperConfig:
    settings = read_settings(folder)
    path = folder / "config.json"
    sizes = {field.name: settings.get(field.name) for field in dataclasses.fields(WhisperConfig)}
    for name, size in sizes.items():
        if type(size) is not int or size < 1:
            raise SpeechError(f"{path}: {name} must be a positive whole number, not {size!r}")
    for name, usual in (("activation_function", "gelu"), ("scale_embedding", False)):
        if settings.get(name, usual) != usual:
            raise SpeechError(f"{path}: {name} must be {usual!r}, not {settings[name]!r}")
    config = WhisperConfig(**{name: settings[name] for name in sizes})
    if any(config.d_model % settings[name] for name in sizes if name.endswith("heads")):
        raise SpeechError(f"{path}: d_model must be a multiple of the number of attention heads")
    return config


def alignment_heads(folder: Path) -> list[tuple[int, int]]:
    """The (block, head) of each cross-attention that follows the speech."""
    config, listed = read_config(folder), read_settings(folder).get("alignment_heads", [])
    layers, heads = range(config.decoder_layers), range(config.decoder_attention_heads)
    every = [(layer, head) for layer in layers for head in heads]
    # A distilled model may list its teacher's heads, and a fine-tuned one none.
    return [pair for pair in every if list(pair) in listed] or every[len(every) // 2 :]


def load_whisper(folder: Path) -> Whisper:
    """On the CPU, with its weights mapped from their files in the type that they were saved in."""
    with torch.device("meta"):
        model = Whisper(read_config(folder))
    weights = hub.read_weights(folder, RENAMES)
    if "decoder.embeddings" in weights:
        weights.setdefault("decoder.output.weight", weights["decoder.embeddings"])
    load_weights(model, weights, folder, assign=True)
    if weights["decoder.output.weight"] is weights["decoder.embeddings"]:
        model.decoder.output.weight = model.decoder.embeddings
    return model


def digest(part: nn.Module) -> str:
    return weights_digest(part.state_dict())
