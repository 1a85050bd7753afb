"""Named ways to take out of text the differences that should not count."""

import functools
import re
import unicodedata
from collections.abc import Callable

# An apostrophe that is not between two letters is a quotation mark.
_QUOTE = re.compile(r"(?<!\S)'+|'+(?!\S)")


def basic(text: str) -> str:
    """Lower case, without punctuation or symbols. Marks stay, since many scripts' vowels are."""
    text = unicodedata.normalize("NFKC", text).lower().replace("\u2019", "'")
    kept = "".join(_kept(character) for character in text)
    return " ".join(unicodedata.normalize("NFC", _QUOTE.sub("", kept)).split())


def _kept(character: str) -> str:
    category = unicodedata.category(character)
    if character == "'" or category[0] in "LMN":
        return character
    return "" if category == "Cf" else " "  # joiners and soft hyphens lie inside words


def _english(text: str) -> str:
    return " ".join(_whisper_english()(text).split())


@functools.cache
def _whisper_english() -> Callable[[str], str]:
    from whisper_normalizer.english import EnglishTextNormalizer

    return EnglishTextNormalizer()


def _none(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


NORMALIZERS: dict[str, Callable[[str], str]] = {
    "basic": basic,
    "english": _english,
    "lower": lambda text: _none(text.lower()),
    "none": _none,
}
