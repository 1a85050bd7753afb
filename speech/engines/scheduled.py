"""An engine as its callers reach it: through its device's scheduler, at their own urgency."""

import functools
import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from torch import Tensor

from speech.audio.resampling import Samples
from speech.decoding.stepping import Abandoned
from speech.engines.ctc_times import CtcFrames
from speech.engines.engine import Engine, Recognition
from speech.engines.settings import Decoding
from speech.runtime.device import free_bytes
from speech.runtime.scheduler import Call, Item, Urgency, scheduler_for

Result = TypeVar("Result")


class EncodedClip(NamedTuple):
    state: Any  # the engine's own
    duration_s: float


@dataclass
class ScheduledEngine:
    """Its methods take any number of clips, and wait. Once `cancel` is set they raise."""

    engine: Engine[Any]
    urgency: Urgency = Urgency.ORDINARY
    cancel: threading.Event | None = None

    def start_encoding(self, clips: Sequence[Samples]) -> Call[EncodedClip]:
        """This one does not wait. Ask the call for its results, or close it."""
        engine = self.engine

        def encode(batch: Sequence[Samples], _: Abandoned) -> list[EncodedClip]:
            durations_s = (len(clip) / engine.sample_rate for clip in batch)
            return list(map(EncodedClip, engine.encode(batch), durations_s))

        durations_s = [len(clip) / engine.sample_rate for clip in clips]
        return self._submit("encode", encode, clips, durations_s, [None] * len(clips))

    def encode(self, clips: Sequence[Samples]) -> list[EncodedClip]:
        return self.start_encoding(clips).results()

    def detect_language(self, clips: Sequence[EncodedClip]) -> list[dict[str, float]]:
        return self._each("detect", self.engine.detect_language, clips)

    def ctc_frames(self, clips: Sequence[EncodedClip]) -> list[CtcFrames]:
        return self._each("frames", self.engine.ctc_frames, clips)

    def score(self, clip: EncodedClip, texts: Sequence[str], language: str) -> list[Tensor]:
        def score(batch: Sequence[Any]) -> list[list[Tensor]]:
            return [self.engine.score(batch[0], texts, language)]

        return self._each(score, score, [clip])[0]

    def decode(
        self, clips: Sequence[EncodedClip], settings: Sequence[Decoding]
    ) -> list[Recognition]:
        """The settings have one beam size."""

        def decode(batch: Sequence[tuple[Any, Decoding]], abandoned: Abandoned) -> list[Any]:
            states, own = zip(*batch, strict=True)
            return self.engine.decode(states, own, abandoned)

        kind = "decode", *{decoding.beam_size for decoding in settings}
        pairs = [(clip.state, own) for clip, own in zip(clips, settings, strict=True)]
        return self._submit(kind, decode, pairs, [c.duration_s for c in clips], settings).results()

    def batch_size(self, duration_s: float, decoding: Decoding | None = None) -> int:
        return self.engine.batch_size(free_bytes(self.engine.device), duration_s, decoding)

    def check_cancel(self) -> None:
        if self.cancel and self.cancel.is_set():
            raise CancelledError

    def _each(
        self,
        kind: Hashable,
        work: Callable[[Sequence[Any]], list[Result]],
        clips: Sequence[EncodedClip],
    ) -> list[Result]:
        states, durations_s = [clip.state for clip in clips], [clip.duration_s for clip in clips]
        settings = [Decoding()] * len(clips)
        return self._submit(kind, lambda it, _: work(it), states, durations_s, settings).results()

    def _submit(
        self,
        kind: Hashable,
        work: Callable[[Sequence[Any], Abandoned], list[Result]],
        values: Sequence[Any],
        durations_s: Sequence[float],
        settings: Sequence[Decoding | None],
    ) -> Call[Result]:
        size = functools.partial(self.engine.batch_size, free_bytes(self.engine.device))
        items = map(Item, values, durations_s, map(size, durations_s, settings))
        call = Call((id(self.engine), kind), work, self.urgency, self.cancel)
        return scheduler_for(self.engine.device).submit(call, list(items))
