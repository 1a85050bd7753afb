"""Finding the end of what is said after a wake phrase, and its text."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from speech.audio.endpointing import Endpointer
from speech.audio.vad import FRAME_S, frames_in
from speech.formats.segments import Word
from speech.text.similarity import similarity
from speech.text.words import bare, ends_sentence
from speech.wake.events import Command, Timeout
from speech.wake.history import History
from speech.wake.reading import CommandReader
from speech.wake.spotter import Candidate
from speech.wake.talker import Talker

# That end a command, after a finished sentence and after any other. Longer keeps people waiting.
_END_PAUSE, _THINKING_PAUSE = Endpointer(pause_s=0.67), Endpointer(pause_s=1.5)
_LONGEST_S = 25
_LEAD_S = 0.3  # read before the first speech, unless another voice is there, and after the last
_TAIL_S = 0.25  # the phrase itself may seem to go on this long after its end
_SHORTEST_S = 0.12
_PAUSE_S = 0.25  # between two stretches of speech in one command
_ALIKE = 0.6  # of the letters, for words to be taken for the phrase


class _Reading(NamedTuple):
    command: Command | None
    is_finished: Callable[[], bool]


class CommandWindow:
    """Open from a wake until its last command has ended, or none has begun in time.

    A pause of `pause_s` ends a command. If that is None, the words decide how long one must be.
    Another command may then begin within `follow_up_s`.
    """

    def __init__(
        self,
        wake: Candidate,
        history: History,
        reader: CommandReader,
        timeout_s: float,
        pause_s: float | None,
        follow_up_s: float,
    ) -> None:
        self._wake, self._history, self._reader = wake, history, reader
        self._deadline_s, self._follow_up_s = wake.time_s + timeout_s, follow_up_s
        self._pause = Endpointer(pause_s) if pause_s else None
        self._readings: dict[tuple[float, float], _Reading] = {}  # by start and end
        self._talker = Talker(history, wake.start_s, wake.end_s)
        self._since_s = wake.end_s  # earlier speech is done with
        self._speech = np.zeros(0, bool)  # in the talker's frames
        self.open = True

    def advance(self) -> Command | Timeout | None:
        """Take in what the history has gained."""
        self._speech = self._talker.advance(self._since_s)
        if not self._speech.any():
            self.open = self._history.now_s < self._deadline_s
            return None if self.open else Timeout(time=round(self._history.now_s, 2))
        too_long = len(self._speech) - self._speech.argmax() >= frames_in(_LONGEST_S)
        if not too_long and not self._has_ended():
            return None
        if command := self.read():
            self._deadline_s = self._history.now_s + self._follow_up_s
            self.open = self._follow_up_s > 0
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
        found, origin_s = Endpointer(_PAUSE_S).utterances(self._speech), self._talker.origin_s
        return [(origin_s + a * FRAME_S, origin_s + b * FRAME_S) for a, b, _ in found]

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
        command = self._reading(*said_s, until_s).command if said_s else None
        self._since_s, self._speech = self._history.now_s, np.zeros(0, bool)
        self._talker.forget(self._since_s - 1)
        return command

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
        rival = self._talker.has_rival
        from_s = max(0, wake.start_s - _LEAD_S if joined else start_s - _LEAD_S * (not rival))
        clip = self._history.span(from_s, min(end_s + _LEAD_S, until_s))
        heard = self._reader.transcribe(clip, wake.phrase.text if joined else "")
        words = after_phrase(heard, wake.phrase.text, wake.end_s - from_s) if joined else heard
        if rival:
            own = [word for word in words if from_s + word.start <= end_s]  # whole, if it fades
            words = loud_part(own, lambda a, b: self._talker.is_loud(from_s + a, from_s + b))
            heard = heard[: heard.index(words[-1]) + 1] if words else []
        text = self._reader.corrected("".join(word.word for word in words)).strip()
        reading = _Reading(None, lambda: True)
        if bare(text):
            first_s = max(from_s + words[0].start, start_s)
            command = Command(text=text, start=round(first_s, 2), end=round(max(first_s, end_s), 2))
            is_finished = functools.cache(functools.partial(self._reader.is_finished, clip, heard))
            reading = _Reading(command, is_finished)
        self._readings = {(start_s, end_s): reading}
        return reading


def loud_part(words: list[Word], is_loud: Callable[[float, float], bool]) -> list[Word]:
    """Without the faint sentences or runs of words at either end, which are another's."""
    cuts = [
        count
        for count, (word, following) in enumerate(itertools.pairwise(words), 1)
        if ends_sentence(word.word) or following.start - word.end >= _PAUSE_S
    ]
    runs = itertools.pairwise([0, *cuts, len(words)] if words else [])
    loud = [(a, b) for a, b in runs if is_loud(words[a].start, words[b - 1].end - _SHORTEST_S)]
    return words[loud[0][0] : loud[-1][1]] if loud else words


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
