"""Giving a plain transcript the capitals and punctuation of a model's draft of the same speech."""

import re
import unicodedata
from dataclasses import dataclass

from rapidfuzz.distance import Levenshtein

from speech.text.words import bare, ends_sentence, group_words

_LETTER = re.compile(r"[^\W_]")
_FINAL_MARK = re.compile("[.?!\u2026\u3002\uff1f\uff01\u061f\u0964]\\W*$")
# Other signs are spoken as words, or come in pairs of which one might be lost.
_COPIED = ",.?!:;\u00bf\u00a1\u2026\u3001\u3002\uff0c\uff1f\uff01\u060c\u061f\u0964"


@dataclass(frozen=True)
class _Word:
    space: str
    opening: str
    letters: str
    closing: str


def is_punctuated(text: str) -> bool:
    """Whether it ends as a sentence does, and has both cases if its script has any."""
    return bool(_FINAL_MARK.search(text)) and not (text.islower() or text.isupper())


def styled_like(text: str, draft: str) -> str:
    """The words of `text`, with what capitals and punctuation `draft` can add to its own."""
    own, drafted = _words(text.lower() if text.isupper() else text), _words(draft)
    if not own or not drafted:
        return text
    twins = _twins(own, drafted)
    capital, parts = drafted[0].letters[:1].isupper(), []
    for index, word in enumerate(own):
        twin = twins.get(index, _Word("", "", "", ""))
        letters = twin.letters if word.letters == twin.letters.lower() else word.letters
        if capital and letters.islower():
            letters = letters[0].upper() + letters[1:]
        last = index == len(own) - 1
        closing = _copied((drafted[-1] if last else twin).closing)
        abbreviated = closing == "." and not ends_sentence(twin.letters + closing)
        if not last and (twin is drafted[-1] or (abbreviated and letters != twin.letters)):
            closing = ""
        spelled = (word.opening or _copied(twin.opening)) + letters + (word.closing or closing)
        capital = ends_sentence(spelled) and not draft.islower()
        parts.append(word.space + spelled)
    return "".join(parts)


def with_apostrophes(text: str, draft: str) -> str:
    """`text` with an apostrophe wherever `draft` has one inside the same word."""
    own, parts = _words(text), []
    twins = _twins(own, _words(draft))
    for index, word in enumerate(own):
        letters, twin = list(word.letters), twins.get(index, word).letters
        if twin.replace("'", "").lower() == word.letters.lower():
            for apostrophe in re.finditer("'", twin):
                letters.insert(apostrophe.start(), "'")
        parts.append(word.space + word.opening + "".join(letters) + word.closing)
    return "".join(parts) or text


def _twins(own: list[_Word], drafted: list[_Word]) -> dict[int, _Word]:
    """The drafted word that stands for each own one, where there is such a word."""
    said, heard = ([bare(word.letters) for word in words] for words in (own, drafted))
    twins: dict[int, _Word] = {}
    for edit in Levenshtein.opcodes(said, heard):
        theirs = drafted[edit.dest_start : edit.dest_end]
        twins.update(zip(range(edit.src_start, edit.src_end), theirs, strict=False))
    return twins


def _copied(signs: str) -> str:
    return "".join(sign for sign in signs if sign in _COPIED)


def _words(text: str) -> list[_Word]:
    text = " ".join(unicodedata.normalize("NFC", text).split())
    words = []
    for group in group_words(text) if _LETTER.search(text) else ():
        word = text[group.start : group.stop]
        inside = [i for i, sign in enumerate(word) if unicodedata.category(sign)[0] in "LMN"]
        space = len(word) - len(word.lstrip())
        first, end = (inside[0], inside[-1] + 1) if inside else (len(word), len(word))
        words.append(_Word(word[:space], word[space:first], word[first:end], word[end:]))
    return words
