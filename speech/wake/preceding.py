"""Whether a match is in the middle of running speech, as "Alexa" is in "Maria Alexandrovna"."""

import collections
import itertools
import math

from speech.models.trigger.config import STEP_S

_KEPT_STEPS = 250
_BEFORE_STEPS = 8
# How much louder than the moment before it a phrase is: apart from it, and part of it.
_APART_DB, _EMBEDDED_DB = 5.5, 0.5
_SURELY_SPEECH = 0.5  # the phone network's mean probability of a phone


class PrecedingAudio:
    """The level and the phone network's verdict for the last seconds of a stream."""

    def __init__(self, delay_steps: int) -> None:
        self._powers: collections.deque[float] = collections.deque(maxlen=_KEPT_STEPS)
        self._silences: collections.deque[float] = collections.deque(maxlen=_KEPT_STEPS)
        self._steps, self._delay = 0, delay_steps

    def add(self, powers: list[float], silences: list[float]) -> None:
        self._powers += powers
        self._silences += silences
        self._steps += len(powers)

    def embedded(self, start_s: float, end_s: float) -> float:
        """0 after a pause, a quieter voice or a steady noise, and up to 1 after the same voice."""
        oldest = self._steps - len(self._powers)
        start, end = (round(time_s / STEP_S) - oldest for time_s in (start_s, end_s))
        first = start - _BEFORE_STEPS
        if first < 0:
            return 0
        before, within = _mean(self._powers, first, start), _mean(self._powers, start, end)
        rise_db = 10 * math.log10((within + 1e-20) / (before + 1e-20))
        speech = 1 - _mean(self._silences, first + self._delay, start + self._delay)
        level = (_APART_DB - rise_db) / (_APART_DB - _EMBEDDED_DB)
        return max(0, min(1, level, speech / _SURELY_SPEECH))


def _mean(values: collections.deque[float], start: int, stop: int) -> float:
    return sum(itertools.islice(values, start, stop)) / max(1, stop - start)
