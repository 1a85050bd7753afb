"""Manifests of text: JSON Lines with a `source` and a `target`."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from speech.errors import SpeechError
from speech.text.json_lines import read_rows, string_in, write_rows


@dataclass(frozen=True, slots=True)
class Pair:
    id: str
    source: str
    targets: tuple[str, ...]  # each is a right answer


def targets_in(row: dict[str, object], key: str, place: str) -> tuple[str, ...]:
    """A string, or a list of them."""
    value = row.get(key)
    if not isinstance(value, list):
        return (string_in(row, key, place),)
    if not value or not all(isinstance(item, str) for item in value):
        raise SpeechError(f"{place}: {key!r} must be a string or a list of strings")
    return tuple(value)


def read_pairs(path: Path) -> list[Pair]:
    return [
        Pair(
            str(row.get("id", place.rpartition(", ")[2])),
            string_in(row, "source", place),
            targets_in(row, "target", place),
        )
        for place, row in read_rows(path)
    ]


def write_pairs(path: Path, pairs: Iterable[Pair]) -> None:
    rows = (
        {"id": p.id, "source": p.source, "target": p.targets if p.targets[1:] else p.targets[0]}
        for p in pairs
    )
    write_rows(path, rows)
