"""SentencePiece's subwords, as Granite and Parakeet write them, and their letters' scripts."""

import codecs
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from tokenizers import Tokenizer

from speech.errors import SpeechError

_BYTE = re.compile(r"<0x([0-9A-F]{2})>")  # a part of a character that has no token of its own
_CONTROL = re.compile(r"<.+>")  # such as <unk>, <blank> and <|en|>


def scripts_in(text: str) -> list[str]:
    """The script of each letter, as Unicode names it: LATIN, GREEK, CYRILLIC and so on."""
    return [unicodedata.name(c, "").partition(" ")[0] for c in text if c.islower() or c.isupper()]


class Subwords:
    def __init__(self, folder: Path, size: int) -> None:
        """`size` is how many tokens the model scores."""
        path = folder / "tokenizer.json"
        try:
            self._tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # the library raises nothing narrower
            raise SpeechError(f"{path} cannot be read: {error}") from error
        self.unknown: int | None = self._tokenizer.token_to_id("<unk>")
        self.spellings = [_spelling(self._tokenizer.id_to_token(it) or "") for it in range(size)]
        self.pieces = [spelling.decode(errors="ignore") for spelling in self.spellings]

    def encode(self, text: str) -> list[int]:
        """The tokens of `text` after a space."""
        text = text.encode(errors="replace").decode()
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def spell(self, tokens: Iterable[int]) -> list[str]:
        """What each token adds to the text. A character in several bytes comes with its last."""
        decoder = codecs.getincrementaldecoder("utf-8")("ignore")
        return [decoder.decode(self.spellings[token]) for token in tokens]


def _spelling(token: str) -> bytes:
    if byte := _BYTE.fullmatch(token):
        return bytes.fromhex(byte[1])
    return b"" if _CONTROL.fullmatch(token) else token.replace("\u2581", " ").encode()
