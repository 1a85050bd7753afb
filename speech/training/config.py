"""The trainer's settings, and reading a recipe with its overrides."""

import importlib.resources
import tomllib
from collections.abc import Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Literal

from speech.errors import SpeechError
from speech.files import read_text
from speech.settings import Count, Natural, NonNegative, Positive, Settings, Share, flattened


class TrainingConfig(Settings):
    seed: Natural = 0
    epochs: Count = 30
    batch_size: Positive = 60  # seconds of audio or tokens of text, with padding, for each rank
    optimizer: Literal["adamw", "muon"] = "adamw"
    learning_rate: Positive = 1e-3
    warmup_steps: Natural = 200
    decay_share: Share = 0.5  # the last part of the run, over which the rate falls to zero
    weight_decay: NonNegative = 0.01
    clip_norm: Positive = 5
    mixed_precision: bool = True  # on CUDA
    cpu_bfloat16: bool = False  # it pays for large batches of short sequences
    average: Count = 5  # epochs whose weights are averaged
    average_of: Literal["best", "last"] = "best"
    save_float16: bool = False  # halves the size of the finished model
    time_budget_min: NonNegative = 0  # zero is no limit
    save_every_s: NonNegative = 120
    workers: Natural = 0  # processes that load batches


def recipes() -> dict[str, Path]:
    """The config of each installed recipe."""
    packages = (entry.module for entry in entry_points(group="speech.recipes"))
    folders = (Path(str(importlib.resources.files(package))) for package in packages)
    return {path.parent.name: path for f in folders for path in sorted(f.glob("*/config.toml"))}


def presets() -> dict[str, Path]:
    """The other configs in the recipes' folders, which give a model another size or front end."""
    paths = (path for config in recipes().values() for path in sorted(config.parent.glob("*.toml")))
    return {path.stem: path for path in paths if path.stem != "config"}


def read_recipe(name: str) -> dict[str, Any]:
    """The values of a recipe, a preset or a TOML file, under dotted keys."""
    known = recipes() | presets()
    path = known.get(name, Path(name))
    if path.is_dir() and (path / "config.toml").is_file():
        path /= "config.toml"
    if not path.is_file():
        raise SpeechError(
            f"{name!r} is not a config file, a recipe ({', '.join(recipes())}) "
            f"or a preset ({', '.join(presets())})"
        )
    try:
        values = flattened(tomllib.loads(read_text(path)))
    except tomllib.TOMLDecodeError as error:
        raise SpeechError(f"{path} is not valid TOML: {error}") from error
    except RecursionError as error:
        raise SpeechError(f"{path} is nested too deeply") from error
    if "extends" not in values:
        return values
    if (parent := str(values.pop("extends"))) not in known:
        raise SpeechError(f"{path}: extends must be one of {', '.join(known)}, not {parent!r}")
    return read_recipe(parent) | values


def read_overrides(arguments: Sequence[str]) -> dict[str, Any]:
    """`key=value` pairs. Values stay text, for the settings to convert, unless they are lists."""
    values: dict[str, Any] = {}
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if not key or not equals:
            raise SpeechError(f"expected key=value, not {argument!r}")
        values[key] = value
        if value.startswith("[") and value.endswith("]"):
            values[key] = [item.strip(" \"'") for item in value[1:-1].split(",") if item.strip()]
    return values


def nested(values: dict[str, Any]) -> dict[str, Any]:
    """Dotted keys as tables."""
    tables: dict[str, Any] = {}
    for key, value in values.items():
        *parents, name = key.split(".")
        table = tables
        for parent in parents:
            table = table.setdefault(parent, {})
            if not isinstance(table, dict):
                break
        if not isinstance(table, dict) or isinstance(table.get(name), dict):
            raise SpeechError(f"{key} is used both as a value and as a table of settings")
        table[name] = value
    return tables
