"""Joining the words of two chunks that overlap, so that none is lost or doubled."""

import math
from dataclasses import replace

from speech.formats.segments import Word
from speech.text.similarity import similarity
from speech.text.words import bare

_SAME_TIME_S = 0.3  # how far two chunks may disagree on the time of one word
_ENDING_LETTERS = 12
_SEAM_S = 1.5  # a time that is off by this counts as much as an ending with no letter in common


def stitch(left: list[Word], right: list[Word], start_s: float, end_s: float) -> list[Word]:
    """Join the words of two chunks that share the audio from `start_s` to `end_s`.

    Each is unreliable at its own edge, so they change over near the middle: at a word that both
    heard, which is then kept once whatever its exact times, or failing that by the clock.
    """
    middle_s = (start_s + end_s) / 2
    shared = [
        (abs(_middle(one) - middle_s) + 2 * abs(one.end - other.end), i, j)
        for i, one in enumerate(left)
        if one.end > start_s
        for j, other in enumerate(right)
        if other.start < end_s
        and bare(one.word) == bare(other.word)
        and min(abs(one.start - other.start), abs(one.end - other.end)) <= _SAME_TIME_S
    ]
    if shared:
        _, i, j = min(shared)
        # At a chunk's edge the model adds a capital or a full stop that does not belong there.
        left, right = (left[:i], right[j:]) if j else (left[: i + 1], right[1:])
    elif left and right:
        # The right chunk may have skipped its first words.
        left = [word for word in left if _middle(word) < max(middle_s, right[0].start)]
        right = [word for word in right if not left or _middle(word) >= left[-1].end]
    return left + _not_before(left[-1].end if left else 0.0, right)


def continuation(known: list[Word], words: list[Word]) -> list[Word]:
    """Those of `words` that come after the `known` ones, whose audio they cover too.

    The model may have spelled or timed that audio differently, so both are weighed.
    """
    if not known:
        return words
    seam_s, ending = known[-1].end, _ending(known)

    def mismatch(count: int) -> float:
        from_s = words[count - 1].end if count else 0
        until_s = words[count].start if count < len(words) else math.inf
        off_s = max(from_s - seam_s, seam_s - until_s, 0)
        return off_s / _SEAM_S - similarity(_ending(words[:count]), ending)

    return _not_before(seam_s, words[min(range(len(words) + 1), key=mismatch) :])


def _ending(words: list[Word]) -> str:
    return bare("".join(word.word for word in words))[-_ENDING_LETTERS:]


def _not_before(seam_s: float, words: list[Word]) -> list[Word]:
    return [replace(w, start=max(w.start, seam_s), end=max(w.end, seam_s)) for w in words]


def _middle(word: Word) -> float:
    return (word.start + word.end) / 2
