"""Parakeet's subwords, and the scripts that they are written in."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from tokenizers import Tokenizer

from speech.errors import SpeechError

_CONTROL = re.compile(r"<.+>")  # such as <unk>, <blank> and <|en|>


def scripts_in(text: str) -> list[str]:
    """The script of each letter, as Unicode names it: LATIN, GREEK, CYRILLIC and so on."""
    return [unicodedata.name(c, "").partition(" ")[0] for c in text if c.islower() or c.isupper()]


class ParakeetTokenizer:
    def __init__(self, folder: Path, size: int) -> None:
        """`size` is how many tokens the model scores."""
        path = folder / "tokenizer.json"
        try:
            self._subwords = Tokenizer.from_file(str(path))
        except Exception as error:  # the library raises nothing narrower
            raise SpeechError(f"{path} cannot be read: {error}") from error
        spellings = (self._subwords.id_to_token(token) or "" for token in range(size))
        self.pieces = ["" if _CONTROL.fullmatch(s) else s.replace("\u2581", " ") for s in spellings]

    def encode(self, text: str) -> list[int] | None:
        """The tokens of `text` after a space, or None if it has a character that they lack."""
        tokens = self._subwords.encode(
            text.encode(errors="replace").decode(), add_special_tokens=False
        ).ids
        known = all(token < len(self.pieces) and self.pieces[token] for token in tokens)
        return list(tokens) if known and tokens else None

    def decode(self, tokens: Sequence[int]) -> str:
        return "".join(self.pieces[token] for token in tokens)
