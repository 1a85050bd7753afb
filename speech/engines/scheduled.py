"""An engine as its callers reach it: through its device's scheduler, at their own urgency."""

import functools
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from torch import Tensor

from speech.audio.resampling import Samples
from speech.decoding.stepping import Abandoned
from speech.engines.ctc_times import CtcFrames
from speech.engines.engine import Engine, Recognition
from speech.engines.settings import Decoding
from speech.runtime.device import free_bytes
from speech.runtime.scheduler import Call, Item, Urgency, scheduler_for

Result = TypeVar("Result")
_UNDECIDED = Decoding()
_EACH_PATH = ("en", "nl")  # Granite and base's CTC head have the first, and not the second


class EncodedClip(NamedTuple):
    state: Any  # the engine's own
    duration_s: float
    source: tuple[Engine[Any], Samples] | None = None  # what encoded it, and from what


@dataclass
class ScheduledEngine:
    """Its methods take any number of clips, and wait. Once `cancel` is set they raise.

    Each clip goes to the engine that its settings call for, which encodes it if another one did.
    """

    engine: Engine[Any]
    urgency: Urgency = Urgency.ORDINARY
    cancel: threading.Event | None = None

    def start_encoding(
        self, clips: Sequence[Samples], decoding: Decoding = _UNDECIDED
    ) -> Call[EncodedClip]:
        """This one does not wait. Ask the call for its results, or close it."""
        return self._start_encoding(self.engine.engine_for(decoding), clips)

    def encode(
        self, clips: Sequence[Samples], decoding: Decoding = _UNDECIDED
    ) -> list[EncodedClip]:
        return self.start_encoding(clips, decoding).results() if clips else []

    def detect_language(self, clips: Sequence[EncodedClip]) -> list[dict[str, float]]:
        return self._each("detect", lambda engine, it: engine.detect_language(it), clips)

    def ctc_frames(self, clips: Sequence[EncodedClip]) -> list[CtcFrames]:
        return self._each("frames", lambda engine, it: engine.ctc_frames(it), clips)

    def score(self, clip: EncodedClip, texts: Sequence[str], language: str) -> list[Tensor]:
        def score(engine: Engine[Any], batch: Sequence[Any]) -> list[list[Tensor]]:
            return [engine.score(batch[0], texts, language)]

        return self._each(score, score, [clip])[0]

    def run(self, work: Callable[[Samples], Result], clip: Samples) -> Result:
        """Other work with the engine's model, which waits for its turn as the rest does."""
        durations_s = [len(clip) / self.engine.sample_rate]
        return self._submit(
            self.engine, work, lambda batch, _: [work(*batch)], [clip], durations_s, [None]
        ).results()[0]

    def decode(
        self, clips: Sequence[EncodedClip | Samples], settings: Sequence[Decoding]
    ) -> list[Recognition]:
        """The settings have one beam size."""
        places: defaultdict[Engine[Any], list[int]] = defaultdict(list)
        for place, decoding in enumerate(settings):
            places[self.engine.engine_for(decoding)].append(place)
        found: dict[int, Recognition] = {}
        for engine, own in places.items():
            encoded = self._encoded_by(engine, [clips[at] for at in own])
            results = self._decode(engine, encoded, [settings[at] for at in own])
            found.update(zip(own, results, strict=True))
        return [found[place] for place in range(len(clips))]

    def batch_size(self, duration_s: float, decoding: Decoding | None = None) -> int:
        engine = self.engine.engine_for(decoding or _UNDECIDED)
        return engine.batch_size(free_bytes(engine.device), duration_s, decoding)

    def warm_up(self, decoding: Decoding = _UNDECIDED) -> None:
        """Download, load and prepare whatever clips with those settings may need."""
        noise = np.random.default_rng(0).normal(0, 0.01, self.engine.sample_rate)
        clips = self.encode([noise.astype(np.float32)], decoding)
        languages = [decoding.language]
        if not decoding.language:
            self.detect_language(clips)
            known = self.engine.capabilities.languages
            languages = [code for code in _EACH_PATH if code in known] or [known[0]]
        self.decode(clips * len(languages), [replace(decoding, language=it) for it in languages])

    def check_cancel(self) -> None:
        if self.cancel and self.cancel.is_set():
            raise CancelledError

    def _start_encoding(self, engine: Engine[Any], clips: Sequence[Samples]) -> Call[EncodedClip]:
        def encode(batch: Sequence[Samples], _: Abandoned) -> list[EncodedClip]:
            return [
                EncodedClip(state, len(clip) / engine.sample_rate, (engine, clip))
                for state, clip in zip(engine.encode(batch), batch, strict=True)
            ]

        durations_s = [len(clip) / engine.sample_rate for clip in clips]
        return self._submit(engine, "encode", encode, clips, durations_s, [None] * len(clips))

    def _encoded_by(
        self, engine: Engine[Any], clips: Sequence[EncodedClip | Samples]
    ) -> list[EncodedClip]:
        ready, others = dict[int, EncodedClip](), dict[int, Samples]()
        for at, clip in enumerate(clips):
            if not isinstance(clip, EncodedClip):
                others[at] = clip
            elif clip.source and clip.source[0] is not engine:
                others[at] = clip.source[1]
            else:
                ready[at] = clip
        if others:
            found = self._start_encoding(engine, list(others.values())).results()
            ready.update(zip(others, found, strict=True))
        return [ready[at] for at in range(len(clips))]

    def _decode(
        self, engine: Engine[Any], clips: Sequence[EncodedClip], settings: Sequence[Decoding]
    ) -> list[Recognition]:
        def decode(batch: Sequence[tuple[Any, Decoding]], abandoned: Abandoned) -> list[Any]:
            states, own = zip(*batch, strict=True)
            return engine.decode(states, own, abandoned)

        kind = "decode", *{decoding.beam_size for decoding in settings}
        pairs = [(clip.state, own) for clip, own in zip(clips, settings, strict=True)]
        durations_s = [clip.duration_s for clip in clips]
        return self._submit(engine, kind, decode, pairs, durations_s, settings).results()

    def _each(
        self,
        kind: Hashable,
        work: Callable[[Engine[Any], Sequence[Any]], list[Result]],
        clips: Sequence[EncodedClip],
    ) -> list[Result]:
        if not clips:
            return []
        engine, durations_s = self.engine.engine_for(_UNDECIDED), [it.duration_s for it in clips]
        states = [clip.state for clip in self._encoded_by(engine, clips)]
        settings = [_UNDECIDED] * len(clips)
        return self._submit(
            engine, kind, lambda batch, _: work(engine, batch), states, durations_s, settings
        ).results()

    def _submit(
        self,
        engine: Engine[Any],
        kind: Hashable,
        work: Callable[[Sequence[Any], Abandoned], list[Result]],
        values: Sequence[Any],
        durations_s: Sequence[float],
        settings: Sequence[Decoding | None],
    ) -> Call[Result]:
        size = functools.partial(engine.batch_size, free_bytes(engine.device))
        items = map(Item, values, durations_s, map(size, durations_s, settings))
        call = Call((id(engine), kind), work, self.urgency, self.cancel)
        return scheduler_for(engine.device).submit(call, list(items))
