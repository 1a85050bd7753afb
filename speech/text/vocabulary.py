"""The tokens of a model that is trained here: characters, subwords or whole words."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

END = 0  # also CTC's blank, the decoder's first input, and padding
UNKNOWN = 1
# No text can spell these: a token has a space only at its start.
_RESERVED = ("<end> ", "<unknown> ")
_WORDS = pre_tokenizers.Split(Regex(r" ?(\w+|[^\w ])"), "isolated")  # and each other sign


@dataclass(frozen=True)
class Vocabulary:
    """Text is read in NFC with single spaces, and a subword carries the space before it."""

    tokens: tuple[str, ...]
    merges: tuple[tuple[str, str], ...] = ()
    whole_words: bool = False

    @classmethod
    def characters(cls, texts: Iterable[str]) -> "Vocabulary":
        return cls((*_RESERVED, " ")).grown(texts)

    @classmethod
    def subwords(cls, texts: Iterable[str], size: int) -> "Vocabulary":
        """Byte-pair encoding (Sennrich et al., 2016). Every character is kept, even past `size`."""
        tokenizer = _tokenizer(models.BPE())
        trainer = trainers.BpeTrainer(vocab_size=max(0, size - len(_RESERVED)), show_progress=False)
        tokenizer.train_from_iterator((f" {_tidy(text)}" for text in texts), trainer)
        learned = json.loads(tokenizer.to_str())["model"]
        tokens = sorted(learned["vocab"], key=learned["vocab"].get)
        return cls((*_RESERVED, *tokens), tuple((a, b) for a, b in learned["merges"]))

    @classmethod
    def words(
        cls, texts: Iterable[str], size: int, min_frequency: int, old: "Vocabulary | None" = None
    ) -> "Vocabulary":
        """The tokens of `old`, and then the commonest other words, up to `size` in all."""
        old = old or cls(_RESERVED, whole_words=True)
        counts = Counter(word for text in texts for word in old.split(text) if word not in old.ids)
        common = counts.most_common(max(0, size - len(old)))
        new = (word for word, count in common if count >= min_frequency)
        return cls((*old.tokens, *new), whole_words=True)

    def grown(self, texts: Iterable[str]) -> "Vocabulary":
        """This vocabulary, followed by the characters of `texts` that it lacks."""
        new = {character for text in texts for character in _tidy(text)} - set(self.tokens)
        return Vocabulary((*self.tokens, *sorted(new)), self.merges)

    def __len__(self) -> int:
        return len(self.tokens)

    def split(self, text: str) -> list[str]:
        """The pieces of `text`, which join to give it back, whether or not they are tokens."""
        text = _tidy(text)
        if not text or not (self.merges or self.whole_words):
            return list(text)
        text = f" {text}"  # so that a first word is spelled as it is anywhere else
        if self.whole_words:
            return [word for word, _ in _WORDS.pre_tokenize_str(text)]
        return [text[start:stop] for start, stop in self._encoder.encode(text).offsets]

    def encode(self, text: str) -> list[int]:
        return [self.ids.get(piece, UNKNOWN) for piece in self.split(text)]

    def pieces(self, tokens: Iterable[int]) -> list[str]:
        return [self.tokens[token] if token >= len(_RESERVED) else "" for token in tokens]

    def decode(self, tokens: Sequence[int]) -> str:
        return _tidy("".join(self.pieces(tokens)))

    @cached_property
    def ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}

    @cached_property
    def _encoder(self) -> Tokenizer:
        return _tokenizer(models.BPE(self.ids, list(self.merges), unk_token=_RESERVED[UNKNOWN]))


def _tokenizer(model: models.Model) -> Tokenizer:
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_next")
    return tokenizer


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())
