"""openWakeWord and PocketSphinx, as functions from 16 kHz audio to wakes."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from speech.audio.resampling import Samples
from speech.evaluation.wake_scores import RATE
from speech.wake.events import Wake

FRAME = 1280  # 80 ms, which openWakeWord asks for
OPENWAKEWORD_THRESHOLD = 0.5  # its authors' advice
QUIET_S = 1.2  # after a wake


def frames(chunks: Iterable[Samples]) -> Iterator[tuple[float, np.ndarray]]:
    held, done = np.zeros(0, np.int16), 0
    for chunk in chunks:
        held = np.concatenate([held, (chunk.clip(-1, 1) * 32767).astype(np.int16)])
        while len(held) >= FRAME:
            done += FRAME
            yield done / RATE, held[:FRAME]
            held = held[FRAME:]


def openwakeword(chunks: Iterable[Samples]) -> Iterator[Wake]:
    """Its own model of "alexa". The package has none for the other phrases."""
    import openwakeword

    path = Path(openwakeword.__file__).parent / "resources" / "models" / "alexa_v0.1.onnx"
    model, last_s = openwakeword.Model([str(path)]), -QUIET_S
    for time_s, frame in frames(chunks):
        (score,) = model.predict(frame).values()
        if score >= OPENWAKEWORD_THRESHOLD:
            if time_s - last_s >= QUIET_S:
                yield Wake(phrase="alexa", time=time_s, score=float(score))
            last_s = time_s


def pocketsphinx(
    chunks: Iterable[Samples], phrases: Sequence[str], threshold: float, folder: Path
) -> Iterator[Wake]:
    from pocketsphinx import Decoder

    listing = folder / "keyphrases.txt"
    listing.write_text("".join(f"{phrase} /{threshold:e}/\n" for phrase in phrases))
    decoder = Decoder(lm=None, kws=str(listing), loglevel="FATAL")
    decoder.start_utt()
    for time_s, frame in frames(chunks):
        decoder.process_raw(frame.tobytes())
        if found := decoder.hyp():
            yield from (Wake(phrase=p, time=time_s, score=1) for p in phrases if p in found.hypstr)
            decoder.end_utt()
            decoder.start_utt()
