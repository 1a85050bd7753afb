"""Finding the end of what is said after a wake phrase, and its text."""

import difflib
from collections.abc import Callable, Sequence

from speech.audio.resampling import Samples
from speech.audio.vad import FRAME_S, SpeechDetector
from speech.formats.segments import Word
from speech.models.trigger.config import SAMPLE_RATE
from speech.text.normalizers import basic
from speech.wake.detector import Candidate
from speech.wake.events import Command
from speech.wake.history import History

Transcriber = Callable[
    [Samples, str], list[Word]
]  # takes the phrase that the clip opens with, if any

_SPEECH_FROM, _SPEECH_UNTIL = 0.5, 0.35  # the speech detector's probability
_END_PAUSE_S = 0.65  # longer lets people hesitate, and keeps them waiting
_LONGEST_S = 25
_LEAD_S = 0.3  # read before the first speech, and after the last
_TAIL_S = 0.25  # the phrase itself may seem to go on this long after its end
_SHORTEST_S = 0.12
_PAUSE_S = 0.25
_ALIKE = 0.6  # of the letters, for words to be taken for the phrase


class CommandWindow:
    """Open from a wake until its command has ended, or none has begun in time."""

    def __init__(
        self, wake: Candidate, history: History, transcribe: Transcriber, timeout_s: float
    ) -> None:
        self._wake, self._history, self._transcribe = wake, history, transcribe
        self._deadline_s = wake.time_s + timeout_s
        self._detector = SpeechDetector(SAMPLE_RATE)
        self._fed_s = self._judged_s = max(0, wake.start_s - 1)
        self._runs: list[list[float]] = []  # the start and end of each stretch of speech
        self._speaking = False
        self.open = True

    def advance(self) -> Command | None:
        """Take in what the history has gained."""
        samples = self._history.span(self._fed_s, self._history.now_s)
        self._fed_s = self._history.now_s
        for probability in self._detector.feed(samples):
            start_s, self._judged_s = self._judged_s, self._judged_s + FRAME_S
            self._speaking = probability > (_SPEECH_UNTIL if self._speaking else _SPEECH_FROM)
            if self._speaking and self._judged_s > self._wake.end_s:
                if not self._runs or start_s - self._runs[-1][1] > _PAUSE_S:
                    self._runs.append([start_s, start_s])
                self._runs[-1][1] = self._judged_s
        if runs := self._runs:
            ended = self._judged_s - runs[-1][1] >= _END_PAUSE_S
            if ended or self._judged_s - runs[0][0] >= _LONGEST_S:
                command = self.read()
                self.open = not command
                return command
        elif self._judged_s >= self._deadline_s:
            self.open = False
        return None

    def correct(self, candidate: Candidate) -> None:
        """The trigger can fire before the last syllable, and then again, better, after it."""
        wake = self._wake
        soon = candidate.time_s - wake.time_s < 2 * _TAIL_S
        if soon and candidate.phrase == wake.phrase and wake.margin < min(0, candidate.margin):
            self._wake = candidate

    def is_inside(self, candidate: Candidate) -> bool:
        """Whether it is part of the command, as in "computer, lock the computer"."""
        before_s = candidate.start_s - _PAUSE_S - _SHORTEST_S
        spoken = any(start_s < before_s < end_s for start_s, end_s in self._runs)
        return spoken and before_s > self._wake.end_s + _TAIL_S

    def read(self, until_s: float = float("inf")) -> Command | None:
        """The command in the speech so far, which is then forgotten."""
        wake, runs, self._runs = self._wake, self._runs, []
        runs = [
            [start_s, min(end_s, until_s)]
            for start_s, end_s in runs
            if min(end_s, until_s) - max(start_s, wake.end_s + _TAIL_S) >= _SHORTEST_S
        ]
        if not runs:
            return None
        # In one breath there is nowhere to cut, so the phrase is read too and its words dropped.
        joined = runs[0][0] < wake.end_s + _TAIL_S + _LEAD_S
        from_s = max(0, (wake.start_s if joined else runs[0][0]) - _LEAD_S)
        clip = self._history.span(from_s, min(runs[-1][1] + _LEAD_S, until_s))
        words = self._transcribe(clip, wake.phrase.text if joined else "")
        if joined:
            words = after_phrase(words, wake.phrase.text, wake.end_s - from_s)
        text = "".join(word.word for word in words).strip()
        if not basic(text):
            return None
        start_s = max(from_s + words[0].start, runs[0][0])
        return Command(text=text, start=round(start_s, 2), end=round(max(start_s, runs[-1][1]), 2))


def after_phrase(words: Sequence[Word], phrase: str, end_s: float) -> list[Word]:
    """Without the words that are the phrase: by their letters, or failing that by their times."""
    wanted = basic(phrase).replace(" ", "")
    letters = [basic(word.word).replace(" ", "") for word in words]
    most = min(len(words), len(phrase.split()) + 3)
    likeness, count = max(
        (
            (difflib.SequenceMatcher(None, wanted, "".join(letters[first:stop])).ratio(), -stop)
            for stop in range(1, most + 1)
            for first in range(min(2, stop))  # the cut may have caught a word before it
        ),
        default=(0, 0),
    )
    if likeness >= _ALIKE:
        return list(words[-count:])
    return [word for word in words if (word.start + word.end) / 2 > end_s]
