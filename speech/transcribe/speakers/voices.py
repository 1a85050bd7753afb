"""The people whom a user knows by name, each with samples of their voice."""

import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from speech.errors import SpeechError

Sample = str | os.PathLike[str] | bytes
Voices = str | os.PathLike[str] | Mapping[str, Sample | Sequence[Sample]]


@dataclass(frozen=True, eq=False)
class Voice:
    name: str
    samples: tuple[Path | bytes, ...] = field(repr=False)


def known_voices(voices: Voices) -> tuple[Voice, ...]:
    """From a folder, or from each name's files. No audio is decoded."""
    if not isinstance(voices, str | os.PathLike | Mapping):
        raise SpeechError("voices must be a folder, or a mapping from names to samples")
    samples: dict[str, list[Path | bytes]] = {}
    for given, sample in _in_mapping(voices) if isinstance(voices, Mapping) else _in_folder(voices):
        name = " ".join(unicodedata.normalize("NFC", given).split())  # macOS decomposes accents
        if re.search(r"^(Speaker \d+)?$|[\0-\x1f\ud800-\udfff]", name):
            raise SpeechError(f"a voice needs a person's name, and {given!r} is not one")
        samples.setdefault(name, []).append(sample)
    return tuple(Voice(name, tuple(own)) for name, own in samples.items())


def _in_mapping(voices: Mapping[str, object]) -> Iterator[tuple[str, Path | bytes]]:
    for name, given in voices.items():
        for sample in given if isinstance(given, list | tuple) and given else [given]:
            if not isinstance(name, str) or not isinstance(sample, str | os.PathLike | bytes):
                raise SpeechError(f"the voice {name!r} must be a name with an audio file or bytes")
            yield name, sample if isinstance(sample, bytes) else Path(sample).expanduser()


def _in_folder(folder: str | os.PathLike[str]) -> Iterator[tuple[str, Path]]:
    """A file is named after its person, or lies in a folder that is."""
    from speech.audio.folders import audio_in

    root, problems = Path(folder).expanduser(), list[str]()
    if not (folder and root.is_dir()):
        raise SpeechError(f"voices must be a folder of samples, and {os.fspath(folder)!r} is not")
    paths = list(audio_in(root, problems))
    if problems or not paths:
        raise SpeechError(problems[0] if problems else f"{root} holds no audio to know voices by")
    for path in paths:
        first, *below = path.relative_to(root).parts
        yield first if below else path.stem, path
