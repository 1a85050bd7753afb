"""The words of a client's prompt that are worth favouring, for a model that is given no prompt."""

import functools
import re

import wordfreq
from icu4py.breakers import WordBreaker

from speech.engines.text_languages import TextLanguages

_COMMON = 7000  # words of a language, which a model writes well unaided
_MOST_WORDS = 100
_CLITIC = re.compile(r"'s$|^[a-z]+'(?=\w{3})")  # as in "Siobhan's" and "l'ibuprofène"
_LETTERS = re.compile(r"[^\W\d_]{3}")  # a shorter word is like too many others
_ALIASES = {"no": "nb", "tl": "fil", "hr": "sh"}  # the classifier's codes, as wordfreq has them


def rare_words(prompt: str) -> list[str]:
    """The last come first, since a prompt is often the transcript so far."""
    odds = _classifier().probabilities(prompt)
    written = max(odds, key=odds.__getitem__)
    # Instructions and jargon are often in English, whatever the rest is in.
    lists = [_common_words(code) for code in ("en", _ALIASES.get(written, written))]

    def is_common(word: str) -> bool:
        return any(word.casefold() in each for each in lists)

    words = list(WordBreaker(prompt.replace("\u2019", "'"), written))
    stems = (_CLITIC.sub("", word) for word in reversed(words) if not is_common(word))
    rare = (stem for stem in stems if _LETTERS.search(stem) and not is_common(stem))
    return list(dict.fromkeys(rare))[:_MOST_WORDS]


@functools.cache
def _common_words(language: str) -> frozenset[str]:
    return frozenset(wordfreq.top_n_list(language, _COMMON, wordlist="small"))


@functools.cache
def _classifier() -> TextLanguages:
    codes = {theirs: ours for ours, theirs in _ALIASES.items()}
    listed = sorted(wordfreq.available_languages("small"))
    return TextLanguages([codes.get(code, code) for code in listed])
