"""Between a text model's strings and its ids."""

from collections.abc import Sequence
from dataclasses import dataclass

from speech.models.seq2seq.config import Seq2SeqConfig
from speech.text.normalizers import NORMALIZERS
from speech.text.vocabulary import END, UNKNOWN, Vocabulary

UNKNOWN_PIECE = " <unk>"


@dataclass(frozen=True)
class Codec:
    """Text is first split into pieces, which keep their spelling even if they have no id."""

    config: Seq2SeqConfig
    source: Vocabulary
    target: Vocabulary

    def source_pieces(self, text: str) -> list[str]:
        return self.source.split(NORMALIZERS[self.config.source.normalizer](text))

    def target_pieces(self, text: str) -> list[str]:
        return self.target.split(NORMALIZERS[self.config.target.normalizer](text))

    def source_ids(self, source: Sequence[str]) -> list[int]:
        return [*self._ids(self.source, source, source), END]

    def target_ids(self, target: Sequence[str], source: Sequence[str]) -> list[int]:
        return self._ids(self.target, target, source)

    def output_pieces(self, tokens: Sequence[int], source: Sequence[str]) -> list[str]:
        def piece(token: int) -> str:
            if (position := token - len(self.target)) >= 0:
                return source[position] if position < len(source) else UNKNOWN_PIECE
            return UNKNOWN_PIECE if token == UNKNOWN else self.target.tokens[token]

        return list(map(piece, tokens))

    def _ids(self, known: Vocabulary, pieces: Sequence[str], source: Sequence[str]) -> list[int]:
        copyable: dict[str, int] = {}
        for position, piece in enumerate(source if self.config.decoder.pointer else ()):
            copyable.setdefault(piece, len(known) + position)
        return [known.ids.get(piece) or copyable.get(piece, UNKNOWN) for piece in pieces]
