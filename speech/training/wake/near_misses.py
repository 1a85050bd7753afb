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
_MANNERS = ("P B T D K G CH JH", "F V TH DH S Z SH ZH HH", "M N NG", "L R W Y")
_SAME_MANNER = {
    PHONE_IDS[name]: [PHONE_IDS[other] for other in manner.split()]
    for manner in _MANNERS
    for name in manner.split()
}
# The trigger is not taught to reject fewer changes than this, which is the verifier's work.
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


def one_phone_off(phones: tuple[int, ...], chance: np.random.Generator) -> tuple[int, ...]:
    """With a phone changed, dropped or added. The change is never one that `loosely` makes."""
    kind, place = chance.random(), int(chance.integers(len(phones)))
    if kind < 0.2:
        place = _any([0, len(phones) - 1, place, place], chance)
        return phones[:place] + phones[place + 1 :]
    if kind < 0.4:
        place = _any([0, len(phones), place, place], chance)
        beside = phones[max(0, place - 1) : place + 1]  # a doubled phone sounds like one
        added = _any([it for it in _VOWELS + _CONSONANTS if it not in beside], chance)
        return (*phones[:place], added, *phones[place:])
    phone = phones[place]
    like = _VOWELS if phone in _VOWELS else _SAME_MANNER[phone] if kind < 0.7 else _CONSONANTS
    others = [it for it in like if it != phone and {it, phone} not in map(set, _ALIKE)]
    return (*phones[:place], _any(others, chance), *phones[place + 1 :])


def _any(choices: list[int], chance: np.random.Generator) -> int:
    return choices[chance.integers(len(choices))]
