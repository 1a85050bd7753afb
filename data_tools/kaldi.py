"""Kaldi data folders: `wav.scp` and `text`, and perhaps `segments` and `utt2spk`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from data_tools.corpus import Corpus, Request, find
from data_tools.tables import seconds
from speech.data.manifest import Utterance, local_path
from speech.data.screening import Rejects
from speech.errors import SpeechError
from speech.files import numbered_lines

_SPLIT_WORD = re.compile(
    r"(?<![a-z])(?:(?P<train>train(?:ing)?)|(?P<dev>dev(?:el|elopment)?|valid(?:ation)?)"
    r"|(?P<test>test(?:ing)?|eval(?:uation)?))(?:set|data|clean|other|test)?(?![a-z])"
)


def read(request: Request) -> Corpus:
    """A folder's name gives its split. Any other name is for training."""
    folders = [path.parent for path in find(request.folders(), "wav.scp")]
    if not folders:
        raise SpeechError("the sources have no wav.scp")
    corpus: Corpus = {}
    for folder in folders:
        # The last word counts, since Kaldi calls a part held out of train "train_dev".
        named = [word.lastgroup for word in _SPLIT_WORD.finditer(folder.resolve().name.lower())]
        split = str(named[-1]) if named else "train"
        corpus.setdefault(split, []).extend(_read(folder, request.rejects))
    return corpus


def _entries(path: Path) -> Iterator[tuple[str, str, str]]:
    for place, line in numbered_lines(path):
        key, *rest = line.split(maxsplit=1)
        yield place, key, "".join(rest)


def _mapping(path: Path) -> dict[str, tuple[str, str]]:
    """Each key's value and place."""
    found: dict[str, tuple[str, str]] = {}
    for place, key, value in _entries(path) if path.exists() else ():
        if found.setdefault(key, (value, place))[0] != value:
            raise SpeechError(f"{place}: {key} is already listed, with another value")
    return found


def _read(folder: Path, rejects: Rejects) -> Iterator[Utterance]:
    files, segments, speakers = (_mapping(folder / n) for n in ("wav.scp", "segments", "utt2spk"))
    untold = dict.fromkeys(segments or files)
    for _, name, text in _entries(folder / "text"):
        untold.pop(name, None)
        recording, offset_s, duration_s = name, None, 0.0
        if name in segments:
            recording, offset_s, duration_s = _span(*segments[name])
        if recording not in files:
            rejects.add("with missing audio", f"{name} (it is not in wav.scp)")
        elif (written := files[recording][0]).endswith("|"):
            rejects.add("whose wav.scp entry is a command, which is never run", name)
        else:
            speaker = speakers[name][0] if name in speakers else None
            path = _locate(written, folder, files[recording][1])
            yield Utterance(name, path, duration_s, text, offset_s, speaker)
    for name in untold:
        rejects.add("with no text", name)


def _span(entry: str, place: str) -> tuple[str, float, float]:
    fields = entry.split()
    if len(fields) != 3:
        raise SpeechError(f"{place}: expected an id, a recording, a start and an end")
    start_s = seconds(fields[1], place)
    if re.fullmatch(r"-1(\.0*)?", fields[2]):  # to the end of the recording
        return fields[0], start_s, 0
    if (end_s := seconds(fields[2], place)) <= start_s:
        raise SpeechError(f"{place}: the end is not after the start")
    return fields[0], start_s, end_s - start_s


def _locate(written: str, folder: Path, place: str) -> Path:
    """Paths are relative to where Kaldi's scripts were run, which is usually above the folder."""
    bases = [folder, *folder.resolve().parents[:3], Path.cwd()]
    candidates = [local_path(written, base, place) for base in bases]
    return next((path for path in candidates if os.path.isfile(path)), candidates[0])
