"""Whisper's byte-level subwords and its control tokens."""

import codecs
import functools
import json
import re
from collections.abc import Sequence
from pathlib import Path

from tokenizers import Tokenizer, models, pre_tokenizers

from speech.errors import SpeechError

# A token spells its bytes with printable characters: the others are numbered from 256 upwards.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + place): byte for place, byte in enumerate(sorted({*range(256)} - {*_PRINTABLE}))
}


class WhisperTokenizer:
    def __init__(self, folder: Path) -> None:
        try:
            model, added = _read(folder)
        except Exception as error:  # the library raises nothing narrower
            raise SpeechError(
                f"{folder}: cannot read tokenizer.json, or vocab.json and merges.txt: {error}"
            ) from error
        # Built without the control tokens, so that a user's text can never spell one.
        self._subwords = Tokenizer(model)
        self._subwords.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)

        def control(*names: str) -> int:
            for name in names:
                token = added.get(f"<|{name}|>", self._subwords.token_to_id(f"<|{name}|>"))
                if token is not None:
                    return int(token)
            raise SpeechError(f"{folder}: the tokenizer has no <|{names[0]}|> token")

        self.end = control("endoftext")  # text tokens come before it, and control tokens after
        self.start = control("startoftranscript")
        self.previous = control("startofprev")
        self.no_speech = control("nospeech", "nocaptions")
        self.no_timestamps = control("notimestamps")
        self.tasks = {task: control(task) for task in ("transcribe", "translate")}
        self.languages = {
            name[2:-2]: token
            for name, token in added.items()
            if re.fullmatch(r"<\|[a-z]{2,3}\|>", name)
        }

    def encode(self, text: str) -> list[int]:
        return list(self._subwords.encode(text.encode(errors="replace").decode()).ids)

    def inside_words(self) -> list[int]:
        """The tokens that start with a letter or a digit, in a script that has spaces."""
        spelled = self._subwords.get_vocab().items()
        firsts = ((_BYTES[text[0]], token) for text, token in spelled if text)
        return [token for byte, token in firsts if bytes([byte]).isalnum() or 0x80 <= byte < 0xE0]

    def whole_words(self) -> list[str]:
        """Tokens that look like words, in lower case. Those merged first were the commonest."""
        ranked = sorted(self._subwords.get_vocab().items(), key=lambda item: item[1])
        found = (re.fullmatch("\u0120([A-Za-z][a-z]{3,})", text) for text, _ in ranked)
        return list(dict.fromkeys(match[1].lower() for match in found if match))

    def pieces(self, tokens: Sequence[int]) -> list[str]:
        """The text of each token. A character split over tokens belongs to the last of them."""
        decoder = codecs.getincrementaldecoder("utf-8")("ignore")
        spellings = (self._subwords.id_to_token(token) or "" for token in tokens)
        return [decoder.decode(bytes(_BYTES[letter] for letter in text)) for text in spellings]


def _read(folder: Path) -> tuple[models.Model, dict[str, int]]:
    if (folder / "tokenizer.json").exists():
        return _parsed((folder / "tokenizer.json").read_bytes())
    model = models.BPE.from_file(str(folder / "vocab.json"), str(folder / "merges.txt"))
    return model, json.loads((folder / "added_tokens.json").read_bytes())


@functools.lru_cache(1)  # most sizes have the same file, and a listener loads two of them
def _parsed(content: bytes) -> tuple[models.Model, dict[str, int]]:
    whole = Tokenizer.from_buffer(content)
    added = whole.get_added_tokens_decoder()
    return whole.model, {token.content: index for index, token in added.items()}
