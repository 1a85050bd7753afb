"""What a corpus's reader is asked, and what it gives back."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from data_tools.download import Archive, fetch, unpack
from speech.errors import SpeechError
from speech.files import file_identity
from speech.training.manifest import Utterance
from speech.training.screening import Rejects

SPLITS = ("train", "dev", "test")
# By split. A duration of zero is measured later, and a missing dev set is taken from train.
Corpus = dict[str, list[Utterance]]


@dataclass(frozen=True)
class Request:
    output_dir: Path
    sources: Sequence[Path] = ()
    parts: Sequence[str] = ()
    rejects: Rejects = field(default_factory=Rejects)

    def folders(self, archives: Sequence[Archive] = ()) -> list[Path]:
        """The user's sources, unpacked if need be, or else the publisher's `archives`."""
        downloads = self.output_dir / "downloads"
        if not self.sources and not archives:
            raise SpeechError("this corpus cannot be downloaded; name your copy with --source")
        if not self.sources:
            return [fetch(archive, downloads) for archive in archives]
        found = []
        for source in self.sources:
            size = file_identity(source)[1]
            if source.is_file() and source.name.endswith((".tar", ".tar.gz", ".tgz")):
                target = downloads / f"{source.name.partition('.t')[0]}-{size}"
                if not target.is_dir():
                    unpack(source, target)
                source = target
            found.append(source)
        return found


def find(folders: Sequence[Path], pattern: str, depth: int = 4) -> list[Path]:
    """The shallowest matches in each folder, since people point at any level above the data."""
    return [path for folder in folders for path in _shallowest(folder, pattern, depth)]


def _shallowest(folder: Path, pattern: str, depth: int) -> Iterator[Path]:
    for level in range(depth + 1):
        matches = folder.glob("*/" * level + pattern)
        if found := sorted(path for path in matches if not path.name.startswith(".")):
            return iter(found)
    return iter(())


def find_one(folders: Sequence[Path], pattern: str) -> Path:
    found = find(folders, pattern)
    if len(found) != 1:
        listed = (
            f"there are several: {', '.join(map(str, found[:3]))}" if found else "there is none"
        )
        raise SpeechError(
            f"expected one {pattern} in {os.pathsep.join(map(str, folders))}, but {listed}"
        )
    return found[0]
