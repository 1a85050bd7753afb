"""Manifests whose rows also say when each phone is spoken."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from speech.data.manifest import Utterance, read_manifest, write_manifest
from speech.errors import SpeechError
from speech.text.json_lines import read_rows
from speech.text.phones import PHONE_IDS, PHONES


@dataclass(frozen=True, slots=True)
class SpokenWord:
    phones: tuple[int, ...]
    edges_s: tuple[float, ...]  # where each phone starts, and then where the last one ends


@dataclass(frozen=True, slots=True)
class Aligned:
    utterance: Utterance
    words: tuple[SpokenWord, ...]


def read_aligned(path: Path) -> list[Aligned]:
    rows = zip(read_manifest(path), read_rows(path), strict=True)
    return [Aligned(utterance, _words(row, place)) for utterance, (place, row) in rows]


def _words(row: dict[str, Any], place: str) -> tuple[SpokenWord, ...]:
    if row.get("alignment") is None:
        raise SpeechError(f"{place} has no 'alignment'; `speech prepare phones` adds it")
    try:
        words = tuple(
            SpokenWord(
                tuple(PHONE_IDS[phone] for phone in word["phones"].split()),
                tuple(map(float, word["edges"])),
            )
            for word in row["alignment"]
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise SpeechError(f"{place}: 'alignment' needs ARPAbet 'phones' and 'edges'") from error
    edges = [0, *(edge for word in words for edge in word.edges_s), 1e6]
    ordered = all(a <= b for a, b in itertools.pairwise(edges))
    if not ordered or any(not 0 < len(w.phones) == len(w.edges_s) - 1 for w in words):
        raise SpeechError(f"{place}: each word needs rising 'edges', one more than its phones")
    return words


def write_aligned(path: Path, rows: Sequence[Aligned]) -> None:
    def described(word: SpokenWord) -> dict[str, Any]:
        return {"phones": " ".join(PHONES[p] for p in word.phones), "edges": word.edges_s}

    extras = [{"alignment": list(map(described, row.words))} for row in rows]
    write_manifest(path, [row.utterance for row in rows], extras)
