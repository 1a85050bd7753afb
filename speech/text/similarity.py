"""How alike two spellings are."""

from rapidfuzz import fuzz

from speech.text.words import bare


def similarity(text: str, other: str, *, within: bool = False) -> float:
    """The share of letters in common, 0 to 1, ignoring case, spaces and punctuation.

    With `within`, the shorter is compared to the part of the longer that is most like it.
    """
    return (fuzz.partial_ratio if within else fuzz.ratio)(bare(text), bare(other)) / 100
