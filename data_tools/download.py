"""Fetching a publisher's archive: resumed if cut off, checked, and unpacked without surprises."""

import hashlib
import http.client
import shutil
import tarfile
import urllib.error
import urllib.request
import zlib
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

import filelock

from speech import __version__
from speech.cli.console import progress_bar, report
from speech.errors import SpeechError

_ATTEMPTS = 4  # in a row that bring nothing new
_TIMEOUT_S = 60


@dataclass(frozen=True)
class Archive:
    """`checksum` is "md5:" or "sha256:" and the archive's digest, or "files:" and `files_digest`.

    The last is for archives that a code host packs afresh, whose bytes may change.
    """

    url: str
    checksum: str


def fetch(archive: Archive, folder: Path) -> Path:
    """The folder in which `archive` is unpacked, or `folder` if it is a plain file."""
    name = archive.url.rpartition("/")[2]
    target, partial = folder / name.split(".tar")[0], folder / f"{name}.partial"
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / f".{name}.lock"):
        result = target if ".tar" in name else folder
        if target.exists():
            return result
        report(f"downloading {archive.url}")
        _download(archive.url, partial)
        algorithm, _, expected = archive.checksum.partition(":")
        if algorithm == "files":
            try:
                unpack(partial, target, expected)
            finally:
                partial.unlink()
            return target
        with partial.open("rb") as file:
            found = hashlib.file_digest(file, algorithm).hexdigest()
        if found != expected:
            partial.unlink()
            raise SpeechError(f"{archive.url} has {algorithm} {found}, not {expected}; try again")
        if ".tar" in name:
            unpack(partial, target)
            partial.unlink()
        else:
            partial.rename(target)
    return result


def _download(url: str, partial: Path) -> None:
    partial.touch()
    failures, reached = 0, partial.stat().st_size
    while True:
        try:
            _continue(url, partial)
        except (OSError, http.client.HTTPException) as error:
            if isinstance(error, urllib.error.HTTPError):
                if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                    return  # it is all here
                if error.code < HTTPStatus.INTERNAL_SERVER_ERROR:
                    failures = _ATTEMPTS
            size = partial.stat().st_size
            failures, reached = (0, size) if size > reached else (failures + 1, reached)
            if failures >= _ATTEMPTS:
                advice = "run the command again to resume, or use --source"
                raise SpeechError(f"cannot download {url}: {error}; {advice}") from error
        else:
            return


def _continue(url: str, partial: Path) -> None:
    have = partial.stat().st_size
    headers = {"User-Agent": f"speech/{__version__}"} | (
        {"Range": f"bytes={have}-"} if have else {}
    )
    request = urllib.request.Request(url, headers=headers)
    with urllib.request.urlopen(request, timeout=_TIMEOUT_S) as response:
        if response.status != HTTPStatus.PARTIAL_CONTENT:
            have = 0
        total = response.length and have + response.length
        with (
            partial.open("ab" if have else "wb") as file,
            progress_bar(total, initial=have, unit="B", unit_scale=True) as bar,
        ):
            while block := response.read(1 << 16):
                file.write(block)
                bar.update(len(block))
        if response.length:  # what is still owed
            raise ConnectionError("the connection closed early")


def unpack(archive: Path, target: Path, digest: str | None = None) -> None:
    """Extract a tar file's plain files into `target`, which appears only once all are there."""
    staging = target.with_name(f"{target.name}.unpacking")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                path = (staging / member.name).resolve()
                if not path.is_relative_to(staging.resolve()):
                    raise SpeechError(f"{archive}: {member.name} would land outside its folder")
                # Links and devices are passed over, so nothing can lead a later file astray.
                if member.isfile() and (source := tar.extractfile(member)):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with path.open("wb") as file:
                        shutil.copyfileobj(source, file)
        if digest and (found := files_digest(staging)) != digest:
            raise SpeechError(f"{archive}: its files have the digest {found}, not {digest}")
        staging.rename(target)
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise SpeechError(f"{archive} is not a whole tar archive") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def files_digest(folder: Path) -> str:
    """The SHA-256 of the files' sorted SHA-256 digests, each in hex on its own line."""
    files = (path for path in folder.rglob("*") if path.is_file())
    lines = sorted(f"{hashlib.sha256(path.read_bytes()).hexdigest()}\n" for path in files)
    return hashlib.sha256("".join(lines).encode()).hexdigest()
