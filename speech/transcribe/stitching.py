"""Joining the words of two chunks that overlap, so that none is lost or doubled."""

from dataclasses import replace

from speech.formats.segments import Word
from speech.text.words import bare

_SAME_TIME_S = 0.3  # how far two chunks may disagree on the time of one word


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
        left = [word for word in left if _middle(word) < middle_s]
        right = [word for word in right if not left or _middle(word) >= left[-1].end]
    seam_s = left[-1].end if left else 0.0
    return left + [replace(w, start=max(w.start, seam_s), end=max(w.end, seam_s)) for w in right]


def _middle(word: Word) -> float:
    return (word.start + word.end) / 2
