"""Reading text as people save it, and writing files that a crash leaves old or new, never part."""

import gzip
import os
import secrets
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from speech.errors import SpeechError
from speech.notices import Notice

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# The common ones of Windows. Each that is added makes short texts in the others easier to misread.
_CODE_PAGES = (*(f"cp{n}" for n in (874, 932, 949, *range(1250, 1257))), "gb18030", "big5")


def read_text(path: Path) -> str:
    """Unicode, with or without a byte order mark, or a code page, with any kind of line end."""
    import chardet

    content = path.read_bytes()
    try:
        content = gzip.decompress(content) if path.suffix == ".gz" else content
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise SpeechError(f"{path} cannot be decompressed: {error}") from error
    encoding = chardet.detect(
        content,
        max_bytes=len(content) + 1,
        include_encodings=_UNICODE + _CODE_PAGES,
        no_match_encoding=None,
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise SpeechError(f"{path} is not text in a known encoding; save it as UTF-8")
    if encoding not in _UNICODE:
        message = f"{path} was read as {encoding}; if letters are wrong, save it as UTF-8"
        Notice("encoding", message).log()
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        raise SpeechError(f"{path} is damaged, or mixes encodings: {error}") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


class NamedText(str):
    """A file's text, read once, with its `name` for messages."""

    name: str

    def __new__(cls, path: Path) -> "NamedText":
        text = super().__new__(cls, read_text(path))
        text.name = str(path)
        return text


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
