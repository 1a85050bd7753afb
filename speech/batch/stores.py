"""Recordings and outputs in object stores, through fsspec. Its clients retry a passing fault."""

import errno
import hashlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from speech.audio.container import Remote
from speech.errors import SpeechError
from speech.provenance import RECORDS, Note, RecordedOutput, content_mark, record_name

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each scheme's package. In all of them an object appears whole or not at all.
_PACKAGES = {"s3": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs"}
_BLOCK_BYTES, _BLOCKS_HELD = 2 << 20, 8  # several, since a demuxer goes to and fro
_REQUESTS_AT_ONCE = 16


def is_url(text: str) -> bool:
    return bool(re.match(r"\w{2,}://", text))


class Url(Remote):
    """An object, or the prefix of some. Whatever goes wrong with it is an `OSError`."""

    def check(self) -> None:
        """Raises `SpeechError` if no such store can be used from here."""
        import fsspec

        if (scheme := self.partition("://")[0]) not in _PACKAGES:
            raise SpeechError(f"{self}: a URL must start with s3://, gs:// or az://")
        try:
            fsspec.get_filesystem_class(scheme)
        except ImportError as error:
            raise SpeechError(f"{scheme}:// needs: pip install {_PACKAGES[scheme]}") from error

    def joined(self, name: str) -> "Url":
        return Url(f"{self.rstrip('/')}/{name}")

    def size(self) -> int:
        with self._store() as store:
            return int(store.size(str(self)) or 0)

    def is_object(self) -> bool:
        with suppress(FileNotFoundError), self._store() as store:
            return bool(store.info(str(self))["type"] == "file")
        return False

    def below(self) -> list[tuple["Url", str]]:
        """The objects under this prefix that are not hidden, each with the rest of its name."""
        with self._store() as store:
            start, keys = store._strip_protocol(str(self)).rstrip("/") + "/", store.find(str(self))
        names = (key.removeprefix(start) for key in keys if key.startswith(start))
        return [(self.joined(it), it) for it in names if it and not re.search(r"(^|/)\.|/$", it)]

    def matches(self, pattern: str) -> list["Url"]:
        with self._store() as store:
            return [Url(f"{self.partition('://')[0]}://{key}") for key in store.glob(pattern)]

    def read(self) -> bytes | None:
        with suppress(FileNotFoundError), self._store() as store:
            return bytes(store.cat_file(str(self)))
        return None

    def write(self, content: bytes, *, only_new: bool = False) -> None:
        with self._store() as store:
            store.pipe_file(str(self), content, mode="create" if only_new else "overwrite")

    def mark(self) -> str:
        """The same as that of a copy on a disk."""
        with self._store() as store, store.open(str(self), "rb", cache_type="none") as file:
            return content_mark(file)

    @contextmanager
    def open(self) -> Iterator["_Reader"]:
        cache = {"cache_type": "blockcache", "cache_options": {"maxblocks": _BLOCKS_HELD}}
        with self._store() as store:
            reader = _Reader(store.open(str(self), "rb", block_size=_BLOCK_BYTES, **cache))
        try:
            yield reader
        finally:
            reader.file.close()
            if reader.failure:  # which is the cause of any other error, too
                raise self._explained(reader.failure) from reader.failure

    @contextmanager
    def _store(self) -> Iterator[Any]:
        import fsspec

        try:
            # Other processes write here too, so no listing stays true.
            yield fsspec.url_to_fs(str(self), use_listings_cache=False)[0]
        except Exception as error:  # each client has its own, as for a lack of credentials
            raise self._explained(error) from error

    def _explained(self, error: BaseException) -> BaseException:
        if not isinstance(error, Exception):
            return error
        if isinstance(error, FileNotFoundError):
            return OSError(errno.ENOENT, "there is no such object or bucket", self)
        code = errno.EEXIST if isinstance(error, FileExistsError) else errno.EIO
        return OSError(code, getattr(error, "strerror", None) or str(error) or repr(error), self)


class _Reader:
    """Keeps a failure for later. FFmpeg would take it for damage, and give the part before it."""

    def __init__(self, file: Any) -> None:
        self.file, self.tell, self.seekable = file, file.tell, file.seekable
        self.failure: BaseException | None = None

    def read(self, size: int = -1) -> bytes:
        try:
            return b"" if self.failure else bytes(self.file.read(size))
        except BaseException as error:
            self.failure = error
            return b""

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        try:
            return int(self.file.seek(offset, whence))
        except ValueError as error:  # as a file on a disk says it
            raise OSError(errno.EINVAL, str(error)) from error


class StoredOutput(RecordedOutput[Url]):
    """A store has no locks. Of two commands that make one object, it refuses the second."""

    def exists(self) -> bool:
        return self.path.is_object()

    def write(self, content: bytes, note: Note | None = None) -> None:
        recorded, existed = self._record.is_object(), self.exists()
        self.check()
        record = self._next_record(hashlib.sha256(content).hexdigest(), note).encode()
        for url, data, old in ((self._record, record, recorded), (self.path, content, existed)):
            try:
                url.write(data, only_new=not (old or self.overwrite))
            except FileExistsError:
                if url.read() != data:  # or else a request was sent again, after a lost answer
                    raise SpeechError(f"{self.path} is being made by another command") from None

    @property
    def _record(self) -> Url:
        folder, _, name = self.path.rpartition("/")
        return Url(f"{folder}/{RECORDS}/{record_name(name)}")

    def _digest(self) -> str:
        return "" if (content := self.path.read()) is None else hashlib.sha256(content).hexdigest()

    def _read_record(self) -> bytes:
        return self._record.read() or b""


def each(work: Callable[[Item], Result], items: Sequence[Item], *, remote: bool) -> list[Result]:
    """A store answers slowly, but many requests at once."""
    if not remote:
        return list(map(work, items))
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(work, items))
