"""A user's terms, and the rules that replace what a model hears with what should be written."""

import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from speech.errors import SpeechError
from speech.files import numbered_lines
from speech.text.words import is_unspaced

_ARROW = re.compile("=+>|-+>|[\u2192\u21d2]")
_MOST_TOKENS = 50  # in a line, which bounds the search at each word
# Over the kinds that `_kind` gives. "don't" is one token, and "Ada's" is three.
_TOKEN = re.compile(r"[as]+(?:'(?!s\b)[as]+)*|\S")

_Key = tuple[str, ...]


@dataclass(frozen=True)
class Glossary:
    terms: tuple[str, ...] = ()  # to favour as hotwords, the rules' written forms among them
    rules: Mapping[_Key, str] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        # A term is left as it is, so that "Smith => Jo Smith" never makes "Jo Jo Smith".
        known = dict.fromkeys(map(_key, self.terms)) | dict(self.rules)
        object.__setattr__(self, "_known", known)

    _known: Mapping[_Key, str | None] = field(init=False, repr=False, compare=False)

    def replacements(self, text: str) -> Iterator[tuple[int, int, str]]:
        """The start, stop and written form of each match, whatever its case. The longest wins."""
        spans = _tokens(text)
        tokens, at = tuple(_folded(text[start:stop]) for start, stop in spans), 0
        while at < len(tokens):
            sizes = range(min(_MOST_TOKENS, len(tokens) - at), 0, -1)
            size = next((size for size in sizes if tokens[at : at + size] in self._known), 1)
            if written := self._known.get(tokens[at : at + size]):
                yield spans[at][0], spans[at + size - 1][1], written
            at += size


def read_glossary(path: str | os.PathLike[str]) -> Glossary:
    """A line is a term, `heard => written`, or a comment after `# `."""
    try:
        lines = [it for it in numbered_lines(Path(path)) if not re.match(r"#+(\s|\Z)", it[1])]
    except OSError as error:
        raise SpeechError(f"cannot read the glossary {path}: {error.strerror}") from error
    terms, rules = list[str](), dict[_Key, str]()
    for place, line in lines:
        *heard, written = sides = [" ".join(side.split()) for side in _ARROW.split(line)]
        if len(heard) > 1 or not all(map(_key, sides)):
            raise SpeechError(f"{place}: expected a term, or 'heard => written'")
        if max(len(_key(side)) for side in sides) > _MOST_TOKENS:
            raise SpeechError(f"{place}: this is too long for a term; give each a line of its own")
        if heard and (other := rules.setdefault(_key(heard[0]), written)) != written:
            raise SpeechError(f"{place}: {heard[0]!r} is already written as {other!r}")
        terms.append(written)
    return Glossary(tuple(dict.fromkeys(terms)), rules)


def _key(text: str) -> _Key:
    return tuple(_folded(text[start:stop]) for start, stop in _tokens(text))


def _folded(token: str) -> str:
    return unicodedata.normalize("NFC", token.casefold()).replace("\u2019", "'")


def _tokens(text: str) -> list[tuple[int, int]]:
    """Words and signs. A hyphen counts as a space, and each Chinese or Thai letter as a sign."""
    return [token.span() for token in _TOKEN.finditer("".join(map(_kind, text)))]


def _kind(character: str) -> str:
    if character.isspace() or character in "-\u2010\u2011":
        return " "
    if character in "'\u2019":
        return "'"
    if unicodedata.category(character)[0] in "LMN" and not is_unspaced(character):
        return "s" if character in "sS" else "a"
    return "."
