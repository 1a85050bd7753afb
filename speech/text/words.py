"""Where words and sentences begin and end, in scripts with and without spaces."""

import itertools
import re
import unicodedata
from collections.abc import Sequence

import sentencex

# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han
_UNSPACED = re.compile(
    "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U0003ffff]"
)
# ICU's dictionary leaves a Japanese verb's ending, and the last character of many Chinese
# compounds and names, as words of their own. These stay with what is before them.
_HAN = "[\u3005\u3400-\u9fff\U00020000-\U0003ffff]"
_ENDING = re.compile(rf"{_HAN}(?:[\u3041-\u309f].*|{_HAN}\W*)")
_LONGEST_STEM = 6  # characters, so that a run of words of one character can still break
# Unicode's strict rules (UAX 14), keeping dictionary words whole. ICU offers that for Chinese
# characters only under this locale, and the rules for other scripts are the same in every one.
_LINE_RULES = "ja@lb=strict;lw=phrase"
_WINDOW = 500  # characters at a time, since ICU takes quadratic time over text with no stops
_SENTENCE_END = re.compile(
    "([.?!\u3002\uff1f\uff01\u061f\u06d4\u0964\u0589\u1362\u104b\u17d4])"
    "[\"'\u2019\u201c\u201d\u00ab\u00bb)\uff09\u300d\u300f\\s]*$"
)
_CLAUSE_END = re.compile("[,;:\u3001\uff0c\uff1b\uff1a\u060c]$")
# These mend sentencex. It lacks French titles and German ordinals, and ends a sentence at "Dr."
# before "Who". Its English abbreviations include words that often do end one, as "me" and "No".
_TITLE = re.compile(r"\W*(M|Mrs?|Ms|Dr|Prof|Mme|Mlle|Sra?|vs)\.")
_GERMAN_ORDINAL = re.compile(r"\d\d?\.")
_ORDINARY_ENGLISH = re.compile(r"\W*([a-z]+|No|OK|Ok|I)\.")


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
    first_letter = next((index for index, piece in enumerate(pieces) if bare(piece)), len(pieces))
    for start, stop in zip(starts, [*starts[1:], len(pieces)], strict=False):
        if words and not (bare("".join(pieces[start:stop])) and first_letter < start):
            start = words.pop().start
        words.append(range(start, stop))
    return words


def bare(word: str) -> str:
    """The word without case, punctuation or spaces, for comparing."""
    return "".join(filter(str.isalnum, word.casefold()))


def is_unspaced(text: str) -> bool:
    """Whether any of `text` is in a script that has no spaces between words."""
    return bool(_UNSPACED.search(text))


def unbreakable_parts(text: str) -> list[str]:
    """`text` cut wherever a line may break. A space goes with the part after it."""
    parts, at = [], 0
    while at < len(text):
        found = _parts_in(text[at : at + _WINDOW])
        if at + _WINDOW < len(text):  # the last words may go on past the window
            found = found[: max(1, len(found) - 8)]
        parts += found
        at += sum(map(len, found))
    return parts


def _parts_in(text: str) -> list[str]:
    from icu4py.breakers import LineBreaker  # only scripts without spaces need its dictionaries

    cuts, at = [0], 0
    for before, part in itertools.pairwise(LineBreaker(text, _LINE_RULES)):
        at += len(before)
        if before[-1].isspace():
            if before.strip():
                cuts.append(at - len(before) + len(before.rstrip()))
        elif is_unspaced(before[-2:] + part[:2]):
            is_ending = _ENDING.fullmatch(before[-1] + part) and at - cuts[-1] < _LONGEST_STEM
            cuts += [] if is_ending else [at]
    return [text[start:stop] for start, stop in itertools.pairwise([*cuts, len(text)])]


def word_breaks(words: Sequence[str]) -> list[int]:
    """Which of a model's `words` may start a line. Without spaces, some are only part of one."""
    text = "".join(words)
    if not is_unspaced(text):
        return list(range(1, len(words)))
    allowed = set(itertools.accumulate(map(len, unbreakable_parts(text))))
    ends = itertools.accumulate(map(len, words[:-1]))
    return [index for index, end in enumerate(ends, 1) if end in allowed]


def ends_sentence(word: str, following: str = "", language: str | None = None) -> bool:
    """Whether a sentence ends with `word`. The word `following` tells an abbreviation apart."""
    word, following = word.strip(), following.strip() or "Someone"
    if not (mark := _SENTENCE_END.search(word)):
        return False
    if mark[0] != ".":  # a quotation may be followed by who said it
        return len(mark[0]) == 1 or not following[0].islower()
    # As in Unicode's rules (UAX 29), no sentence starts with a small letter after a stop.
    if following[0].islower() or _TITLE.fullmatch(word):
        return False
    if language == "de" and _GERMAN_ORDINAL.fullmatch(word):
        return False
    language = language if language and language != "und" else "en"
    if language == "en" and _ORDINARY_ENGLISH.fullmatch(word) and following[0].isupper():
        return True
    return len(sentencex.segment(language, f"{word} {following}")[-1].strip()) <= len(following)


def ends_clause(word: str, following: str = "", language: str | None = None) -> bool:
    return bool(_CLAUSE_END.search(word)) or ends_sentence(word, following, language)
