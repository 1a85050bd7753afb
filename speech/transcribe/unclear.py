"""Noticing speech in a language that the model does not have.

Given such speech, a model that names no language writes nonsense, of which it is unsure.
"""

from collections.abc import Sequence
from statistics import fmean

from speech.formats.segments import Word
from speech.notices import Notice
from speech.transcribe.assembly import sentences
from speech.transcribe.checking import SURELY_SPEECH_S, sure_speech_s
from speech.transcribe.chunking import Chunk

# A sentence's mean word probability. Parakeet gives about 0.5 to another language, and 0.9 to its
# own on a telephone line.
_SURE = 0.7
_LEAST_WORDS = 4  # shorter replies are often unsure in any language
_ENOUGH_S = 3.0  # of such sentences and chunks, in a recording that is otherwise clear


class UnclearSpeech:
    """How much of one recording or stream the model could not make out."""

    def __init__(self, advice: str) -> None:
        self._advice = advice
        self._clear_s = self._short_s = self._long_s = 0.0
        self._starts_s: dict[bool, float] = {}  # of the first that was long, and that was not

    def note(self, words: Sequence[Word], chunk: Chunk | None = None) -> None:
        if chunk and not words and (speech_s := sure_speech_s(chunk)) >= SURELY_SPEECH_S:
            self._add(chunk.start_s, speech_s, long=True)
        for sentence in sentences(list(words), None):
            duration_s = sentence.end - sentence.start
            if fmean(word.probability for word in sentence.words) >= _SURE:
                self._clear_s += duration_s
            else:
                self._add(sentence.start, duration_s, long=len(sentence.words) >= _LEAST_WORDS)

    def _add(self, start_s: float, duration_s: float, *, long: bool) -> None:
        self._starts_s.setdefault(long, start_s)
        self._long_s += duration_s * long
        self._short_s += duration_s * (not long)

    @property
    def notices(self) -> list[Notice]:
        """One message, or none."""
        unclear_s = self._long_s + self._short_s
        if not self._advice or (self._long_s < _ENOUGH_S and unclear_s <= self._clear_s):
            return []
        start_s = self._starts_s[True in self._starts_s]
        where = f"{unclear_s:.1f} s of speech could not be made out, as at {start_s:.0f} s"
        return [Notice("unclear_speech", f"{where}; {self._advice}")]
