"""Features on disk, a file for each clip and augmentation, so that none is computed twice."""

import contextlib
import hashlib
import io
from collections.abc import Iterator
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

_CHECKSUM_BYTES = 8
_elsewhere: list[Path] = []


@contextlib.contextmanager
def kept_in(folder: Path) -> Iterator[None]:
    """Use `folder` for the cache meanwhile."""
    _elsewhere.append(folder)
    try:
        yield
    finally:
        _elsewhere.pop()


def compute(features: Features, utterance: Utterance, change: Change) -> Tensor:
    samples = torch.from_numpy(utterance.samples(features.sample_rate))
    return features(change.apply(samples, features.sample_rate)).cpu()


def cached(features: Features, utterance: Utterance, change: Change) -> Tensor:
    try:
        clip = file_identity(utterance.path), utterance.offset_s, utterance.duration_s
    except OSError as error:
        raise AudioError(f"{utterance.path}: {error.strerror}") from error
    name = _digest(clip, change.cache_key)
    path = (
        (_elsewhere[-1] if _elsewhere else cache_dir() / "features")
        / _digest(features.cache_key)[:12]
        / name[:2]
        / f"{name}.npy"
    )
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        content, checksum = stored[:-_CHECKSUM_BYTES], stored[-_CHECKSUM_BYTES:]
        if xxhash.xxh3_64_digest(content) == checksum:
            return torch.from_numpy(np.load(io.BytesIO(content)))
    result, buffer = compute(features, utterance, change), io.BytesIO()
    np.save(buffer, result.numpy())
    with atomic_path(path) as partial:
        partial.write_bytes(buffer.getvalue() + xxhash.xxh3_64_digest(buffer.getvalue()))
    return result


def _digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]
