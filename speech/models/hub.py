"""Checkpoints in Hugging Face's format: finding them, and reading their JSON and weights."""

import fnmatch
import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from speech.errors import SpeechError
from speech.files import file_identity
from speech.models import downloads
from speech.runtime.cache import Entry, file_entry

_WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"
SETTINGS = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "vocab.json",
    "merges.txt",
    "added_tokens.json",
]


def find_folder(model: str | Path, repositories: Mapping[str, str]) -> Path:
    """The folder of a short name in `repositories`, a local folder, or a hub's "owner/name".

    A name may end in "@revision".
    """
    name, at, revision = str(model).partition("@")
    folder = Path(os.path.expanduser(model))
    if isinstance(model, str) and name in repositories:
        reference = repositories[name] + at + revision
    elif os.path.isdir(folder):
        return folder
    else:
        reference = model if isinstance(model, str) and not os.path.exists(folder) else ""
    if not downloads.REFERENCE.fullmatch(reference):
        raise SpeechError(
            f"the model {str(model)!r} is not a folder, a Hugging Face repository (owner/name), "
            f"or one of {', '.join(repositories)}"
        )
    return downloads.snapshot(reference, _needed, _is_complete)


def _needed(names: Sequence[str]) -> list[str]:
    """Weights come last, so that their presence shows that a download was not cut off."""
    weights = [_WEIGHTS] if _WEIGHTS in names else [_INDEX, "model-*-of-*.safetensors"]
    return [name for pattern in SETTINGS + weights for name in fnmatch.filter(names, pattern)]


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
    except (ValueError, RecursionError) as error:
        raise SpeechError(f"{path}: not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise SpeechError(f"{path}: expected a JSON object")
    return content


def family(folder: Path) -> str:
    """Such as "granite", "parakeet" or "whisper"."""
    return str(read_json(folder / "config.json").get("model_type")).partition("_")[0]


def _weight_files(folder: Path) -> list[Path]:
    if (folder / _WEIGHTS).exists() or not (folder / _INDEX).exists():
        return [folder / _WEIGHTS]
    shards = read_json(folder / _INDEX).get("weight_map", {}).values()
    return [folder / name for name in sorted(set(shards))]


def read_weights(folder: Path, renames: Mapping[str, str]) -> dict[str, Tensor]:
    """The tensors, mapped from their files, so that those never used take no memory.

    `renames` has regular expressions and their replacements, which are applied in order.
    """
    weights: dict[str, Tensor] = {}
    for path in _weight_files(folder):
        if not path.exists():
            raise SpeechError(f"{path} is missing; only safetensors weights are read")
        try:
            tensors = load_file(path)
        except (OSError, SafetensorError) as error:
            raise SpeechError(f"{path} is damaged: {error}") from error
        weights |= {renamed(name, renames): tensor for name, tensor in tensors.items()}
    return weights


def renamed(name: str, renames: Mapping[str, str]) -> str:
    for pattern, replacement in renames.items():
        name = re.sub(pattern, replacement, name)
    return name


def fingerprint(folder: Path) -> str:
    """Changes whenever the weights or their config do."""
    paths = folder / "config.json", *_weight_files(folder)
    facts = [file_identity(path) for path in paths if path.exists()]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


def cache_entry(folder: Path, *parts: str) -> Entry:
    """Where something that is derived from the checkpoint in `folder` is kept."""
    return Entry(file_entry(folder, *parts).name, fingerprint(folder))
