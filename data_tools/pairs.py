"""A user's own pairs of texts, in tables or in JSON Lines."""

from collections.abc import Iterator
from pathlib import Path

from data_tools.corpus import (
    Pairs,
    Request,
    innermost,
    keep_safe,
    source_split,
    split_named,
    split_of,
)
from data_tools.tables import read_table
from speech.data.pairs import Pair, targets_in
from speech.errors import SpeechError
from speech.text.json_lines import read_rows, string_in

_COLUMNS = {"source": ["source", "src", "input"], "target": ["target", "tgt", "output"]}
_SUFFIXES = (".tsv", ".csv", ".jsonl")


def read(request: Request) -> Pairs:
    """A file that is named for a split is that split."""
    corpus: Pairs = {}
    for source in map(innermost, request.folders()):
        inside = source.glob("[!.~]*") if source.is_dir() else ()
        paths = (
            [source]
            if source.is_file()
            else sorted(p for p in inside if p.suffix.lower() in _SUFFIXES)
        )
        if not paths:
            raise SpeechError(f"{source} has no {', '.join(_SUFFIXES)} file")
        for path in paths:
            usual = split_named(path.stem) or source_split(source, request)
            for split, pair in _rows(keep_safe(request, path), usual):
                corpus.setdefault(split, []).append(pair)
    return corpus


def _rows(path: Path, usual: str) -> Iterator[tuple[str, Pair]]:
    if path.suffix.lower() not in (".jsonl", ".json"):
        for place, cells in read_table(path, _COLUMNS, {"split": ["split"]}, bare=True):
            pair = Pair(_name(path, place), cells["source"], (cells["target"],))
            yield split_of(cells.get("split", ""), place, usual), pair
        return
    for place, row in read_rows(path):
        source, target = (next((n for n in ns if n in row), key) for key, ns in _COLUMNS.items())
        pair = Pair(
            _name(path, place), string_in(row, source, place), targets_in(row, target, place)
        )
        yield split_of(str(row.get("split") or ""), place, usual), pair


def _name(path: Path, place: str) -> str:
    return f"{path.name}:{place.rpartition(' ')[2]}"
