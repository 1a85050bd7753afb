"""Turning paths into recordings, each with an output name that no other has."""

import glob
import os
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from speech.audio.container import STANDARD_INPUT
from speech.audio.folders import audio_in


@dataclass(frozen=True)
class Input:
    source: str
    stem: Path  # of its outputs, relative to the output folder


def gather(arguments: Sequence[str]) -> tuple[list[Input], list[str]]:
    """The recordings that `arguments` name, once each, and a message for each unusable folder."""
    found: dict[str, tuple[str, Path]] = {}
    problems: list[str] = []
    for argument in _expanded(arguments):
        if argument == STANDARD_INPUT:
            found[argument] = argument, Path("stdin")
        elif argument and os.path.isdir(argument):
            paths = list(audio_in(argument, problems))
            if not paths:
                problems.append(f"{argument}: there is no audio in this folder")
            for path in paths:
                found.setdefault(os.path.abspath(path), (str(path), path.relative_to(argument)))
        else:
            found.setdefault(os.path.abspath(argument), (argument, Path(Path(argument).name)))
    sources = [source for source, _ in found.values()]
    stems = _distinct_stems([name for _, name in found.values()], list(map(Path, found)))
    return list(map(Input, sources, stems)), problems


def _expanded(arguments: Sequence[str]) -> Iterator[str]:
    """Windows' shells leave * and ? to the program. There, brackets are part of a name."""
    for argument in arguments:
        is_pattern = ("*" in argument or "?" in argument) and not os.path.lexists(argument)
        matches = glob.glob(argument.replace("[", "[[]"), recursive=True) if is_pattern else []
        yield from sorted(matches) or [argument]


def _distinct_stems(names: list[Path], paths: list[Path]) -> list[Path]:
    """Each name without its suffix. Those that clash keep it, and then take on their folders."""
    choices = [
        [
            name.parent / name.stem,
            name,
            *(Path(*path.parts[-n:]) for n in range(2, len(path.parts))),
        ]
        for name, path in zip(names, paths, strict=True)
    ]
    while True:
        uses = Counter(_folded(options[0]) for options in choices)
        clashing = [o for o in choices if uses[_folded(o[0])] > 1 and len(o) > 1]
        if not clashing:
            break
        for options in clashing:
            del options[0]
    # What is left differs only in case, and is numbered.
    stems: dict[str, Path] = {}
    for stem, *_ in choices:
        chosen, number = stem, 1
        while _folded(chosen) in stems:
            number += 1
            chosen = stem.parent / f"{stem.name}-{number}"
        stems[_folded(chosen)] = chosen
    return list(stems.values())


def _folded(path: Path) -> str:
    """Names that macOS or Windows would take for one file fold to the same string."""
    return unicodedata.normalize("NFC", str(path)).casefold()
