"""Telling the speech of whoever said the wake phrase from a fainter voice, such as a television's.

The phrase gives that person's level. It is used only once another voice has been heard, so in a
quiet room a command may be as soft as it likes.
"""

import numpy as np

from speech.audio.framing import Framer
from speech.audio.resampling import Samples
from speech.audio.vad import FRAME_S, Vad, Verdicts, frames_in
from speech.models.trigger.config import SAMPLE_RATE
from speech.runtime.workers import one_thread
from speech.wake.history import History

_RELEASE = 0.35  # the VAD's; higher than for files, since someone is waiting for the end
_BEFORE_S = 6  # of the audio before the phrase, in which another voice is looked for
_FRAME = round(FRAME_S * SAMPLE_RATE)
_VOICE_BINS = slice(5, 128)  # 150 Hz to 4 kHz
_SYLLABLE = frames_in(0.25)  # over which a level is taken
# The person's syllables are at most this far below the phrase's loudest, or else this far above
# the other voice. A higher bar cuts commands short, and a lower one takes in the other's words.
_BELOW_PHRASE_DB, _ABOVE_OTHER_DB = 10, 3
_LEAD, _TAIL = frames_in(0.16), frames_in(0.22)  # of faint sounds round a loud syllable
_APART = frames_in(0.32)  # from a loud syllable, for faint speech to be another's
# So much faint speech shows another voice: before the phrase, and after a command's loud words.
_OTHER_BEFORE, _OTHER_AFTER = frames_in(0.5), frames_in(2.5)


class Talker:
    """Follows a stream from a little before a phrase. Frames are the VAD's, from `origin_s`."""

    def __init__(self, history: History, start_s: float, end_s: float) -> None:
        self._history, self._vad, self._framer = history, Vad(SAMPLE_RATE, _RELEASE), Framer(_FRAME)
        self.origin_s = self._fed_s = max(0, start_s - _BEFORE_S)
        self._phrase = slice(self.frame(start_s), self.frame(end_s) + 1)
        self._speech, self._powers = np.zeros(0, bool), np.zeros(0, np.float32)
        self._levels_db = np.zeros(0, np.float32)
        self._loud_db: float | None = None
        self._bar_db: float | None = None

    @property
    def has_rival(self) -> bool:
        return self._bar_db is not None

    def frame(self, time_s: float) -> int:
        return max(0, int((time_s - self.origin_s) / FRAME_S))

    def advance(self, since_s: float) -> Verdicts:
        """Take in what the history has gained, and say where the person speaks after a time."""
        samples = self._history.span(self._fed_s, self._history.now_s)
        self._fed_s = self._history.now_s
        with one_thread():
            self._speech = np.append(self._speech, self._vad.feed(samples)[1])
        spectra = np.fft.rfft(self._framer.feed(samples) * np.hanning(_FRAME))[:, _VOICE_BINS]
        self._powers = np.append(self._powers, np.square(np.abs(spectra)).sum(1))
        count, since = min(len(self._speech), len(self._powers)), self.frame(since_s)
        speech = self._speech[:count].copy()
        powers = _summed(self._powers[:count], _SYLLABLE // 2, _SYLLABLE // 2 - 1)
        self._levels_db = levels_db = 10 * np.log10(powers + 1e-12)
        if self._bar_db is None:
            self._bar_db = self._find_bar(speech, levels_db, since)
        if self._bar_db is not None:
            speech &= _summed(levels_db > self._bar_db, _LEAD, _TAIL) > 0
        speech[:since] = False
        return speech

    def is_loud(self, start_s: float, end_s: float) -> bool:
        """Whether that time has a syllable about as loud as the phrase."""
        levels_db = self._levels_db[self.frame(start_s) : self.frame(end_s) + 1]
        return self._loud_db is not None and bool((levels_db > self._loud_db).any())

    def forget(self, before_s: float) -> None:
        count = self.frame(before_s)
        self._speech, self._powers = self._speech[count:], self._powers[count:]
        self._levels_db = self._levels_db[count:]
        self.origin_s += count * FRAME_S
        self._phrase = slice(0, 0)

    def _find_bar(self, speech: Verdicts, levels_db: Samples, since: int) -> float | None:
        """The level that parts the two voices, if there are two."""
        if self._loud_db is None:
            self._loud_db = float(levels_db[self._phrase].max(initial=-np.inf)) - _BELOW_PHRASE_DB
        start, after = self._phrase.start, slice(since + _APART, None)
        if _faint(speech, levels_db > self._loud_db)[:start].sum() >= _OTHER_BEFORE:
            other_db = float(np.percentile(levels_db[:start][speech[:start]], 95))
            return min(self._loud_db, other_db + _ABOVE_OTHER_DB)
        # People raise their voices for the phrase, so here the command's own level counts too.
        said_db = float(levels_db[after][speech[after]].max(initial=-np.inf))
        bar_db = min(self._loud_db, said_db - _BELOW_PHRASE_DB)
        loud = levels_db > bar_db
        if said_db > self._loud_db:
            last = np.flatnonzero(loud & speech)[-1]
            return bar_db if _faint(speech, loud)[last:].sum() >= _OTHER_AFTER else None
        return None


def _faint(speech: Verdicts, loud: Verdicts) -> Verdicts:
    faint: Verdicts = speech & (_summed(loud, _APART, _APART) == 0)
    return faint


def _summed(values: Samples | Verdicts, before: int, after: int) -> Samples:
    """Each value is added to so many frames before and after its own."""
    sums = np.convolve(values, np.ones(before + 1 + after))
    return sums[before : before + len(values)].astype(np.float32)
