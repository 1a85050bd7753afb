"""Listening to a stream of any length, for the pieces in which one voice speaks.

Each window is segmented into at most three tracks, one for each voice in it. The tracks are cut
into pieces, and only each piece's times and vector are kept.
"""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from speech.audio.framing import Framer
from speech.audio.resampling import Resampler, Samples
from speech.audio.vad import runs
from speech.decoding.stepping import Abandoned
from speech.models.speaker.segmentation import RATE, STEP, WINDOW_STEPS, Mask, load_segmenter
from speech.nn.batches import stacked
from speech.runtime.scheduler import Call, Item, Urgency, scheduler_for
from speech.transcribe.speakers.embedding import Steps, Vectors, load_embedder

# In steps of 10 ms.
_MARGIN = 50  # at each end of a window is left to its neighbour, since the model is unsure there
_HOP = WINDOW_STEPS - 2 * _MARGIN
_PIECE = 200  # at most. Longer pieces give surer vectors, and hide changes that the model missed.
_SHORTEST = 10
_HALF_SURE_S = 2.0  # a vector grows surer with its length, though more and more slowly
_TWICE = 8  # so many windows, and then one in so many, are also heard in a telephone's band
_CPU_BATCH, _GPU_BATCH = 8, 64  # windows: recurrent layers are much faster on several at once


@dataclass(frozen=True, slots=True)
class Piece:
    start_s: float
    end_s: float
    window: int
    track: int
    clear_s: float  # in which no other voice speaks
    vector: Vectors
    by_telephone: Vectors | None = None  # for some pieces: the vector in a telephone's band
    evidence: float = 1  # from 0 to 1: how much it counts in finding the speakers
    channel: int | None = None

    @property
    def sureness(self) -> float:
        """Of its vector, from 0 to 1."""
        return (self.clear_s + 0.01) / (self.clear_s + 0.01 + _HALF_SURE_S)


class _Window(NamedTuple):
    number: int
    samples: Samples
    start_s: float  # of its stream


class _Span(NamedTuple):
    """In steps of its window."""

    track: int
    start: int
    end: int
    clear: Steps  # in which no other voice speaks

    @property
    def steps(self) -> Steps:
        return self.clear if len(self.clear) >= _SHORTEST else np.arange(self.start, self.end)


class SpeakerModels:
    """Streams and threads may share them."""

    def __init__(self, model: str, device: torch.device) -> None:
        self.embedder, self.device = load_embedder(model, device), device
        self._segmenter = load_segmenter().to(device)

    @torch.inference_mode()
    def pieces(self, windows: Sequence[_Window], _: Abandoned) -> list[list[Piece]]:
        samples = [window.samples for window in windows]
        batch = stacked(list(map(torch.from_numpy, samples)), WINDOW_STEPS * STEP, self.device)
        spans = list(map(_spans, windows, self._segmenter.voices(batch)))
        twice = [
            index
            for index, window in enumerate(windows)
            if window.number < _TWICE or not window.number % _TWICE
        ]
        narrow = self._vectors(
            [_telephone_band(samples[i]) for i in twice], [spans[i] for i in twice]
        )
        vectors, by_telephone = self._vectors(samples, spans), dict(zip(twice, narrow, strict=True))
        return [
            [
                _piece(window, *parts)
                for parts in itertools.zip_longest(spans[i], vectors[i], by_telephone.get(i, ()))
            ]
            for i, window in enumerate(windows)
        ]

    def _vectors(self, windows: list[Samples], spans: list[list[_Span]]) -> list[list[Vectors]]:
        stretches = [(index, span.steps) for index, own in enumerate(spans) for span in own]
        vectors = iter(self.embedder(windows, stretches).astype(np.float16) if stretches else ())
        return [[next(vectors) for _ in own] for own in spans]


load_speaker_models = functools.lru_cache(maxsize=2)(SpeakerModels)


class Diarizer:
    """Takes blocks of one channel, (T,), of any size. The first begins at `start_s`."""

    def __init__(
        self,
        models: SpeakerModels,
        rate: int,
        start_s: float = 0,
        urgency: Urgency = Urgency.ORDINARY,
    ) -> None:
        self._models, self._start_s, self._urgency = models, start_s, urgency
        self._batch = _CPU_BATCH if models.device.type == "cpu" else _GPU_BATCH
        self._resampler = Resampler(rate, RATE, 1)
        self._framer = Framer(WINDOW_STEPS * STEP, 2 * _MARGIN * STEP)
        self._waiting: list[Samples] = []
        self._numbers = itertools.count()
        self._pieces: list[Piece] = []

    def feed(self, samples: Samples) -> None:
        self._frame(self._resampler.feed(samples[:, None]))

    def finish(self) -> list[Piece]:
        self._frame(self._resampler.finish())
        self._waiting.append(self._framer.rest)
        self._listen()
        return self._pieces

    def _frame(self, block: Samples) -> None:
        for window in self._framer.feed(block[:, 0]):
            self._waiting.append(window)
            if len(self._waiting) == self._batch:
                self._listen()

    def _listen(self) -> None:
        windows = [_Window(next(self._numbers), it, self._start_s) for it in self._waiting]
        items = [
            Item(it, len(it.samples) / RATE, self._batch) for it in windows if it.samples.any()
        ]
        call, self._waiting = Call(self._models, self._models.pieces, self._urgency), []
        for pieces in scheduler_for(self._models.device).submit(call, items).results():
            self._pieces += pieces


def _own_steps(window: _Window) -> tuple[int, int]:
    steps = len(window.samples) // STEP
    return _MARGIN if window.number else 0, steps - _MARGIN if steps == WINDOW_STEPS else steps


def _spans(window: _Window, voices: Mask) -> list[_Span]:
    (first, last), active = _own_steps(window), voices[: len(window.samples) // STEP]
    power = window.samples[: len(active) * STEP].reshape(-1, STEP).var(1)
    alone = active.sum(1) == 1
    return [
        _Span(track, start, end, start + np.flatnonzero(alone[start:end]))
        for track, mask in enumerate(active.T)
        for run in runs(mask)
        for start, end in _divided(*run, power)
        if end - start >= _SHORTEST and start < last and end > first
    ]


def _piece(window: _Window, span: _Span, vector: Vectors, by_telephone: Vectors | None) -> Piece:
    first, last = _own_steps(window)
    start_s, end_s = (
        round(window.start_s + (window.number * _HOP + step) * STEP / RATE, 2)
        for step in (max(span.start, first), min(span.end, last))
    )
    clear_s = len(span.clear) * STEP / RATE
    return Piece(start_s, end_s, window.number, span.track, clear_s, vector, by_telephone)


def _telephone_band(samples: Samples) -> Samples:
    size = WINDOW_STEPS * STEP
    hz = np.fft.rfftfreq(size, 1 / RATE).astype(np.float32)
    gains = (hz / 300).clip(max=1) ** 3 * ((3700 - hz) / 300).clip(0, 1)
    return np.fft.irfft(np.fft.rfft(samples, size) * gains)[: len(samples)].astype(np.float32)


def _divided(start: int, end: int, power: Samples) -> list[tuple[int, int]]:
    """A run in pieces, cut where it is quietest, which is where a change of voice would be."""
    if end - start <= _PIECE:
        return [(start, end)]
    edge = _PIECE // 3
    cut = start + edge + int(np.convolve(power[start:end], np.ones(9), "same")[edge:-edge].argmin())
    return _divided(start, cut, power) + _divided(cut, end, power)
