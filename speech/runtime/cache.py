"""Folders of derived files, which are verified whenever they are used."""

import contextlib
import ctypes
import functools
import inspect
import mmap
import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import xxhash
from filelock import FileLock
from torch import Tensor

from speech.files import cache_dir, file_identity
from speech.notices import Notice

_CHECKSUM = "checksum"
_BLOCK_BYTES = 1 << 18  # small enough to be hashed while it is still in the processor's cache
_MADV_PAGEOUT = 21  # from Linux's mman.h


class Entry(NamedTuple):
    name: str
    version: str  # changes with whatever the files are derived from, and they are then replaced


def file_entry(path: Path, *parts: str) -> Entry:
    """Where something that is derived from `path` is kept."""
    place = xxhash.xxh3_64_hexdigest(bytes(path.resolve()))
    return Entry("-".join([place, *parts]), ascii(file_identity(path)))


@contextlib.contextmanager
def cached(
    entry: Entry, write: Callable[[Path], None], source: Callable[..., Any] | None = None
) -> Iterator[Path]:
    """The entry's folder, which `write` fills if it is absent, damaged or of another version.

    No other process changes it until the block ends. Of two that find it absent, one waits.
    A change to the package that defines `source`, or else `write`, also makes a new version.
    """
    name = entry.name
    version = f"{entry.version}-{_code_version(Path(inspect.getfile(source or write)).parent)}"
    folder = cache_dir() / "prepared" / name
    with contextlib.ExitStack() as stack:
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder.with_name(f"{name}.lock")))
            if not _is_sound(folder, version):
                _fill(folder, version, write)
        except OSError as error:
            if not _is_sound(folder, version):  # a cache that is read-only may still be full
                cause = f"cannot write to the cache, so every start will be slow: {error}"
                Notice("no_cache", f"{cause}; set SPEECH_CACHE to another folder").log()
                spare = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
                folder = Path(stack.enter_context(spare))
                write(folder)
        yield folder


def release(weight: Tensor) -> None:
    """Let the pages of a mapped tensor go, on Linux. They are read again if they are needed."""
    if sys.platform == "linux":
        skipped = weight.data_ptr() % mmap.PAGESIZE
        start = ctypes.c_void_p(weight.data_ptr() - skipped)
        ctypes.CDLL(None).madvise(start, ctypes.c_size_t(weight.nbytes + skipped), _MADV_PAGEOUT)


class StoredTensor:
    """A float16 tensor in a file. It takes no memory, as it is mapped only while it is indexed."""

    def __init__(self, path: Path, shape: tuple[int, ...]) -> None:
        self._file, self._shape = path.open("rb"), shape
        weakref.finalize(self, self._file.close)

    @staticmethod
    def write(path: Path, parts: Iterable[Tensor]) -> None:
        with path.open("wb") as file:
            for rows in parts:
                file.write(rows.half().cpu().numpy().tobytes())

    def __getitem__(self, index: Any) -> Tensor:
        whole = np.memmap(self._file, np.float16, "r", shape=self._shape)
        return torch.from_numpy(np.array(whole[index]))


def _fill(folder: Path, version: str, write: Callable[[Path], None]) -> None:
    # The files are made anew and not overwritten, since another process may have them mapped.
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        write(folder)
        (folder / _CHECKSUM).write_bytes(_checksum(folder, version))
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _is_sound(folder: Path, version: str) -> bool:
    try:
        return (folder / _CHECKSUM).read_bytes() == _checksum(folder, version)
    except OSError:
        return False


def _checksum(folder: Path, version: str) -> bytes:
    total = xxhash.xxh3_128(version.encode())
    for path in sorted(set(folder.iterdir()) - {folder / _CHECKSUM}):
        total.update(path.name.encode())
        with path.open("rb") as file:
            while block := file.read(_BLOCK_BYTES):
                total.update(block)
    return total.hexdigest().encode()


@functools.cache
def _code_version(package: Path) -> str:
    """A digest of the code that files come from, so that nothing stale outlives an upgrade."""
    runtime = Path(__file__).parent
    folders = package, runtime, runtime.with_name("nn")
    sources = (path.read_bytes() for folder in folders for path in sorted(folder.glob("*.py")))
    return xxhash.xxh3_64_hexdigest(b"".join(sources))
