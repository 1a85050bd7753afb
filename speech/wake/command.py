"""Finding the end of what is said after a wake phrase, and its text."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from speech.audio.endpointing import Endpointer
from speech.audio.resampling import Samples
from speech.audio.vad import FRAME_S, Vad, frames_in
from speech.formats.segments import Word
from speech.models.trigger.config import SAMPLE_RATE
from speech.runtime.workers import one_thread
from speech.text.similarity import similarity
from speech.text.words import bare
from speech.wake.events import Command
from speech.wake.history import History
from speech.wake.spotter import Candidate

# From a clip, and the phrase that it opens with if it does, to its words.
Transcribe = Callable[[Samples, str], list[Word]]
# From a clip and its words to whether they end a sentence.
IsFinished = Callable[[Samples, list[Word]], bool]

_RELEASE = 0.35  # the VAD's; higher than for files, since someone is waiting for the end
# That end a command, after a finished sentence and after any other. Longer keeps people waiting.
_END_PAUSE, _THINKING_PAUSE = Endpointer(pause_s=0.67), Endpointer(pause_s=1.5)
_LONGEST_S = 25
_LEAD_S = 0.3  # read before the first speech, and after the last
_TAIL_S = 0.25  # the phrase itself may seem to go on this long after its end
_SHORTEST_S = 0.12
_PAUSE_S = 0.25  # between two stretches of speech in one command
_ALIKE = 0.6  # of the letters, for words to be taken for the phrase


class _Reading(NamedTuple):
    command: Command | None
    is_finished: Callable[[], bool]


class CommandWindow:
    """Open from a wake until its command has ended, or none has begun in time.

    A pause of `pause_s` ends the command. If that is None, the words decide how long one must be.
    """

    def __init__(
        self,
        wake: Candidate,
        history: History,
        transcribe: Transcribe,
        is_finished: IsFinished,
        timeout_s: float,
        pause_s: float | None,
    ) -> None:
        self._wake, self._history = wake, history
        self._transcribe, self._is_finished = transcribe, is_finished
        self._deadline_s = wake.time_s + timeout_s
        self._pause = Endpointer(pause_s) if pause_s else None
        self._readings: dict[tuple[float, float], _Reading] = {}  # by start and end
        self._vad = Vad(SAMPLE_RATE, _RELEASE)
        self._fed_s = self._origin_s = max(0, wake.start_s - 1)
        self._speech = np.zeros(0, bool)  # from the origin on
        self._counts_from = int((wake.end_s - self._origin_s) / FRAME_S)
        self.open = True

    def advance(self) -> Command | None:
        """Take in what the history has gained."""
        with one_thread():
            _, speech = self._vad.feed(self._history.span(self._fed_s, self._history.now_s))
        self._fed_s, self._speech = self._history.now_s, np.concatenate([self._speech, speech])
        self._speech[: self._counts_from] = False
        if not self._speech.any():
            self.open = self._origin_s + len(self._speech) * FRAME_S < self._deadline_s
            return None
        too_long = len(self._speech) - self._speech.argmax() >= frames_in(_LONGEST_S)
        if not too_long and not self._has_ended():
            return None
        command = self.read()
        self.open = not command
        return command

    def _has_ended(self) -> bool:
        if (self._pause or _THINKING_PAUSE).has_ended(self._speech):
            return True
        if not _END_PAUSE.has_ended(self._speech):
            return False
        said = self._said_s(math.inf)
        return not said or (not self._pause and self._reading(*said, math.inf).is_finished())

    def _spans_s(self) -> list[tuple[float, float]]:
        """The start and end of each stretch of speech."""
        found = Endpointer(_PAUSE_S).utterances(self._speech)
        return [(self._origin_s + a * FRAME_S, self._origin_s + b * FRAME_S) for a, b, _ in found]

    def correct(self, candidate: Candidate) -> None:
        """The trigger can fire before the last syllable, and then again, better, after it."""
        wake = self._wake
        soon = candidate.time_s - wake.time_s < 2 * _TAIL_S
        if soon and candidate.phrase == wake.phrase and wake.margin < min(0, candidate.margin):
            self._wake = candidate

    def is_inside(self, candidate: Candidate) -> bool:
        """Whether it is part of the command, as in "computer, lock the computer"."""
        before_s = candidate.start_s - _PAUSE_S - _SHORTEST_S
        spoken = any(start_s < before_s < end_s for start_s, end_s in self._spans_s())
        return spoken and before_s > self._wake.end_s + _TAIL_S

    def read(self, until_s: float = math.inf) -> Command | None:
        """The command in the speech so far, which is then forgotten."""
        said_s = self._said_s(until_s)
        self._speech[:] = False
        return self._reading(*said_s, until_s).command if said_s else None

    def _said_s(self, until_s: float) -> tuple[float, float] | None:
        """The start and end of the speech, if there is more of it than the phrase's own."""
        spans_s = [
            (start_s, min(end_s, until_s))
            for start_s, end_s in self._spans_s()
            if min(end_s, until_s) - max(start_s, self._wake.end_s + _TAIL_S) >= _SHORTEST_S
        ]
        return (spans_s[0][0], spans_s[-1][1]) if spans_s else None

    def _reading(self, start_s: float, end_s: float, until_s: float) -> _Reading:
        """It is kept, so that a pause is waited out without transcribing again."""
        if known := self._readings.get((start_s, end_s)):
            return known
        wake = self._wake
        # In one breath there is nowhere to cut, so the phrase is read too and its words dropped.
        joined = start_s < wake.end_s + _TAIL_S + _LEAD_S
        from_s = max(0, (wake.start_s if joined else start_s) - _LEAD_S)
        clip = self._history.span(from_s, min(end_s + _LEAD_S, until_s))
        heard = self._transcribe(clip, wake.phrase.text if joined else "")
        words = after_phrase(heard, wake.phrase.text, wake.end_s - from_s) if joined else heard
        text, reading = "".join(word.word for word in words).strip(), _Reading(None, lambda: True)
        if bare(text):
            first_s = max(from_s + words[0].start, start_s)
            command = Command(text=text, start=round(first_s, 2), end=round(max(first_s, end_s), 2))
            reading = _Reading(command, functools.cache(lambda: self._is_finished(clip, heard)))
        self._readings = {(start_s, end_s): reading}
        return reading


def after_phrase(words: Sequence[Word], phrase: str, end_s: float) -> list[Word]:
    """Without the words that are the phrase: by their letters, or failing that by their times."""
    letters = [word.word for word in words]
    most = min(len(words), len(phrase.split()) + 3)
    likeness, count = max(
        (
            (similarity(phrase, "".join(letters[first:stop])), -stop)
            for stop in range(1, most + 1)
            for first in range(min(2, stop))  # the cut may have caught a word before it
        ),
        default=(0, 0),
    )
    if likeness >= _ALIKE:
        return list(words[-count:])
    return [word for word in words if (word.start + word.end) / 2 > end_s]
