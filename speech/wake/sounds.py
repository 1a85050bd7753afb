"""How far the sound of what a recogniser wrote is from that of a wake phrase."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from speech.errors import SpeechError
from speech.formats.segments import Word
from speech.models.trigger.phrase import Phrase
from speech.text import lexicon
from speech.text.normalizers import basic
from speech.text.phones import PHONE_IDS, VOWELS
from speech.text.spoken import readings
from speech.text.words import bare

Phones = tuple[int, ...]

# Accents, and spellings of one name, swap these without making another word of it.
_PAIRS = (
    "AH AA, AH AE, AH AO, AH EH, AH ER, AH IH, AH OW, AH UH, AA AE, AA AO, AE EH, EH EY, EH IH,"
    "IH IY, OW AO, UW UH, ER R, N NG, S Z, T D"
)
_ALIKE = {frozenset(PHONE_IDS[name] for name in pair.split()) for pair in _PAIRS.split(",")}
_LOOSELY_ALIKE = _ALIKE | {frozenset((PHONE_IDS[a], PHONE_IDS[b])) for a in VOWELS for b in VOWELS}
_ALIKE_COST = 0.3
_SPARE_WORDS = 3  # since an unknown word may be written as several


class Match(NamedTuple):
    text: str
    distance: float  # in phones
    probability: float  # that the recogniser gave its words


def closest(phrase: Phrase, words: Sequence[Word]) -> Match:
    """The opening words that sound most like the phrase. A stray one may come before them."""
    words = [word for word in words if bare(word.word)][: len(phrase.words) + _SPARE_WORDS]
    best = Match("", math.inf, 0)
    for stop in range(1, len(words) + 1):
        for run in (words[first:stop] for first in range(min(2, stop))):
            text, probability = "".join(w.word for w in run), math.prod(w.probability for w in run)
            if bare(text) == bare(phrase.text):
                return Match(text, 0, probability)
            said = itertools.product(*(_ways(word.word) for word in run))
            pairs = itertools.product(_own_ways(phrase), (sum(way, ()) for way in said))
            # The vowels of a spelling that Whisper made up, such as "Shavon", are anyone's guess.
            known = all(map(lexicon.pronunciations, basic(text).split()))
            least = min(_distance(*pair, _ALIKE if known else _LOOSELY_ALIKE) for pair in pairs)
            if least < best.distance:
                best = Match(text, least, probability)
    return best


def _distance(first: Phones, second: Phones, alike: set[frozenset[int]]) -> float:
    """Levenshtein's distance, with alike phones at less than the whole cost, and doubles as one."""
    first, second = (tuple(p for p, _ in itertools.groupby(each)) for each in (first, second))
    costs = [float(count) for count in range(len(second) + 1)]
    for phone in first:
        above, costs = costs, [costs[0] + 1]
        for place, other in enumerate(second):
            swap = (phone != other) * (_ALIKE_COST if frozenset((phone, other)) in alike else 1)
            costs.append(min(above[place] + swap, above[place + 1] + 1, costs[place] + 1))
    return costs[-1]


def _own_ways(phrase: Phrase) -> list[Phones]:
    return [sum(words, ()) for words in (phrase.words, *phrase.variants)]


@functools.lru_cache(maxsize=1024)
def _ways(written: str) -> list[Phones]:
    """The two usual ways to say a word. One that English cannot spell has no sound."""
    try:
        return _own_ways(Phrase.parse(readings(written.strip())[0]))[:2]
    except SpeechError:
        return [()]
