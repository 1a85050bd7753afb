"""Reading text as people save it, and writing files that a crash leaves old or new, never part."""

import json
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from speech.errors import SpeechError


def read_text(path: Path) -> str:
    """UTF-8 or UTF-16, with or without a byte order mark, and with any kind of line end."""
    content = path.read_bytes()
    encoding = json.detect_encoding(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise SpeechError(
            f"{path}, line {line}: this is not UTF-8; save the file as that"
        ) from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def numbered_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, after its place for a message."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        # Files that were joined have a byte order mark at each join.
        if line := line.lstrip("\ufeff").strip():
            yield f"{path}, line {number}", line


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The name is short because the target's own may already be as long as the system allows.
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    # The error handler spells a file name's undecodable bytes just as JSON would.
    with (
        atomic_path(path) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace") as file,
    ):
        file.writelines(f"{line}\n" for line in lines)


def cache_dir() -> Path:
    """Where results that can be computed again are kept."""
    if chosen := os.environ.get("SPEECH_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "speech"


def file_identity(path: Path) -> tuple[str, int, int]:
    """Changes whenever the file does, without the time that hashing it would take."""
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns
