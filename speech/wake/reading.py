"""Turning a command's audio into its text."""

from dataclasses import replace
from typing import Any

from speech.audio.reading import Recording
from speech.audio.resampling import Samples
from speech.engines.engine import Engine
from speech.engines.scheduled import ScheduledEngine
from speech.engines.settings import Decoding
from speech.formats.corrections import Corrections
from speech.formats.segments import Word
from speech.models.trigger.config import SAMPLE_RATE
from speech.runtime.scheduler import Urgency
from speech.transcribe import pipeline
from speech.transcribe.options import Options, Selection
from speech.wake.hesitation import seems_finished


class CommandReader:
    def __init__(self, engine: Engine[Any], decoding: Decoding, corrections: Corrections) -> None:
        self._model, self._corrections = ScheduledEngine(engine, Urgency.LIVE), corrections
        self._decoding = engine.resolve(decoding)
        self.busy = False

    def transcribe(self, clip: Samples, phrase: str) -> list[Word]:
        """`phrase` is what the clip opens with, if it does."""
        # Told of the phrase, Whisper writes it whole, and leaves no syllable of it in the command.
        hint = f"{phrase[:1].upper()}{phrase[1:]}," if phrase else ""
        prompt = self._model.engine.engine_for(self._decoding).prompt_tail(hint)
        decoding = replace(self._decoding, initial_prompt=prompt, optional_prompt=True)
        recording, options = Recording(clip, SAMPLE_RATE), Options(decoding, Selection(vad=False))
        self.busy = True
        transcript = next(pipeline.run(self._model, [recording], options)).result()
        self.busy = False
        return [word for segment in transcript.segments for word in segment.words]

    def is_finished(self, clip: Samples, words: list[Word]) -> bool:
        """Whether the clip's words end a sentence."""
        return seems_finished(self._model, clip, words, self._decoding.language)

    def corrected(self, text: str) -> str:
        return self._corrections.text(text, self._decoding.language)
