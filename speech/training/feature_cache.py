"""Features on disk, a file for each clip and augmentation, so that none is computed twice."""

import contextlib
import hashlib
import io
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
import xxhash
from torch import Tensor

from speech.audio.augmentation import Change
from speech.data.manifest import Utterance
from speech.errors import AudioError
from speech.files import atomic_path, cache_dir, file_identity
from speech.models.birnn.features import Features
from speech.notices import Notice
from speech.training import cache_space

_CHECKSUM_BYTES = 8
_MOST = 0.8  # of the room, for one set. The dev set needs some, and some is kept clear.
_elsewhere: list[Path] = []


@contextlib.contextmanager
def kept_in(folder: Path) -> Iterator[None]:
    """Use `folder` for the cache meanwhile."""
    _elsewhere.append(folder)
    try:
        yield
    finally:
        _elsewhere.pop()


def folder() -> Path:
    return _elsewhere[-1] if _elsewhere else cache_dir() / "features"


def fitting(features: Features, durations_s: Sequence[float], variants: int) -> int:
    """How many of the clips to cache. With more, each would be deleted before its next use."""
    bytes_per_s = variants * features.size * torch.float16.itemsize * 1000 / features.hop_ms
    room = _MOST * cache_space.room(folder())
    count = sum(total_s * bytes_per_s <= room for total_s in itertools.accumulate(durations_s))
    if count < len(durations_s):
        message = (
            f"the features need {sum(durations_s) * bytes_per_s / 1e9:.3g} GB and there is room "
            f"for {room / 1e9:.3g}, so those of {len(durations_s) - count} utterances are "
            f"computed in every epoch; {cache_space.advice(folder())}"
        )
        Notice("cache_full", message).log()
    return count


def compute(features: Features, utterance: Utterance, change: Change) -> Tensor:
    samples = torch.from_numpy(utterance.samples(features.sample_rate))
    return features(change.apply(samples, features.sample_rate)).cpu()


def cached(features: Features, utterance: Utterance, change: Change) -> Tensor:
    try:
        clip = file_identity(utterance.path), utterance.offset_s, utterance.duration_s
    except OSError as error:
        raise AudioError(f"{utterance.path}: {error.strerror}") from error
    name = _digest(clip, utterance.channel, change.cache_key)
    path = folder() / _digest(features.cache_key)[:12] / name[:2] / f"{name}.npy"
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        content, checksum = stored[:-_CHECKSUM_BYTES], stored[-_CHECKSUM_BYTES:]
        if xxhash.xxh3_64_digest(content) == checksum:
            mark_used(path)
            return torch.from_numpy(np.load(io.BytesIO(content)))
    result, buffer = compute(features, utterance, change), io.BytesIO()
    np.save(buffer, result.numpy())
    if cache_space.make_room(folder(), buffer.tell() + _CHECKSUM_BYTES):
        with atomic_path(path) as partial:
            partial.write_bytes(buffer.getvalue() + xxhash.xxh3_64_digest(buffer.getvalue()))
    return result


def mark_used(path: Path) -> None:
    with contextlib.suppress(OSError):  # a cache may be read-only
        os.utime(path)


def _digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]
