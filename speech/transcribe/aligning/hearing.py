"""What aligning needs of a recording once a model has heard it."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from anyascii import anyascii
from numpy.typing import NDArray

from speech.text.script import Written

LONGEST_WORD = 100  # characters that are listened for, which bounds the search for one word
# Hebrew and Arabic are mostly written, and transcribed, without them.
_VOWEL_POINTS = re.compile("[\u0591-\u05c7\u064b-\u065f\u0670]")


@dataclass(frozen=True, slots=True)
class Match:
    """Where a written word falls. If `missing`, what is said there is hardly like it."""

    start: float
    end: float
    confidence: float
    missing: bool


class Hearing(Protocol):
    language: str | None
    letters: str  # all that was heard, as `romanised` gives it
    cuts_s: NDArray[np.floating]  # a time just before each letter, or NaN inside a token
    agreement: float  # a mean confidence that a passage of the wrong text seldom reaches

    def language_at(self, time_s: float) -> str | None:
        return self.language

    @abstractmethod
    def spelling(self, word: str) -> str:
        """The letters that `word` would have among `letters`."""

    @abstractmethod
    def match(self, words: Sequence[Written], start_s: float, stop_s: float) -> list[Match | None]:
        """The best place for each word, in order, between two times. None if it has no place."""


def romanised(text: str) -> str:
    """Only a to z and digits, so that accents, homophones and a language's two scripts agree."""
    return re.sub("[^a-z0-9]", "", anyascii(_VOWEL_POINTS.sub("", text)).lower())
