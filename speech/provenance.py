"""Knowing where an output came from, so that nobody's work is replaced.

A file may be replaced only if it was made here from the same inputs, and has not changed since.
Each output has a record of that in `.speech` beside it, which names no path, so folders may move.
"""

import contextlib
import hashlib
import json
import os
import secrets
from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Generic, NamedTuple, TypeVar

import xxhash
from filelock import FileLock

from speech.errors import SpeechError
from speech.files import atomic_path, write_lines

RECORDS = ".speech"
_SAMPLES, _SAMPLE_BYTES = 8, 1 << 12  # both ends alone may be silence, in tapes of one length

Note = Mapping[str, Any]  # whatever a writer wants to find again, in values that JSON holds
Place = TypeVar("Place", bound=str | Path)
Kind = TypeVar("Kind", bound="RecordedOutput[Any]")


def file_mark(path: str | os.PathLike[str]) -> str:
    """Tells a recording from others, whatever its name, without reading all of it.

    What cannot be read twice, such as a pipe, is like nothing else.
    """
    with contextlib.suppress(OSError):
        if path != "-" and os.path.isfile(path):
            with open(path, "rb", buffering=0) as file:
                return content_mark(file)
    return secrets.token_hex(16)


def content_mark(file: IO[bytes]) -> str:
    size, total = file.seek(0, os.SEEK_END), xxhash.xxh3_128()
    for number in range(_SAMPLES):
        file.seek(max(0, size - _SAMPLE_BYTES) * number // (_SAMPLES - 1))
        total.update(file.read(_SAMPLE_BYTES))
    return f"{size}-{total.hexdigest()}"


def request_mark(*facts: object) -> str:
    """For inputs that are not one file, such as a corpus's name and folders."""
    return xxhash.xxh3_128_hexdigest(ascii(facts).encode())


def recorded_inputs(path: Path) -> list[str]:
    """The marks of what `path` was made from, even if it has been edited since."""
    versions = Output(path, ())._versions()
    version = versions.get(_digest(path)) or next(reversed(versions.values()), None)
    return version.inputs if version else []


def record_name(output_name: str) -> str:
    return xxhash.xxh3_64_hexdigest(os.fsencode(output_name))


class _Version(NamedTuple):
    inputs: list[str]
    note: Note


@dataclass(frozen=True)
class RecordedOutput(ABC, Generic[Place]):
    """The rule, wherever files are kept.

    `inputs` are marks, the main one first. More of them may refine an earlier result.
    """

    path: Place
    inputs: Sequence[str]
    overwrite: bool = False

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def write(self, content: bytes, note: Note | None = None) -> None:
        """Whole or not at all. The clash is looked for again at the last moment."""

    @abstractmethod
    def _digest(self) -> str:
        """The SHA-256 of what is there, or nothing."""

    @abstractmethod
    def _read_record(self) -> bytes: ...

    @property
    def is_foreign(self) -> bool:
        """Whether it is there, and is known to come from another recording."""
        return self.exists() and self.latest_note() is None

    def latest_note(self) -> Note | None:
        """None if the record is of another recording. With no record, the note is empty."""
        versions = self._versions().values()
        own = [it.note for it in versions if it.inputs[0] == self.inputs[0]]
        return own[-1] if own else None if versions else {}

    def present_note(self) -> Note:
        """That of the very content that is there."""
        versions = self._versions()
        return version.note if versions and (version := versions.get(self._digest())) else {}

    def clash(self) -> str:
        """Why it must be kept, or nothing."""
        if self.overwrite or not self.exists():
            return ""
        versions = self._versions()
        if (version := versions.get(self._digest())) and set(version.inputs) <= set(self.inputs):
            return ""
        if not versions:
            cause = "exists, and there is no record of where it came from"
        elif version or self.is_foreign:
            cause = "was made from another input"
        else:
            cause = "has been changed since it was made"
        return f"{self.path} {cause}, so it is kept; --overwrite replaces it"

    def check(self) -> None:
        if clash := self.clash():
            raise SpeechError(clash)

    def _next_record(self, digest: str, note: Note | None) -> str:
        """The old version stays on record, since a kill may come before the new one is in place."""
        old = self._digest()
        versions = {key: it for key, it in self._versions().items() if key == old}
        versions[digest] = _Version(list(self.inputs), note or {})
        return json.dumps({key: it._asdict() for key, it in versions.items()})

    def _versions(self) -> dict[str, _Version]:
        """Each content that was written, by its digest. A damaged record is none."""
        try:
            stored = json.loads(self._read_record())
            return {
                digest: _Version(list(map(str, it["inputs"])), dict(it["note"]))
                for digest, it in stored.items()
                if it["inputs"]
            }
        except (ValueError, TypeError, AttributeError, KeyError):
            return {}


@dataclass(frozen=True)
class Output(RecordedOutput[Path]):
    """A file on this machine."""

    path: Path

    def exists(self) -> bool:
        return os.path.lexists(self.path) and not os.path.isdir(self.path)

    def write(self, content: bytes, note: Note | None = None) -> None:
        with self.replacing(note) as partial:
            partial.write_bytes(content)

    @contextlib.contextmanager
    def replacing(self, note: Note | None = None) -> Iterator[Path]:
        """Yield a path beside it to write to, which then takes its place as in `write`."""
        with contextlib.ExitStack() as locked, atomic_path(self.path) as partial:
            yield partial
            (record := Path(self._record)).parent.mkdir(exist_ok=True)
            # Against a second command that is given the same folder.
            locked.enter_context(FileLock(record.with_name("lock")))
            self.check()
            write_lines(record, [self._next_record(_digest(partial), note)])

    @property
    def _record(self) -> str:
        """A `Path` would take longer to make than the record does to read."""
        folder, name = os.path.split(self.path)
        return os.path.join(folder, RECORDS, record_name(name))

    def _digest(self) -> str:
        return _digest(self.path)

    def _read_record(self) -> bytes:
        with contextlib.suppress(OSError), open(self._record, "rb", buffering=0) as file:
            return file.read()
        return b""


def sort_out(outputs: Sequence[Kind], inputs: Container[str] = ()) -> tuple[list[Kind], list[str]]:
    """Those that may be written, and why each of the others is kept. `inputs` are real paths.

    Beside another recording's output none may, since the two would then pass for one set.
    """
    clashes = [
        f"{it.path}: this output would replace an input"
        if inputs and real_path(it.path) in inputs
        else it.clash()
        for it in outputs
    ]
    free = [output for output, clash in zip(outputs, clashes, strict=True) if not clash]
    if any(clash and output.is_foreign for output, clash in zip(outputs, clashes, strict=True)):
        free = []
    return free, list(filter(None, clashes))


def real_path(place: str | Path) -> str:
    return str(place) if "://" in str(place) else os.path.realpath(place)


def _digest(path: Path) -> str:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return ""
