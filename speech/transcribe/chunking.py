"""Cutting a stream into clips that hold speech and begin and end in pauses."""

from dataclasses import dataclass, replace

import numpy as np

from speech.audio.endpointing import Endpointer
from speech.audio.framing import Framer
from speech.audio.resampling import Samples
from speech.audio.vad import FRAME_S, Vad, Verdicts, frames_in, runs
from speech.runtime.workers import one_thread

MARGIN = frames_in(0.4)  # kept on each side of speech, whose edges the VAD clips
LONG_PAUSE = Endpointer(pause_s=2.0)  # always ends a chunk
_SHORT_PAUSE = frames_in(0.1)  # a shorter one may be a consonant inside a word
MIN_SPEECH = frames_in(0.1)
# Longer chunks give the model more context, but every token reads all of its chunk again.
MAX_CHUNK_S = 20.0
_MIN_CHUNK_SHARE = 0.3
# Where there is no pause to cut in, both chunks run this far past the cut.
_OVERLAP = frames_in(1.0)
MAX_OVERLAP_S = 2 * _OVERLAP * FRAME_S
_FEED_S = 4  # the VAD is several times faster on blocks this long than on one second


@dataclass(frozen=True)
class Chunk:
    start_s: float
    rate: int
    samples: Samples
    probabilities: Samples  # of speech, one for each frame
    speech: Verdicts  # the VAD's verdict on each frame
    overlaps_next: bool = False
    channel: int | None = None  # from 1, if channels are kept apart

    @classmethod
    def empty(cls, start_s: float, rate: int, channel: int | None = None) -> "Chunk":
        nothing = np.zeros(0, np.float32)
        return cls(start_s, rate, nothing, nothing, np.zeros(0, bool), channel=channel)

    def extended(self, samples: Samples, probabilities: Samples, speech: Verdicts) -> "Chunk":
        return replace(
            self,
            samples=np.concatenate([self.samples, samples]),
            probabilities=np.concatenate([self.probabilities, probabilities]),
            speech=np.concatenate([self.speech, speech]),
        )

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.rate

    @property
    def end_s(self) -> float:
        return self.start_s + self.duration_s

    def before(self, frame: int, *, overlaps_next: bool = False) -> "Chunk":
        samples = self.samples[: self._sample(frame)]
        scored = self.probabilities[:frame], self.speech[:frame]
        return Chunk(self.start_s, self.rate, samples, *scored, overlaps_next, self.channel)

    def after(self, frame: int) -> "Chunk":
        start_s = (frames_in(self.start_s) + frame) * FRAME_S
        scored = self.probabilities[frame:], self.speech[frame:]
        samples = self.samples[self._sample(frame) :]
        return Chunk(start_s, self.rate, samples, *scored, self.overlaps_next, self.channel)

    def _sample(self, frame: int) -> int:
        # Counted from the start of the stream, so that rounding never adds up.
        origin, step = frames_in(self.start_s), FRAME_S * self.rate
        return round((origin + frame) * step) - round(origin * step)

    def split(self, earliest: int, latest: int) -> tuple["Chunk", "Chunk"]:
        """Cut in the longest pause between two frames, or else overlap at the weakest speech."""
        start, stop = max(runs(~self.speech[earliest:latest]), key=_length, default=(0, 0))
        if stop - start >= _SHORT_PAUSE:
            cut = earliest + (start + stop) // 2
            return self.before(cut), self.after(cut)
        overlap = min(_OVERLAP, (latest - earliest) // 4)
        cut = earliest + overlap
        cut += int(self.probabilities[cut : latest - overlap].argmin())
        return self.before(cut + overlap, overlaps_next=True), self.after(cut - overlap)

    def halves(self) -> tuple["Chunk", "Chunk"]:
        return self.split(len(self.speech) // 4, len(self.speech) * 3 // 4)


def _length(run: tuple[int, int]) -> int:
    return run[1] - run[0]


class Chunker:
    """Cuts one channel, fed in blocks of any size. It holds little more than one chunk."""

    def __init__(
        self,
        rate: int,
        longest_s: float,
        start_s: float = 0,
        channel: int | None = None,
        *,
        keep_all: bool = False,
    ) -> None:
        self._vad, self._framer = Vad(rate), Framer(_FEED_S * rate)
        self._longest = int(min(longest_s, MAX_CHUNK_S) / FRAME_S)
        self._keep_all = keep_all
        self._held = Chunk.empty(start_s, rate, channel)

    @property
    def settled_s(self) -> float:
        """No later chunk will start before this time."""
        return self._held.start_s

    def feed(self, samples: Samples, *, last: bool = False) -> list[Chunk]:
        blocks = [(block, False) for block in self._framer.feed(samples)]
        chunks = []
        for block, is_last in blocks + [(self._framer.rest, True)] * last:
            with one_thread():
                chunks += self.add(block, *self._vad.feed(block, last=is_last), last=is_last)
        return chunks

    def add(
        self, samples: Samples, probabilities: Samples, speech: Verdicts, *, last: bool = False
    ) -> list[Chunk]:
        """As `feed`, for audio that the VAD has already scored."""
        self._held, chunks = self._held.extended(samples, probabilities, speech), []
        while chunk := self._next(last):
            if (self._keep_all or chunk.speech.sum() >= MIN_SPEECH) and chunk.samples.any():
                chunks.append(chunk)
        return chunks

    def _next(self, last: bool) -> Chunk | None:
        """Take the first chunk off what is held, if enough is known to say where it ends."""
        if not self._keep_all:
            speech = self._held.speech
            onset = int(speech.argmax()) if speech.any() else len(speech)
            self._held = self._held.after(max(0, onset - MARGIN))
            if onset == len(speech):
                return None
        held, length = self._held, len(self._held.speech)
        stop = length if last and 0 < length <= self._longest else None
        if not self._keep_all:
            first = LONG_PAUSE.utterances(held.speech[: self._longest])[0]
            stop = min(first.end + MARGIN, length) if first.ended or stop else None
        if stop is not None:
            self._held = held.after(stop)
            return held.before(stop)
        if length <= self._longest:
            return None
        chunk, self._held = held.split(int(self._longest * _MIN_CHUNK_SHARE), self._longest)
        return chunk
