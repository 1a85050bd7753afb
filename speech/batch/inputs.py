"""Turning paths, URLs and lists into recordings, each with an output name that no other has."""

import glob
import itertools
import os
import posixpath
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from speech.audio.container import STANDARD_INPUT
from speech.audio.folders import files_in, is_audio, is_audio_by_name, is_video_by_name
from speech.batch.stores import Url, each, is_url
from speech.errors import SpeechError
from speech.files import read_text


class Input(NamedTuple):
    source: str  # a path, or a `Url`
    stem: str  # of its outputs, relative to the output folder, with slashes


class Problem(NamedTuple):
    argument: str
    message: str


def read_list(path: Path) -> list[str]:
    """An argument a line. Windows' "Copy as path" and spreadsheets put quotes round each."""
    text = os.fsdecode(sys.stdin.buffer.read()) if str(path) == STANDARD_INPUT else read_text(path)
    if "\0" in text:
        raise SpeechError(f"{path} has a NUL in it; it should have a file's name on each line")
    lines = (line.lstrip("\ufeff").strip() for line in text.split("\n"))
    names = [name for line in lines if (name := re.sub(r'^"(.*)"$', r"\1", line))]
    if not names:
        raise SpeechError(f"{path} names no files")
    return names


def audio_among(paths: Sequence[str]) -> list[str]:
    verdicts = each(is_audio, paths, remote=any(isinstance(path, Url) for path in paths))
    return list(itertools.compress(paths, verdicts))


def gather(
    arguments: Iterable[str], probe: Callable[[Sequence[str]], Iterable[str]] = audio_among
) -> tuple[list[Input], list[Problem]]:
    """The recordings that `arguments` name, once each, and the arguments that cannot be used.

    No file is opened here. `probe` picks out the audio among a folder's files of unusual names.
    """
    found: dict[str, tuple[str, str]] = {}
    problems: list[Problem] = []
    for given in arguments:
        messages: list[str] = []
        try:
            for argument in expanded(given):
                for source, name in _recordings(argument, probe, messages):
                    is_path = not (source == STANDARD_INPUT or isinstance(source, Url))
                    found.setdefault(os.path.abspath(source) if is_path else source, (source, name))
        except SpeechError as error:
            messages.append(str(error))
        except OSError as error:
            messages.append(f"{given}: {error.strerror}")
        problems += (Problem(given, message) for message in messages)
    stems = _distinct_stems([_stems(name, place) for place, (_, name) in found.items()])
    return list(map(Input, (source for source, _ in found.values()), stems)), problems


def expanded(argument: str) -> Sequence[str]:
    """Windows' shells leave * and ? to the program. There, brackets are part of a name."""
    is_pattern, pattern = "*" in argument or "?" in argument, argument.replace("[", "[[]")
    if is_url(argument):
        (url := Url(argument)).check()
        return (is_pattern and not url.is_object() and url.matches(pattern)) or [url]
    is_pattern = is_pattern and not os.path.lexists(argument)
    return (is_pattern and sorted(glob.glob(pattern, recursive=True))) or [argument]


def _recordings(
    argument: str, probe: Callable[[Sequence[str]], Iterable[str]], problems: list[str]
) -> list[tuple[str, str]]:
    """Each one's source, and its name from the argument on."""
    if argument == STANDARD_INPUT:
        return [(argument, "stdin")]
    files: Sequence[tuple[str, str]]
    if isinstance(argument, Url):  # a list may name a great many, which are not asked after here
        is_named = is_audio_by_name(argument) or is_video_by_name(argument)
        if is_named or not (files := argument.below()):
            return [(argument, argument.rstrip("/").rpartition("/")[2])]
    elif os.path.isdir(argument):
        files = list(files_in(argument, problems))
    else:
        return [(argument, os.path.basename(argument))]
    heard = set(probe([path for path, _ in files if is_audio_by_name(path) is None]))
    if not (found := [it for it in files if it[0] in heard or is_audio_by_name(it[0])]):
        problems.append(f"{argument}: there is no audio in this folder")
    return found


def _stems(name: str, place: str) -> Iterator[str]:
    """A name without its suffix. If that clashes it keeps it, and then takes on its folders."""
    if isinstance(place, Url):  # a key may hold anything, and must not lead out of the folder
        name, place = ("/".join(_safe_parts(text)) for text in (name, place))
    yield posixpath.splitext(name)[0]
    yield name
    parts = Path(place).parts
    yield from ("/".join(parts[-count:]) for count in range(2, len(parts)))


def _safe_parts(key: str) -> list[str]:
    key = re.sub(r"[\\:]", "_", key) if sys.platform == "win32" else key
    return [part for part in key.split("/") if part not in ("", ".", "..")]


def _distinct_stems(choices: list[Iterator[str]]) -> list[str]:
    stems, moved = [next(options) for options in choices], True
    while moved:
        folded, moved = list(map(_folded, stems)), False
        uses = Counter(folded)
        for index, key in enumerate(folded):
            if uses[key] > 1 and (stem := next(choices[index], None)) is not None:
                stems[index], moved = stem, True
    # What is left differs only in case, and is numbered.
    distinct: dict[str, str] = {}
    for stem in stems:
        chosen, number = stem, 1
        while _folded(chosen) in distinct:
            number += 1
            chosen = f"{stem}-{number}"
        distinct[_folded(chosen)] = chosen
    return list(distinct.values())


def _folded(stem: str) -> str:
    """Names that macOS or Windows would take for one file fold to the same string."""
    return unicodedata.normalize("NFC", stem).casefold()
