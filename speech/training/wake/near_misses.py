"""Phrases that sound like a given one, as phones."""

import numpy as np

from speech.text.phones import CONSONANTS, PHONE_IDS, VOWELS, Pronunciation

_VOWELS = [PHONE_IDS[phone] for phone in VOWELS]
_CONSONANTS = [PHONE_IDS[phone] for phone in CONSONANTS]
# Where a guess from spelling, or an accent, most often differs from the dictionary.
_PAIRS = (
    "AH IH, AH AE, AH EH, AH AA, AH OW, AH ER, AA AO, AA AE, AE EH, IH IY, IH EH, EY EH, OW AO,"
    "UW UH, S Z, T D, P B, K G, TH T, DH D, V W"
)
_ALIKE = [(PHONE_IDS[a], PHONE_IDS[b]) for a, b in map(str.split, _PAIRS.split(","))]
# Fewer changes than this are within what speakers do to the phrase itself.
_FEWEST_CHANGES = 2


def loosely(phrase: Pronunciation, chance: np.random.Generator) -> Pronunciation:
    """The same phrase, with one phone as someone else might have it."""
    words = [list(word) for word in phrase]
    word = words[chance.integers(len(words))]
    place = chance.integers(len(word))
    if others := [a + b - word[place] for a, b in _ALIKE if word[place] in (a, b)]:
        word[place] = others[chance.integers(len(others))]
    return tuple(map(tuple, words))


def near_miss(
    phrase: Pronunciation, chance: np.random.Generator, *, longer: bool = True
) -> Pronunciation:
    """Another phrase: this one with phones changed, or if `longer`, perhaps with more added."""
    marked = [(index, phone) for index, word in enumerate(phrase) for phone in word]
    count = int(chance.integers(_FEWEST_CHANGES, max(_FEWEST_CHANGES, len(marked) // 2) + 1))
    kind, count = chance.uniform(0 if longer else 0.25, 1), min(count, len(marked))
    if kind < 0.25:  # someone has said only the start or the end of it
        added = [_any(_VOWELS if i % 2 else _CONSONANTS, chance) for i in range(count)]
        before = kind < 0.125
        extra = [(0 if before else len(phrase) - 1, phone) for phone in added]
        marked = extra + marked if before else marked + extra
    else:
        spare = len(marked) - count
        start = _any([0, spare, int(chance.integers(spare + 1))], chance)
        scattered = chance.choice(len(marked), count, replace=False)
        for place in scattered if kind < 0.6 else range(start, start + count):
            index, phone = marked[place]
            alike = _VOWELS if phone in _VOWELS else _CONSONANTS
            marked[place] = index, _any([other for other in alike if other != phone], chance)
    return tuple(tuple(p for i, p in marked if i == index) for index in range(len(phrase)))


def _any(choices: list[int], chance: np.random.Generator) -> int:
    return choices[chance.integers(len(choices))]
