"""Knowing where an output came from, so that nobody's work is replaced.

A file may be replaced only if it was made here from the same inputs, and has not changed since.
Each output has a record of that in `.speech` beside it, which names no path, so folders may move.
"""

import contextlib
import hashlib
import json
import os
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import xxhash
from filelock import FileLock

from speech.errors import SpeechError
from speech.files import atomic_path, write_lines

_FOLDER = ".speech"
_SAMPLES, _SAMPLE_BYTES = 8, 1 << 14  # both ends alone may be silence, in tapes of one length


def file_mark(path: str | os.PathLike[str]) -> str:
    """Tells a recording from others, whatever its name, without reading all of it.

    What cannot be read twice, such as a pipe, is like nothing else.
    """
    with contextlib.suppress(OSError):
        if path != "-" and os.path.isfile(path):
            with open(path, "rb") as file:
                size, total = file.seek(0, os.SEEK_END), xxhash.xxh3_128()
                for number in range(_SAMPLES):
                    file.seek(max(0, size - _SAMPLE_BYTES) * number // (_SAMPLES - 1))
                    total.update(file.read(_SAMPLE_BYTES))
            return f"{size}-{total.hexdigest()}"
    return secrets.token_hex(16)


def request_mark(*facts: object) -> str:
    """For inputs that are not one file, such as a corpus's name and folders."""
    return xxhash.xxh3_128_hexdigest(ascii(facts).encode())


def recorded_inputs(path: Path) -> list[str]:
    """The marks of what `path` was made from, even if it has been edited since."""
    versions = Output(path, ())._versions()
    return versions.get(_digest(path)) or next(reversed(versions.values()), [])


@dataclass(frozen=True)
class Output:
    """`inputs` are marks, the main one first. More of them may refine an earlier result."""

    path: Path
    inputs: Sequence[str]
    overwrite: bool = False

    @property
    def is_foreign(self) -> bool:
        """Whether it is there, and is known to come from another recording."""
        firsts = {inputs[0] for inputs in self._versions().values()}
        return os.path.lexists(self.path) and bool(firsts) and self.inputs[0] not in firsts

    def clash(self) -> str:
        """Why it must be kept, or nothing."""
        if self.overwrite or not os.path.lexists(self.path) or self.path.is_dir():
            return ""
        versions = self._versions()
        if (inputs := versions.get(_digest(self.path))) and set(inputs) <= set(self.inputs):
            return ""
        if not versions:
            cause = "exists, and there is no record of where it came from"
        elif inputs or self.is_foreign:
            cause = "was made from another input"
        else:
            cause = "has been changed since it was made"
        return f"{self.path} {cause}, so it is kept; --overwrite replaces it"

    def check(self) -> None:
        if clash := self.clash():
            raise SpeechError(clash)

    @contextlib.contextmanager
    def replacing(self) -> Iterator[Path]:
        """Yield a path beside it to write to. The clash is looked for again at the last moment."""
        with contextlib.ExitStack() as locked, atomic_path(self.path) as partial:
            yield partial
            self._record.parent.mkdir(exist_ok=True)
            locked.enter_context(FileLock(self._record.with_name("lock")))
            self.check()
            # The old version stays on record, since a kill may come before the new one is in place.
            old = _digest(self.path)
            kept = {digest: it for digest, it in self._versions().items() if digest == old}
            write_lines(self._record, [json.dumps(kept | {_digest(partial): list(self.inputs)})])

    @property
    def _record(self) -> Path:
        return self.path.parent / _FOLDER / xxhash.xxh3_64_hexdigest(os.fsencode(self.path.name))

    def _versions(self) -> dict[str, list[str]]:
        """The inputs of each content that was written, by its digest. A damaged record is none."""
        try:
            stored = json.loads(self._record.read_bytes())
            return {
                digest: [str(first), *map(str, rest)] for digest, (first, *rest) in stored.items()
            }
        except (OSError, ValueError, TypeError, AttributeError):
            return {}


def _digest(path: Path) -> str:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return ""
