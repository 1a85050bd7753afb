"""Listening to a stream of any length, for the pieces in which one voice speaks.

Each window is segmented into at most three tracks, one for each voice in it. The tracks are cut
into pieces, and only each piece's times and vector are kept.
"""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from speech.audio.framing import Framer
from speech.audio.resampling import Resampler, Samples
from speech.audio.vad import runs
from speech.runtime.workers import in_workers, shares, worker_count
from speech.transcribe.speakers.embedding import Embedder, Vectors, load_embedder
from speech.transcribe.speakers.segmentation import RATE, STEP, WINDOW_STEPS, Mask, Segmenter

# In steps of 10 ms.
_MARGIN = 50  # at each end of a window is left to its neighbour, since the model is unsure there
_HOP = WINDOW_STEPS - 2 * _MARGIN
_PIECE = 200  # at most. Longer pieces give surer vectors, and hide changes that the model missed.
_SHORTEST = 10
_BATCH = 8  # windows: the model's recurrent layers are much faster on several at once


@dataclass(frozen=True, slots=True)
class Piece:
    start_s: float
    end_s: float
    window: int
    track: int
    clear_s: float  # in which no other voice speaks
    vector: Vectors
    channel: int | None = None


class SpeakerModels(NamedTuple):
    """Streams and threads may share them."""

    segmenter: Segmenter
    embedder: Embedder
    workers: int


@functools.lru_cache(maxsize=2)
def load_speaker_models(model: str) -> SpeakerModels:
    """They are small, and run on the CPU whatever the recogniser runs on."""
    workers = worker_count(torch.device("cpu"))
    threads = torch.get_num_threads() - workers + 1
    embedder = load_embedder(model, threads)
    return SpeakerModels(Segmenter(threads), embedder, workers)


class Diarizer:
    """Takes blocks of one channel, (T,), of any size. The first begins at `start_s`."""

    def __init__(self, models: SpeakerModels, rate: int, start_s: float = 0) -> None:
        self._models, self._start_s = models, start_s
        self._resampler = Resampler(rate, RATE, 1)
        self._framer = Framer(WINDOW_STEPS * STEP, 2 * _MARGIN * STEP)
        self._waiting: list[tuple[int, Samples]] = []
        self._numbers = itertools.count()
        self._pieces: list[Piece] = []

    def feed(self, samples: Samples) -> None:
        self._frame(self._resampler.feed(samples[:, None]))

    def finish(self) -> list[Piece]:
        self._frame(self._resampler.finish())
        self._waiting.append((next(self._numbers), self._framer.rest))
        self._listen()
        return self._pieces

    def _frame(self, block: Samples) -> None:
        for window in self._framer.feed(block[:, 0]):
            self._waiting.append((next(self._numbers), window))
            if len(self._waiting) == _BATCH:
                self._listen()

    def _listen(self) -> None:
        windows, self._waiting = [w for w in self._waiting if w[1].any()], []
        parts = shares(windows, [1] * len(windows), self._models.workers)
        for pieces in in_workers(self._read, list(filter(None, parts)), self._models.workers):
            self._pieces += pieces

    def _read(self, windows: list[tuple[int, Samples]]) -> list[Piece]:
        whole = [np.pad(samples, (0, WINDOW_STEPS * STEP - len(samples))) for _, samples in windows]
        masks = self._models.segmenter(np.stack(whole))
        return [
            piece
            for (number, samples), active in zip(windows, masks, strict=True)
            for piece in self._pieces_of(number, samples, active[: len(samples) // STEP])
        ]

    def _pieces_of(self, number: int, samples: Samples, active: Mask) -> Iterator[Piece]:
        first = _MARGIN if number else 0
        last = WINDOW_STEPS - _MARGIN if len(active) == WINDOW_STEPS else len(active)
        power = samples[: len(active) * STEP].reshape(-1, STEP).var(1)
        spans = [
            (track, start, end)
            for track, mask in enumerate(active.T)
            for run in runs(mask)
            for start, end in _divided(*run, power)
            if end - start >= _SHORTEST and start < last and end > first
        ]
        if not spans:
            return
        alone = active.sum(1) == 1
        clear = [start + np.flatnonzero(alone[start:end]) for _, start, end in spans]
        stretches = [
            steps if len(steps) >= _SHORTEST else np.arange(start, end)
            for steps, (_, start, end) in zip(clear, spans, strict=True)
        ]
        vectors = self._models.embedder(samples, stretches).astype(np.float16)
        for (track, start, end), steps, vector in zip(spans, clear, vectors, strict=True):
            start_s, end_s = (
                round(self._start_s + (number * _HOP + step) * STEP / RATE, 2)
                for step in (max(start, first), min(end, last))
            )
            yield Piece(start_s, end_s, number, track, len(steps) * STEP / RATE, vector)


def _divided(start: int, end: int, power: Samples) -> list[tuple[int, int]]:
    """A run in pieces, cut where it is quietest, which is where a change of voice would be."""
    if end - start <= _PIECE:
        return [(start, end)]
    edge = _PIECE // 3
    cut = start + edge + int(np.convolve(power[start:end], np.ones(9), "same")[edge:-edge].argmin())
    return _divided(start, cut, power) + _divided(cut, end, power)
