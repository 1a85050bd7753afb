"""Turning paths into recordings, each with an output name that no other has."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from speech.audio.container import STANDARD_INPUT, has_audio

# In a folder, these are taken even if they do not open, so that a broken one is reported.
_MEDIA_SUFFIX = re.compile(
    r"\.(wav|flac|mp3|og[ga]|opus|m4[ab]|aac|webm|wma|aiff?|amr|caf|mk[av]|mp4|mov|avi)", re.I
)


@dataclass(frozen=True)
class Input:
    source: str
    stem: Path  # of its outputs, relative to the output folder


def gather(arguments: Sequence[str]) -> tuple[list[Input], list[str]]:
    """The recordings that `arguments` name, once each, and a message for each unusable folder."""
    found: dict[str, tuple[str, Path]] = {}
    problems: list[str] = []
    for argument in arguments:
        if argument == STANDARD_INPUT:
            found[argument] = argument, Path("stdin")
        elif argument and os.path.isdir(argument):
            paths = list(_audio_in(argument, problems))
            if not paths:
                problems.append(f"{argument}: there is no audio in this folder")
            for path in paths:
                found.setdefault(os.path.abspath(path), (str(path), path.relative_to(argument)))
        else:
            found.setdefault(os.path.abspath(argument), (argument, Path(Path(argument).name)))
    sources = [source for source, _ in found.values()]
    stems = _distinct_stems([name for _, name in found.values()], list(map(Path, found)))
    return list(map(Input, sources, stems)), problems


def _audio_in(folder: str, problems: list[str]) -> Iterator[Path]:
    def report(error: OSError) -> None:
        problems.append(f"{error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=report):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if path.exists() and not path.is_file():  # opening a pipe would wait for ever
                continue
            verdict = has_audio(path)
            if verdict or (verdict is None and _MEDIA_SUFFIX.fullmatch(path.suffix)):
                yield path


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
