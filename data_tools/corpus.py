"""What a corpus's reader is asked, and what it gives back."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from data_tools.download import Archive, fetch, unpack
from speech.data.manifest import Utterance
from speech.data.pairs import Pair
from speech.data.screening import Rejects
from speech.errors import SpeechError
from speech.files import file_identity, write_lines
from speech.provenance import Output, request_mark

SPLITS = ("train", "dev", "test")
_SPLIT_NAMES = {split: split for split in SPLITS} | dict.fromkeys(
    ("val", "valid", "validation"), "dev"
)
# By split. A duration of zero is measured later, and a missing dev set is taken from train.
Corpus = dict[str, list[Utterance]]
Pairs = dict[str, list[Pair]]


@dataclass(frozen=True)
class Request:
    output_dir: Path
    sources: Sequence[Path] = ()
    parts: Sequence[str] = ()
    without: Sequence[str] = ()  # phrases
    no_speech: str = ""  # a folder
    label_with: str = ""  # a model
    language: str | None = None
    corpus: str = ""
    overwrite: bool = False
    rejects: Rejects = field(default_factory=Rejects)

    def output(self, name: str) -> Output:
        sources = [source.resolve() for source in self.sources]
        facts = self.corpus, sources, self.parts, self.without, self.no_speech, self.label_with
        return Output(self.output_dir / name, [request_mark(*facts)], self.overwrite)

    def write_left_out(self) -> None:
        with self.output("left-out.txt").replacing() as partial:
            write_lines(partial, self.rejects.lines())

    def folders(self, archives: Sequence[Archive] = ()) -> list[Path]:
        """The user's sources, unpacked if need be, or else the publisher's `archives`."""
        downloads = self.output_dir / "downloads"
        if not self.sources and not archives:
            raise SpeechError("this corpus cannot be downloaded; name your copy with --source")
        if not self.sources:
            return list(dict.fromkeys(fetch(archive, downloads) for archive in archives))
        found = []
        for source in self.sources:
            key = hashlib.sha256(repr(file_identity(source)).encode()).hexdigest()[:12]
            if source.is_file() and source.name.endswith((".tar", ".tar.gz", ".tgz")):
                target = downloads / f"{source.name.partition('.t')[0]}-{key}"
                if not target.is_dir():
                    unpack(source, target)
                source = target
            found.append(source)
        return found


def keep_safe(request: Request, path: Path) -> Path:
    """`path`, which is about to be read, unless a manifest would then replace it."""
    if path.resolve() in {(request.output_dir / f"{split}.jsonl").resolve() for split in SPLITS}:
        raise SpeechError(f"a manifest would replace {path}; choose another --output-dir")
    return path


def innermost(folder: Path) -> Path:
    """Past the wrappers, as archives have them: folders that hold just one other folder."""
    while folder.is_dir() and not split_named(folder.resolve().name):
        entries = [path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX"))]
        if len(entries) != 1 or not entries[0].is_dir():
            break
        folder = entries[0]
    return folder


def split_named(*names: str) -> str | None:
    """The split that the first of `names` to mean one means."""
    return next((_SPLIT_NAMES[n.lower()] for n in names if n.lower() in _SPLIT_NAMES), None)


def source_split(source: Path, request: Request) -> str:
    """A source's folder names its split only among others: alone, "test" is any scratch folder."""
    folder = source.resolve() if source.is_dir() else source.resolve().parent
    return (split_named(folder.name) if len(request.sources) > 1 else None) or "train"


def split_of(cell: str, place: str, default: str) -> str:
    split = split_named(cell) if cell else default
    if split is None:
        raise SpeechError(f"{place}: the split must be train, dev or test, not {cell!r}")
    return split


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
