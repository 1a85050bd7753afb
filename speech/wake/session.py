"""Listening to one stream: it is fed audio, and gives back events."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from speech.audio.conversion import LiveInput
from speech.audio.framing import Framer
from speech.audio.reading import Recording
from speech.audio.resampling import Samples
from speech.engines.engine import Engine
from speech.engines.scheduled import ScheduledEngine
from speech.engines.settings import Decoding
from speech.errors import SpeechError
from speech.formats.segments import Word
from speech.models.trigger.config import SAMPLE_RATE
from speech.runtime.scheduler import Urgency
from speech.transcribe import pipeline
from speech.transcribe.options import Options, Selection
from speech.wake.command import CommandWindow
from speech.wake.confirmation import Confirmer
from speech.wake.events import Command, Wake
from speech.wake.hesitation import seems_finished
from speech.wake.history import History
from speech.wake.spotter import BLOCK, Candidate, Spotter, closing_blocks
from speech.wake.triggers import Triggers

_OVERLAP_S = 0.1  # that two phrases in a row may seem to have
_PAUSES_S = (0.3, 10)  # a shorter one is found between any two words
_SENSITIVITY_SPAN = 8.0  # in log-odds, from a sensitivity of 0 to one of 1

State = Literal["idle", "listening", "awake", "transcribing"]


@dataclass(frozen=True)
class WakeOptions:
    sensitivity: float = 0.5
    timeout_s: float = 5  # for a command to begin
    language: str = "en"  # of the commands
    pause_s: float | None = None  # that ends a command; None lets its words decide
    hotwords: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not 0 <= self.sensitivity <= 1:
            raise SpeechError(f"the sensitivity must be 0 to 1, not {self.sensitivity}")
        if not 0 < self.timeout_s < math.inf:
            raise SpeechError(
                f"the timeout must be a number of seconds above 0, not {self.timeout_s}"
            )
        if self.pause_s is not None and not _PAUSES_S[0] <= self.pause_s <= _PAUSES_S[1]:
            raise SpeechError(
                f"the pause must be {_PAUSES_S[0]} to {_PAUSES_S[1]} seconds, not {self.pause_s}"
            )


class WakeSession:
    """Without a `confirmer` the triggers decide alone, and without an `engine` there are no
    commands. The events depend on the audio alone, and not on how it is cut into blocks.
    """

    def __init__(
        self,
        triggers: Triggers,
        confirmer: Confirmer | None,
        engine: Engine[Any] | None,
        options: WakeOptions,
        sample_rate: int = SAMPLE_RATE,
    ) -> None:
        self._confirmer, self._options = confirmer, options
        self._model = ScheduledEngine(engine, Urgency.LIVE) if engine else None
        self._bar = (0.5 - options.sensitivity) * _SENSITIVITY_SPAN
        self._spotters = []
        for model, phrases in triggers:
            alone, confirmed = model.config.threshold, model.config.candidate_threshold
            # Each candidate costs a confirmation, so that threshold moves only half as far.
            threshold = confirmed + self._bar / 2 if confirmer else alone + self._bar
            self._spotters.append(Spotter(model, phrases, threshold, alone))
        self._input, self._framer = LiveInput(sample_rate, SAMPLE_RATE), Framer(BLOCK)
        self._history = History()
        self._window: CommandWindow | None = None
        self._woke_s = -math.inf
        self.state: State = "listening"
        self.level_db = -math.inf

    def feed(self, samples: Any) -> list[Wake | Command]:
        """The events that `samples`, (T,) or (T, channels), complete."""
        blocks = self._framer.feed(self._input.feed(samples))
        return [event for block in blocks for event in self._hear(block)]

    def finish(self) -> list[Wake | Command]:
        """The events that the end of the stream completes."""
        blocks = [*self._framer.feed(self._input.finish()), *closing_blocks(self._framer.rest)]
        events = [event for block in blocks for event in self._hear(block)]
        command = self._window.read() if self._window else None
        return [*events, command] if command else events

    def _hear(self, block: Samples) -> list[Wake | Command]:
        self.level_db = 10 * math.log10(float(np.square(block).mean()) + 1e-12)
        self._history.add(block)
        candidates = [candidate for each in self._spotters for candidate in each.feed(block)]
        events: list[Wake | Command | None] = []
        if self._window:
            events.append(self._window.advance())
            self._window = self._window if self._window.open else None
        for candidate in sorted(candidates, key=lambda candidate: -candidate.margin):
            events += self._consider(candidate)
        self.state = "awake" if self._window else "listening"
        return [event for event in events if event]

    def _consider(self, candidate: Candidate) -> list[Wake | Command | None]:
        """Nothing, or the command that the candidate cuts short, and its wake."""
        window = self._window
        if candidate.start_s < self._woke_s:  # the same utterance again
            if window:
                window.correct(candidate)
            return []
        if window and window.is_inside(candidate):
            return []
        odds = candidate.margin
        if self._confirmer:
            odds = self._confirmer.odds(candidate, self._history)
        if odds < self._bar:
            return []
        command = window.read(until_s=candidate.start_s - 0.2) if window else None
        self._woke_s = candidate.end_s - _OVERLAP_S
        if self._model:
            self._window = CommandWindow(
                candidate,
                self._history,
                self._transcribe,
                self._is_finished,
                self._options.timeout_s,
                self._options.pause_s,
            )
        time_s, score = round(candidate.time_s, 2), round(1 / (1 + math.exp(-odds)), 4)
        return [command, Wake(phrase=candidate.phrase.text, time=time_s, score=score)]

    def _transcribe(self, samples: Samples, phrase: str) -> list[Word]:
        assert self._model
        self.state = "transcribing"
        # Told of the phrase, Whisper writes it whole, and leaves no syllable of it in the command.
        hint = f"{phrase[:1].upper()}{phrase[1:]}," if phrase else ""
        options = Options(self._decoding(hint), Selection(vad=False))
        recording = Recording(samples, SAMPLE_RATE)
        transcript = next(pipeline.run(self._model, [recording], options)).result()
        for warning in recording.warnings:
            warning.log()
        return [word for segment in transcript.segments for word in segment.words]

    def _is_finished(self, samples: Samples, words: list[Word]) -> bool:
        assert self._model
        return seems_finished(self._model, samples, words, self._decoding("").language)

    def _decoding(self, hint: str) -> Decoding:
        assert self._model
        engine, options = self._model.engine, self._options
        prompt = engine.prompt_tail(hint)
        return engine.resolve(
            Decoding(language=options.language, hotwords=options.hotwords, initial_prompt=prompt)
        )
