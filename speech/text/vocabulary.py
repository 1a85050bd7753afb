"""The tokens of a model that is trained here: characters, or subwords learned by merging them."""

import json
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

END = 0  # also CTC's blank, the decoder's first input, and padding
UNKNOWN = 1
# No text can spell these: a token has a space only at its start.
_RESERVED = ("<end> ", "<unknown> ")


@dataclass(frozen=True)
class Vocabulary:
    """Text is read in NFC with single spaces, and a subword carries the space before it."""

    tokens: tuple[str, ...]
    merges: tuple[tuple[str, str], ...] = ()

    @classmethod
    def characters(cls, texts: Iterable[str]) -> "Vocabulary":
        return cls((*_RESERVED, " ")).grown(texts)

    @classmethod
    def subwords(cls, texts: Iterable[str], size: int) -> "Vocabulary":
        """Byte-pair encoding (Sennrich et al., 2016). Every character is kept, even past `size`."""
        tokenizer = _tokenizer(models.BPE())
        trainer = trainers.BpeTrainer(vocab_size=size - len(_RESERVED), show_progress=False)
        tokenizer.train_from_iterator((f" {_tidy(text)}" for text in texts), trainer)
        learned = json.loads(tokenizer.to_str())["model"]
        tokens = sorted(learned["vocab"], key=learned["vocab"].get)
        return cls((*_RESERVED, *tokens), tuple((a, b) for a, b in learned["merges"]))

    def grown(self, texts: Iterable[str]) -> "Vocabulary":
        """This vocabulary, followed by the characters of `texts` that it lacks."""
        new = {character for text in texts for character in _tidy(text)} - set(self.tokens)
        return Vocabulary((*self.tokens, *sorted(new)), self.merges)

    def __len__(self) -> int:
        return len(self.tokens)

    def encode(self, text: str) -> list[int]:
        text = _tidy(text)
        # With the space, a first word is spelled as it is anywhere else.
        return self._encoder.encode(f" {text}" if self.merges and text else text).ids

    def pieces(self, tokens: Iterable[int]) -> list[str]:
        return [self.tokens[token] if token >= len(_RESERVED) else "" for token in tokens]

    def decode(self, tokens: Sequence[int]) -> str:
        return _tidy("".join(self.pieces(tokens)))

    @cached_property
    def _encoder(self) -> Tokenizer:
        ids = {token: index for index, token in enumerate(self.tokens)}
        return _tokenizer(models.BPE(ids, list(self.merges), unk_token=_RESERVED[UNKNOWN]))


def _tokenizer(model: models.Model) -> Tokenizer:
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_next")
    return tokenizer


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())
