"""Listening to one stream: it is fed audio, and gives back events."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from speech.audio.conversion import LiveInput
from speech.audio.endpointing import check_pause
from speech.audio.framing import Framer
from speech.audio.resampling import Samples
from speech.engines.engine import Engine
from speech.engines.settings import Decoding, listed
from speech.errors import SpeechError
from speech.formats.corrections import Corrections
from speech.models.trigger.config import SAMPLE_RATE
from speech.wake.command import CommandWindow
from speech.wake.confirmation import Confirmer
from speech.wake.events import Event, Wake
from speech.wake.history import History
from speech.wake.reading import CommandReader
from speech.wake.spotter import BLOCK, Candidate, Spotter, closing_blocks
from speech.wake.triggers import Triggers

_OVERLAP_S = 0.1  # that two phrases in a row may seem to have
_LONGEST_WAIT_S = 600
_SENSITIVITY_SPAN = 8.0  # in log-odds, from a sensitivity of 0 to one of 1
# The trigger often fires before a phrase's last sound is over. So a candidate whose log-odds are
# this near the bar is confirmed again, a little later, and the mean decides.
_UNSURE, _SECOND_LOOK_S = 3.0, 0.3

State = Literal["idle", "listening", "awake", "transcribing"]


@dataclass(frozen=True)
class WakeOptions:
    sensitivity: float = 0.5
    timeout_s: float = 5  # for a command to begin
    language: str = "en"  # of the commands
    pause_s: float | None = None  # that ends a command; None lets its words decide
    hotwords: Sequence[str] = ()
    follow_up_s: float = 0  # for a further command to begin, with no phrase
    corrections: Corrections = field(default_factory=Corrections)

    def __post_init__(self) -> None:
        if not 0 <= self.sensitivity <= 1:
            raise SpeechError(f"the sensitivity must be 0 to 1, not {self.sensitivity}")
        if not 0 < self.timeout_s <= _LONGEST_WAIT_S:
            raise SpeechError(
                f"the timeout must be above 0 and at most {_LONGEST_WAIT_S} seconds, "
                f"not {self.timeout_s}"
            )
        if not 0 <= self.follow_up_s <= _LONGEST_WAIT_S:
            raise SpeechError(
                f"the follow-up must be 0 to {_LONGEST_WAIT_S} seconds, not {self.follow_up_s}"
            )
        check_pause(self.pause_s)

    @property
    def decoding(self) -> Decoding:
        hotwords = [*listed(self.hotwords), *self.corrections.glossary.terms]
        return Decoding(language=self.language, hotwords=hotwords)


class _FirstLook(NamedTuple):
    candidate: Candidate
    odds: float
    time_s: float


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
        self._reader = engine and CommandReader(engine, options.decoding, options.corrections)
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
        self._unsure: list[_FirstLook] = []
        self._woke_s = -math.inf
        self.level_db = -math.inf

    @property
    def state(self) -> State:
        if self._reader and self._reader.busy:
            return "transcribing"
        return "awake" if self._window else "listening"

    def feed(self, samples: Any) -> list[Event]:
        """The events that `samples`, (T,) or (T, channels), complete."""
        blocks = self._framer.feed(self._input.feed(samples))
        return [event for block in blocks for event in self._hear(block)]

    def catch_up(self, samples: Any) -> list[Event]:
        """As `feed`, and far cheaper for seconds of audio. Scores differ by their rounding."""
        blocks = self._framer.feed(self._input.feed(samples))
        found = [each.feed_together(blocks) for each in self._spotters if len(blocks)]
        heard = zip(blocks, *found, strict=True)
        return [event for block, *lists in heard for event in self._advance(block, lists)]

    def finish(self) -> list[Event]:
        """The events that the end of the stream completes."""
        blocks = [*self._framer.feed(self._input.finish()), *closing_blocks(self._framer.rest)]
        events = [event for block in blocks for event in self._hear(block)]
        while self._unsure:
            events += self._hear(np.zeros(BLOCK, np.float32))
        command = self._window.read() if self._window else None
        return [*events, command] if command else events

    def _hear(self, block: Samples) -> list[Event]:
        return self._advance(block, [each.feed(block) for each in self._spotters])

    def _advance(self, block: Samples, found: list[list[Candidate]]) -> list[Event]:
        """`found` has each spotter's candidates in the block."""
        self.level_db = 10 * math.log10(float(np.square(block).mean()) + 1e-12)
        self._history.add(block)
        candidates = [candidate for each in found for candidate in each]
        events: list[Event | None] = []
        if self._window:
            events.append(self._window.advance())
            self._window = self._window if self._window.open else None
        for candidate in sorted(candidates, key=lambda candidate: -candidate.margin):
            events += self._consider(candidate)
        while self._unsure and self._history.now_s >= self._unsure[0].time_s + _SECOND_LOOK_S:
            candidate, odds, _ = self._unsure.pop(0)
            events += self._consider(candidate, odds)
        return [event for event in events if event]

    def _consider(
        self, candidate: Candidate, first_odds: float | None = None
    ) -> list[Event | None]:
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
            if first_odds is not None:
                odds = (odds + first_odds) / 2
            elif abs(odds - self._bar) < _UNSURE:
                self._unsure.append(_FirstLook(candidate, odds, self._history.now_s))
                return []
        if odds < self._bar:
            return []
        command = window.read(until_s=candidate.start_s - 0.2) if window else None
        self._woke_s = candidate.end_s - _OVERLAP_S
        if self._reader:
            waits_s = self._options.timeout_s, self._options.pause_s, self._options.follow_up_s
            self._window = CommandWindow(candidate, self._history, self._reader, *waits_s)
        time_s, score = round(candidate.time_s, 2), round(1 / (1 + math.exp(-odds)), 4)
        return [command, Wake(phrase=candidate.phrase.text, time=time_s, score=score)]
