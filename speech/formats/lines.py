"""Breaking words into lines of a given width, in any script."""

import bisect
import itertools
import unicodedata
from collections.abc import Sequence

from speech.formats.segments import Word, joined
from speech.text.words import is_unspaced, unbreakable_parts


def whole_words(words: Sequence[Word]) -> Sequence[Word]:
    """Without spaces, a model's words are its tokens, which may end in the middle of a syllable."""
    text = "".join(word.word for word in words)
    if not is_unspaced(text):
        return words
    edges = list(itertools.accumulate((len(word.word) for word in words), initial=0))

    def time_at(offset: int, index: int) -> float:
        word = words[index]
        return word.start + (word.end - word.start) * (offset - edges[index]) / len(word.word)

    whole, stop = [], 0
    for part in unbreakable_parts(text):
        stop += len(part)
        start = stop - len(part.lstrip() or part)  # its space may be in the token before a pause
        first, last = bisect.bisect_right(edges, start) - 1, bisect.bisect_left(edges, stop) - 1
        whole.append(Word(part, time_at(start, first), time_at(stop, last), 1))
    return whole


def is_right_to_left(text: str) -> bool:
    """By its first letter or by most of them, unless it states its own direction."""
    kinds = list(map(unicodedata.bidirectional, text))
    rightwards = [kind == "L" for kind in kinds if kind in ("L", "R", "AL")] or [True]
    return "RLE" not in kinds and (not rightwards[0] or 2 * sum(rightwards) < len(rightwards))


def balanced(words: Sequence[Word], width: int, indent: int) -> list[str]:
    """The fewest lines that fit, made as even as they can be."""
    lines = _wrap(words, width, indent)
    for narrower in range(columns(joined(words).strip()) // len(lines), width):
        if len(even := _wrap(words, narrower, indent)) == len(lines):
            return even
    return lines


def _wrap(words: Sequence[Word], width: int, indent: int) -> list[str]:
    lines = [words[0].word.lstrip()]
    for word in words[1:]:
        if columns(lines[-1] + word.word) + indent * (len(lines) == 1) <= width:
            lines[-1] += word.word
        else:
            lines.append(word.word.lstrip())
    return lines


def columns(text: str) -> int:
    if text.isascii():
        return len(text)
    # Marks above and below a letter take no room of their own.
    shown = (letter for letter in text if unicodedata.category(letter) not in ("Mn", "Me", "Cf"))
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in shown)
