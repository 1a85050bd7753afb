"""The public way to transcribe."""

import io
import os
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Unpack

from speech.audio.reading import Audio, Recording
from speech.engines.engine import Engine
from speech.engines.loading import load_engine
from speech.engines.scheduled import ScheduledEngine
from speech.engines.settings import Decoding, SearchKeywords, check_keywords
from speech.errors import AudioError, SpeechError
from speech.formats.corrections import Corrections
from speech.formats.segments import Segment
from speech.formats.transcript import Transcript
from speech.runtime.scheduler import Urgency
from speech.transcribe import pipeline
from speech.transcribe.live import LiveSession
from speech.transcribe.options import Keywords, OnProgress, Options
from speech.transcribe.pipeline import Transcription


def load(
    model: str | os.PathLike[str] = "auto",
    *,
    device: str = "auto",
    precision: str = "auto",
    skip_padding: bool = True,
    ctc: bool = True,
    batch_size: int | None = None,
    **search: Unpack[SearchKeywords],
) -> "Recognizer":
    """Load a model by name, Hugging Face repository or folder, or a file that training wrote.

    "auto" is Granite for its languages and Whisper "base" for the others, each loaded when it is
    first needed. `device` is auto, cpu, cuda or cuda:N. `precision` is auto, float32, int8 (CPU)
    or float16 (CUDA). With `skip_padding` off, Whisper pads every clip to its full window. With
    `ctc` off, "base" works without its CTC head. `batch_size` is how many clips go through the
    model at once; by default the device's free memory decides. A trained model also takes
    `search`, `ctc_weight`, `lm`, `lm_weight` and `word_bonus`.
    """
    return Recognizer(
        load_engine(
            model,
            device=device,
            precision=precision,
            skip_padding=skip_padding,
            ctc=ctc,
            batch_size=batch_size,
            **search,
        )
    )


class Recognizer:
    """A loaded model; get one from `speech.load`. Threads may share it.

    Audio is a path, "-" for standard input, a file's bytes or a binary file object. With
    `sample_rate`, it is an array, a tensor or an iterable of them. The options are `language`,
    `task`, `initial_prompt`, `hotwords`, `beam_size`, `vad`, `channels`, `speakers`,
    `speaker_names`, `speaker_model`, `voices`, `clean` and `glossary`. `progress` is called with
    the seconds done and the seconds in all, or None. Once the `threading.Event` given as `cancel`
    is set, the work stops with `concurrent.futures.CancelledError`.
    """

    def __init__(self, engine: Engine[Any]) -> None:
        self._engine = engine

    def transcribe(
        self, audio: Audio, *, sample_rate: int | None = None, **options: Unpack[Keywords]
    ) -> Transcript:
        """Transcribe one recording. Raises `AudioError` if it cannot be read."""
        return next(self._run([audio], sample_rate, options)).result()

    def transcribe_many(
        self, audio: Iterable[Audio], *, sample_rate: int | None = None, **options: Unpack[Keywords]
    ) -> Iterator[Transcript | AudioError]:
        """Transcribe recordings in shared batches, yielding each one's result or error in order."""
        for transcription in self.stream_many(audio, sample_rate=sample_rate, **options):
            try:
                yield transcription.result()
            except AudioError as error:
                yield error

    def stream(
        self, audio: Audio, *, sample_rate: int | None = None, **options: Unpack[Keywords]
    ) -> Iterator[Segment]:
        """Yield one recording's segments as they finish. Damage is reported as a `UserWarning`."""
        recording = _recording(audio, sample_rate)
        transcription = next(self._run([recording], sample_rate, options, endless=True))
        yield from transcription
        transcription.result()
        for notice in recording.warnings:
            warnings.warn(notice.about(recording.name), stacklevel=2)

    def stream_many(
        self,
        audio: Iterable["Audio | Recording"],
        *,
        sample_rate: int | None = None,
        **options: Unpack[Keywords],
    ) -> Iterator[Transcription]:
        """For each recording, an iterable of its segments, whose `result()` is its transcript."""
        if isinstance(audio, str | os.PathLike | bytes | io.IOBase) or hasattr(audio, "shape"):
            raise SpeechError("this takes a list of recordings; for one, use transcribe")
        return self._run(audio, sample_rate, options)

    def align(
        self,
        audio: "Audio | Recording",
        text: str | os.PathLike[str],
        *,
        sample_rate: int | None = None,
        language: str | None = None,
        keep_cues: bool = False,
        omit_missing: bool = False,
        clean: bool = False,
        glossary: str | os.PathLike[str] | None = None,
        progress: OnProgress | None = None,
        cancel: threading.Event | None = None,
    ) -> Transcript:
        """Time every word of `text`: a string of text, SRT, WebVTT or ASS, or a file's `Path`.

        Each word also has `missing`, which is true if it was not heard. With `keep_cues`, the
        segments are the cues, and rendering gives the same subtitles with new times. Raises
        `SpeechError` if the text is not what is said.
        """
        from speech.transcribe.aligning.aligner import align

        return align(
            ScheduledEngine(self._engine, cancel=cancel),
            _recording(audio, sample_rate),
            text,
            # `auto` would load the best model for that language, which English does not need.
            self._engine.engine_for(Decoding()).resolve(Decoding(language=language)).language,
            progress,
            corrections=Corrections.of(clean, glossary),
            keep_cues=keep_cues,
            omit_missing=omit_missing,
        )

    def live(
        self, *, sample_rate: int, pause_s: float | None = None, **options: Unpack[Keywords]
    ) -> LiveSession:
        """Begin a session that is fed audio as it is spoken, and answers with words at once.

        A pause of `pause_s` ends a sentence; by default that is about half a second.
        """
        model = ScheduledEngine(self._engine, Urgency.LIVE, options.get("cancel"))
        return LiveSession(model, self._options(options), sample_rate, pause_s)

    def _options(self, keywords: Keywords) -> Options:
        check_keywords(keywords, ["sample_rate"], Keywords)
        others = "word_timestamps", "progress", "cancel"
        given: dict[str, Any] = {name: it for name, it in keywords.items() if name not in others}
        options = Options.of(**given)
        return replace(options, decoding=self._engine.resolve(options.decoding))

    def _run(
        self,
        audio: Iterable["Audio | Recording"],
        sample_rate: int | None,
        keywords: Keywords,
        *,
        endless: bool = False,
    ) -> Iterator[Transcription]:
        options, model = (
            self._options(keywords),
            ScheduledEngine(self._engine, cancel=keywords.get("cancel")),
        )
        recordings: Iterable[Recording] = (_recording(item, sample_rate) for item in audio)
        recordings = list(recordings) if isinstance(audio, Sequence) else recordings
        progress = keywords.get("progress")
        return pipeline.run(model, recordings, options, progress, prompt=endless, keep=not endless)


def _recording(audio: "Audio | Recording", sample_rate: int | None) -> Recording:
    if isinstance(audio, int):  # which a recording would take for a file's descriptor
        raise TypeError("audio must be a path, bytes, a binary file or an array, not int")
    return audio if isinstance(audio, Recording) else Recording(audio, sample_rate)
