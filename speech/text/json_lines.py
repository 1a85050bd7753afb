"""Files with one JSON object on each line."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from speech.errors import SpeechError
from speech.files import numbered_lines, write_lines


def read_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each object of a JSON Lines file, after its place for a message."""
    for place, line in numbered_lines(path):
        try:
            row = json.loads(line)
        except ValueError as error:
            raise SpeechError(f"{place}: expected one JSON object on each line: {error}") from error
        except RecursionError as error:
            raise SpeechError(f"{place}: the JSON is nested too deeply") from error
        if not isinstance(row, dict):
            raise SpeechError(f"{place}: expected one JSON object on each line")
        yield place, row


def write_rows(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    write_lines(path, (json.dumps(row, ensure_ascii=False) for row in rows))


def string_in(row: Mapping[str, Any], key: str, place: str) -> str:
    if key not in row:
        raise SpeechError(f"{place}: there is no {key!r}, only {', '.join(row) or 'nothing'}")
    if not isinstance(row[key], str):
        raise SpeechError(f"{place}: {key!r} must be a string, not {json.dumps(row[key])}")
    return row[key]
