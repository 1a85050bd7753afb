"""Where words and sentences begin and end, in scripts with and without spaces."""

import re
import unicodedata
from collections.abc import Sequence

# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han
_UNSPACED = re.compile("[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_SENTENCE_END = re.compile("[.?!\u3002\uff1f\uff01\u061f\u0964][\"'\u201d\u00bb)\u300d\\s]*$")
_CLAUSE_END = re.compile("[,;:\u3001\uff0c\u060c]$")
_ABBREVIATION = re.compile(r"(Mrs?|Ms|Dr|St|Prof|Mme|Sra?|vs|[A-HJ-Z]|(\w\.)+\w)\.")


def group_words(pieces: Sequence[str]) -> list[range]:
    """Group subword `pieces` into words. Punctuation stays with the word beside it.

    Where a script has no spaces, each piece is a word. An empty piece is the first part of a
    character that the next piece completes.
    """
    starts = [0] if pieces else []
    pending = 0
    for index, piece in enumerate(pieces):
        if not piece:
            continue
        unspaced = _UNSPACED.match(piece) and not unicodedata.category(piece[0]).startswith("M")
        if pending and (piece[0].isspace() or unspaced):
            starts.append(pending)
        pending = index + 1
    words: list[range] = []
    for start, stop in zip(starts, [*starts[1:], len(pieces)], strict=False):
        if words and not (bare("".join(pieces[start:stop])) and bare("".join(pieces[:start]))):
            start = words.pop().start
        words.append(range(start, stop))
    return words


def bare(word: str) -> str:
    """The word without case, punctuation or spaces, for comparing."""
    return "".join(letter for letter in word.casefold() if letter.isalnum())


def ends_sentence(word: str) -> bool:
    return bool(_SENTENCE_END.search(word)) and not _ABBREVIATION.fullmatch(word.strip())


def ends_clause(word: str) -> bool:
    return bool(_CLAUSE_END.search(word)) or ends_sentence(word)
