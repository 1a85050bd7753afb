"""Keeping the feature cache within its bound, and off the last of the disk."""

import contextlib
import math
import os
import re
import shutil
from pathlib import Path

from speech.errors import SpeechError

_VARIABLE, _DEFAULT_GB = "SPEECH_FEATURES_GB", 20
_LEFT_FREE = 10**9  # bytes, for the run's checkpoints and everything else
# Listing the cache is slow, so a process writes one share of the room between two looks.
# Room is made for ten shares at once, as several processes may be writing.
_SHARE, _SHARES_FREED = 0.01, 10
_ENTRY = re.compile(r"[0-9a-f]{24}\.(npy|safetensors)$")  # no other file is ever deleted
_granted: dict[tuple[Path, int], float] = {}  # bytes, by folder and bound


def room(folder: Path) -> int:
    """The bytes that `folder` may hold, with those that it has."""
    return _room(folder, sum(size for _, size, _ in _entries(folder)))


def make_room(folder: Path, size: int) -> bool:
    """Whether `size` more bytes fit, once what has gone unused for longest is deleted."""
    key = folder, _bound()
    if _granted.get(key, 0) < size:
        entries = sorted(_entries(folder))
        held = sum(size for _, size, _ in entries)
        fits = size <= (most := _room(folder, held))
        wanted = max(size, _SHARES_FREED * _SHARE * most) if fits else 0
        for _, freed, path in entries:
            if held + wanted <= most:
                break
            with contextlib.suppress(OSError):  # another process was first
                os.unlink(path)
            held -= freed
        if not fits:
            return False
        _granted[key] = max(size, _SHARE * most)
    _granted[key] -= size
    return True


def advice(folder: Path) -> str:
    return f"raise {_VARIABLE} ({_bound() / 1e9:g}), or free some space for {folder}"


def _bound() -> int:
    written = os.environ.get(_VARIABLE) or _DEFAULT_GB
    with contextlib.suppress(ValueError):
        if 0 <= (size := float(written) * 1e9) < math.inf:
            return int(size)
    raise SpeechError(f"{_VARIABLE} must be a number of gigabytes, not {written!r}")


def _room(folder: Path, held: int) -> int:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    return max(0, min(_bound(), held + shutil.disk_usage(existing).free - _LEFT_FREE))


def _entries(folder: Path) -> list[tuple[int, int, str]]:
    """The time of last use, the size and the path of each."""
    entries = []
    for parent, _, names in os.walk(folder):
        for name in filter(_ENTRY.search, names):
            with contextlib.suppress(OSError):
                status = os.stat(path := os.path.join(parent, name))
                entries.append((status.st_mtime_ns, status.st_size, path))
    return entries
