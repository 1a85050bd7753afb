"""openWakeWord, as a function from 16 kHz audio to wakes."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from speech.audio.resampling import Samples
from speech.evaluation.wake_scores import RATE
from speech.wake.events import Wake

FRAME = 1280  # 80 ms, which openWakeWord asks for
QUIET_S = 1.2  # after a wake


def frames(chunks: Iterable[Samples]) -> Iterator[tuple[float, np.ndarray]]:
    held, done = np.zeros(0, np.int16), 0
    for chunk in chunks:
        held = np.concatenate([held, (chunk.clip(-1, 1) * 32767).astype(np.int16)])
        while len(held) >= FRAME:
            done += FRAME
            yield done / RATE, held[:FRAME]
            held = held[FRAME:]


def openwakeword_scores(chunks: Iterable[Samples]) -> Iterator[tuple[float, float]]:
    """Times and scores from its own model of "alexa". It has none for the other phrases."""
    import openwakeword

    path = Path(openwakeword.__file__).parent / "resources" / "models" / "alexa_v0.1.onnx"
    model = openwakeword.Model([str(path)])
    for time_s, frame in frames(chunks):
        (score,) = model.predict(frame).values()
        yield time_s, float(score)


def wakes_from(scores: Iterable[tuple[float, float]], threshold: float) -> Iterator[Wake]:
    last_s = -QUIET_S
    for time_s, score in scores:
        if score >= threshold:
            if time_s - last_s >= QUIET_S:
                yield Wake(phrase="alexa", time=time_s, score=score)
            last_s = time_s
