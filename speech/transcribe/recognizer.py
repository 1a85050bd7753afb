"""The public way to transcribe."""

import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from speech.audio.reading import Recording
from speech.engines.engine import Engine
from speech.engines.loading import load_engine
from speech.engines.options import Keywords, Options, SearchKeywords
from speech.errors import AudioError, SpeechError
from speech.formats.segments import Segment
from speech.formats.transcript import Transcript
from speech.transcribe import pipeline

Audio = str | os.PathLike[str] | NDArray[Any]


def load(
    model: str | os.PathLike[str] = "base",
    *,
    device: str = "auto",
    precision: str = "auto",
    skip_padding: bool = True,
    ctc: bool = True,
    **search: Unpack[SearchKeywords],
) -> "Recognizer":
    """Load Whisper by size, Hugging Face repository or folder, or a file that training wrote.

    `device` is auto, cpu, cuda or cuda:N. `precision` is auto, float32, int8 (CPU) or float16
    (CUDA). With `skip_padding` off, every clip is padded to Whisper's full window. With
    `ctc` off, "base" works without its CTC head. A trained model also takes `search`,
    `ctc_weight`, `lm`, `lm_weight` and `word_bonus`.
    """
    return Recognizer(
        load_engine(
            model, device=device, precision=precision, skip_padding=skip_padding, ctc=ctc, **search
        )
    )


class Recognizer:
    """A loaded model; get one from `speech.load`. Threads may share it.

    Audio is a path, "-" for standard input, or an array with its `sample_rate`. The options are
    `language`, `task`, `initial_prompt`, `hotwords`, `beam_size`, `vad` and `channels`.
    """

    def __init__(self, engine: Engine[Any]) -> None:
        self._engine = engine

    def transcribe(
        self, audio: Audio, *, sample_rate: int | None = None, **options: Unpack[Keywords]
    ) -> Transcript:
        """Transcribe one recording. Raises `AudioError` if it cannot be read."""
        (result,) = self.transcribe_many([audio], sample_rate=sample_rate, **options)
        if isinstance(result, AudioError):
            raise result
        return result

    def transcribe_many(
        self, audio: Iterable[Audio], *, sample_rate: int | None = None, **options: Unpack[Keywords]
    ) -> Iterator[Transcript | AudioError]:
        """Transcribe recordings in shared batches, yielding each one's result or error in order."""
        if isinstance(audio, str | os.PathLike | np.ndarray):
            raise SpeechError("transcribe_many takes a list of recordings; for one, use transcribe")
        for job, segments in self._run(audio, sample_rate, options):
            try:
                yield job.finish(segments)
            except AudioError as error:
                yield error

    def stream(
        self, audio: Audio, *, sample_rate: int | None = None, **options: Unpack[Keywords]
    ) -> Iterator[Segment]:
        """Yield one recording's segments as they finish. Damage is reported as a `UserWarning`."""
        for job, segments in self._run([audio], sample_rate, options):
            for segment in segments:
                job.segments.clear()  # the input may be endless
                job.dropped.clear()
                yield segment
            for message in job.finish(segments).warnings:
                warnings.warn(f"{job.recording.name}: {message}", stacklevel=2)

    def _run(
        self, audio: Iterable[Audio], sample_rate: int | None, options: Keywords
    ) -> Iterator[tuple[pipeline.Job, Iterator[Segment]]]:
        recordings = (Recording(_source(item), sample_rate) for item in audio)
        return pipeline.run(self._engine, recordings, self._engine.resolve(Options(**options)))


def _source(audio: Audio) -> str | Path | NDArray[Any]:
    if isinstance(audio, str | np.ndarray):
        return audio
    if isinstance(audio, os.PathLike):
        return Path(audio)
    raise TypeError(f"audio must be a path or a NumPy array, not {type(audio).__name__}")
