"""The punctuation that follows a word."""

import re

# With the Chinese, Arabic and Hindi ones.
_MARK = re.compile(r"(?<=\S)[-.,;:?!\u2026\u3001\u3002\uff0c\uff1f\uff01\u060c\u061f\u0964]+$")


def split_mark(word: str) -> tuple[str, str]:
    """The word, and the punctuation that ends a clause or a sentence after it."""
    found = _MARK.search(word)
    return (word[: found.start()], found[0]) if found else (word, "")
