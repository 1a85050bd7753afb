"""Any audio as blocks of one size, so that how it arrives cannot change what is heard."""

import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speech.audio.reading import Recording
from speech.audio.resampling import Samples
from speech.models.trigger.config import SAMPLE_RATE
from speech.wake.detector import BLOCK

Source = str | os.PathLike[str] | NDArray[Any] | Iterable[NDArray[Any]]
_CLOSING_BLOCKS = 3  # of silence, since the trigger fires a little after a phrase
_log = logging.getLogger(__name__)


def samples_of(audio: Source, sample_rate: int | None) -> Iterator[Samples]:
    recording = Recording(
        Path(audio) if isinstance(audio, os.PathLike) else audio, sample_rate, live=True
    )
    for block in recording.blocks(SAMPLE_RATE):
        yield block[:, 0]
    for warning in recording.warnings:
        _log.warning("%s: %s", recording.name, warning)


def even_blocks(chunks: Iterable[Samples]) -> Iterator[Samples]:
    held = np.zeros(0, np.float32)
    for chunk in chunks:
        held = np.concatenate([held, chunk])
        whole = len(held) - len(held) % BLOCK
        yield from held[:whole].reshape(-1, BLOCK)
        held = held[whole:]
    yield from np.pad(held, (0, _CLOSING_BLOCKS * BLOCK - len(held))).reshape(-1, BLOCK)
