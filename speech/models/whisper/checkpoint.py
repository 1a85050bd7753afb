"""Finding a Hugging Face checkpoint and reading its settings and weights."""

import dataclasses
import hashlib
import json
import logging
import re
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from speech.errors import SpeechError
from speech.files import file_identity
from speech.models.whisper.config import WhisperConfig

_SIZES = ("tiny", "base", "small", "medium")
_REPOSITORIES = {
    **{name: name for size in _SIZES for name in (size, f"{size}.en")},
    "large-v1": "large",
    "large-v2": "large-v2",
    "large-v3": "large-v3",
    "large": "large-v3",
    "large-v3-turbo": "large-v3-turbo",
    "turbo": "large-v3-turbo",
}
_WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_SETTINGS = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "vocab.json",
    "merges.txt",
    "added_tokens.json",
]

# Applied in order to the checkpoint's names.
_RENAMES = {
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

_log = logging.getLogger(__name__)


def find_checkpoint(model: str | Path) -> Path:
    """The folder of a size such as "base", a local folder, or a hub repository, "owner/name"."""
    if isinstance(model, str) and model in _REPOSITORIES:
        return _from_hub(f"openai/whisper-{_REPOSITORIES[model]}")
    folder = Path(model).expanduser()
    if folder.is_dir():
        return folder
    if isinstance(model, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+", model) and not folder.exists():
        return _from_hub(model)
    raise SpeechError(
        f"the model {str(model)!r} is not a folder, a Hugging Face repository (owner/name), "
        f"or one of {', '.join(_REPOSITORIES)}"
    )


def _from_hub(repository: str) -> Path:
    import huggingface_hub

    try:
        for name in (_WEIGHTS, _INDEX):
            cached = huggingface_hub.try_to_load_from_cache(repository, name)
            if isinstance(cached, str) and _is_complete(Path(cached).parent):
                return Path(cached).parent
        _log.warning("downloading %s from Hugging Face; this happens once", repository)
        # Weights come last, so that their presence shows that an earlier download was not cut off.
        for patterns in (_SETTINGS, [_WEIGHTS, _INDEX, "model-*-of-*.safetensors"]):
            folder = huggingface_hub.snapshot_download(repository, allow_patterns=patterns)
    except Exception as error:  # the hub's errors share no base with its HTTP client's
        cause = str(error).strip().partition("\n")[0]
        raise SpeechError(f"cannot download {repository}, and it is not cached: {cause}") from error
    return Path(folder)


def _is_complete(folder: Path) -> bool:
    """Other programs share the cache, and may have fetched only some of the files."""
    tokenizer = (folder / "tokenizer.json").exists() or (folder / "merges.txt").exists()
    needed = [folder / "config.json", *_weight_files(folder)]
    return tokenizer and all(path.exists() for path in needed)


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise SpeechError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise SpeechError(f"{path}: not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise SpeechError(f"{path}: expected a JSON object")
    return content


def read_settings(folder: Path) -> dict[str, Any]:
    """The entries of `config.json`, overlaid with those of `generation_config.json`."""
    settings = read_json(folder / "config.json")
    if settings.get("model_type") != "whisper":
        raise SpeechError(f"{folder}: not a Whisper model in the format of Hugging Face")
    if (path := folder / "generation_config.json").exists():
        settings |= {key: value for key, value in read_json(path).items() if value is not None}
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


def _weight_files(folder: Path) -> list[Path]:
    if (folder / _WEIGHTS).exists() or not (folder / _INDEX).exists():
        return [folder / _WEIGHTS]
    shards = read_json(folder / _INDEX).get("weight_map", {}).values()
    return [folder / name for name in sorted(set(shards))]


def read_weights(folder: Path) -> dict[str, Tensor]:
    """The tensors, under the names of `Whisper`'s parameters."""
    weights = {}
    for path in _weight_files(folder):
        if not path.exists():
            raise SpeechError(f"{path} is missing; only safetensors weights are read")
        try:
            tensors = load_file(path)
        except (OSError, SafetensorError) as error:
            raise SpeechError(f"{path} is damaged: {error}") from error
        for name, tensor in tensors.items():
            for pattern, replacement in _RENAMES.items():
                name = re.sub(pattern, replacement, name)
            weights[name] = tensor
    if "decoder.embeddings" in weights:
        weights.setdefault("decoder.output.weight", weights["decoder.embeddings"])
    return weights


def fingerprint(folder: Path) -> str:
    facts = list(map(file_identity, _weight_files(folder)))
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]
