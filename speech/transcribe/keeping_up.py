"""What `auto` means for live speech: Granite where the machine keeps up, and else Whisper base."""

import time
from typing import Any

import numpy as np

from speech.engines.engine import Engine
from speech.engines.scheduled import ScheduledEngine
from speech.engines.settings import Decoding
from speech.models.granite.model import LANGUAGES
from speech.notices import Notice
from speech.runtime.scheduler import Urgency
from speech.text.languages import language_code

# Base's encoder is timed in Granite's place, so that a slow machine never downloads Granite. Both
# are bound by matrix products, and Granite's takes this many times as long.
_GRANITE_COST = 3.0
_MOST_DELAY_S = 0.35  # that Granite may take over a clip, which is less than a step of dictation
_TRIALS = 3  # the first also prepares the model


def keeping_up(engine: Engine[Any], language: str | None, clip_s: float) -> Engine[Any]:
    """`engine`, unless that is `auto` and Granite would keep someone waiting over such a clip."""
    if engine.name != "auto" or language_code(language or "auto") not in ("auto", *LANGUAGES):
        return engine
    base = engine.engine_for(Decoding())
    model = ScheduledEngine(base, Urgency.LIVE)
    clip = np.random.default_rng(0).normal(0, 0.01, round(clip_s * base.sample_rate))
    for _ in range(_TRIALS):
        started = time.monotonic()
        model.encode([clip.astype(np.float32)])
        if _GRANITE_COST * (time.monotonic() - started) <= _MOST_DELAY_S:
            return engine
    message = "using Whisper base, since this machine is too slow or too busy for Granite"
    Notice("slow_machine", message).log()
    return base
