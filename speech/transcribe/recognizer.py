"""The public way to transcribe."""

import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from speech.audio.reading import Recording
from speech.engines.ctc_timed import HybridEngine, has_head
from speech.engines.engine import Engine
from speech.engines.options import Keywords, Options, SearchKeywords
from speech.engines.whisper import WhisperEngine
from speech.errors import AudioError, SpeechError
from speech.formats.transcript import Segment, Transcript
from speech.models.checkpoint import trained_model
from speech.models.whisper.checkpoint import find_checkpoint
from speech.models.whisper.model import Whisper
from speech.runtime.device import choose_device, choose_precision
from speech.transcribe import pipeline

Audio = str | os.PathLike[str] | NDArray[Any]


def load(
    model: str | os.PathLike[str] = "base",
    *,
    device: str = "auto",
    precision: str = "auto",
    skip_padding: bool = True,
    ctc: bool = True,
    **decoding: Unpack[SearchKeywords],
) -> "Recognizer":
    """Load Whisper by size, Hugging Face repository or folder, or a file that training wrote.

    `device` is auto, cpu, cuda or cuda:N. `precision` is auto, float32, int8 (CPU) or float16
    (CUDA). With `skip_padding` off, every clip is padded to Whisper's full window. With
    `ctc` off, "base" works without its CTC head. A trained model also takes `search`,
    `ctc_weight`, `lm`, `lm_weight` and `word_bonus`.
    """
    return Recognizer(load_engine(model, device, precision, skip_padding, ctc, decoding))


def load_engine(
    model: str | os.PathLike[str],
    device: str = "auto",
    precision: str = "auto",
    skip_padding: bool = True,
    ctc: bool = True,
    decoding: SearchKeywords | None = None,
) -> Engine[Any]:
    decoding = decoding or {}
    if unknown := set(decoding) - set(SearchKeywords.__annotations__):
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    place = choose_device(device)
    dtype = choose_precision(precision, place)
    given = {name: value for name, value in decoding.items() if value is not None}
    if path := trained_model(model):
        if not skip_padding:
            raise SpeechError("a trained model keeps the padding mode that it was trained with")
        if not ctc:
            raise SpeechError("a trained model needs its CTC head; choose a search instead")
        from speech.engines.birnn import BiRNNEngine

        return BiRNNEngine(path, place, dtype, given)
    if given:
        raise SpeechError(f"{min(given)} is for models from `speech train`, not for Whisper")
    whisper = Whisper(
        find_checkpoint(model if isinstance(model, str) else Path(model)), place, dtype
    )
    kind = HybridEngine if ctc and has_head(whisper) else WhisperEngine
    return kind(whisper, skip_padding=skip_padding)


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
