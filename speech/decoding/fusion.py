"""A word n-gram model's opinion in a search over characters or subwords."""

import bisect
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from speech.decoding.search import Scorer
from speech.tensors import upload
from speech.text.ngram import START, STOP, UNKNOWN, Gram, NGram
from speech.text.normalizers import basic
from speech.text.vocabulary import END

# The log-probability of each letter of a word that the model lacks. Lower forces more words into
# the model's vocabulary, both misspelled ones and new ones.
_LETTER = -2.0


class _Row(NamedTuple):
    history: Gram
    partial: str  # the word so far


class NGramFusion:
    """Shallow fusion with look-ahead (Hori et al., 2018).

    A word that is still being spelled is charged for the likeliest word it could become, and the
    difference is settled when it ends. So a hypothesis's scores add up to its text's.
    """

    def __init__(self, model: NGram, pieces: Sequence[str], weight: float, bonus: float) -> None:
        self._model, self._pieces, self._weight, self._bonus = model, pieces, weight, bonus
        self._words = sorted(gram[0] for gram in model.log_probs if len(gram) == 1)
        self._unigrams = np.array([model.log_probs[word,] for word in self._words])
        self._starts = np.array([piece.startswith(" ") for piece in pieces])
        self._outlook = functools.lru_cache(1 << 16)(self._outlook_of)
        self._ahead = functools.lru_cache(1 << 12)(self._ahead_of)
        self._new_words = np.array([self._outlook(piece.strip()) for piece in pieces])

    def advance(self, row: _Row, token: int) -> _Row:
        piece = self._pieces[token]
        if piece.startswith(" "):
            return _Row(self._finish(row)[1], piece[1:])
        return _Row(row.history, row.partial + piece)

    def scores(self, row: _Row) -> NDArray[np.float64]:
        settled, history = self._finish(row)
        scores = np.where(self._starts, settled + self._new_words, self._ahead(row.partial))
        scores[END] = settled + self._weight * self._model.score(history, STOP)
        return scores - self._outlook(row.partial)

    def _finish(self, row: _Row) -> tuple[float, Gram]:
        """The score of the partial word as a whole one, and the history after it."""
        model, word = self._model, basic(row.partial)
        if not word:
            return 0, row.history
        spelling = 0 if (word,) in model.log_probs else _LETTER * len(word)
        score = self._weight * (model.score(row.history, word) + spelling) + self._bonus
        return score, model.after(row.history, word, model.order)

    def _outlook_of(self, partial: str) -> float:
        if not (prefix := basic(partial)):
            return 0
        first, last = (bisect.bisect_left(self._words, prefix + end) for end in ("", "\U0010ffff"))
        unknown = self._model.score((), UNKNOWN) + _LETTER * len(prefix)
        return self._weight * float(self._unigrams[first:last].max(initial=unknown)) + self._bonus

    def _ahead_of(self, partial: str) -> NDArray[np.float64]:
        pairs = zip(self._pieces, self._starts, strict=True)
        return np.array([0 if starts else self._outlook(partial + p) for p, starts in pairs])


class FusionScorer(Scorer[Tensor]):
    """The model is a dictionary on the host. The state has each row's place in a list there."""

    on_host = True

    def __init__(self, fusion: NGramFusion, items: int, device: torch.device) -> None:
        self._fusion, self._items, self._device = fusion, items, device

    def start(self, beam_size: int) -> tuple[Tensor, Tensor]:
        return self._scored([_Row((START,), "")] * (self._items * beam_size))

    def advance(self, state: Tensor, rows: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        steps = torch.stack([state[rows], tokens], 1).tolist()
        return self._scored([self._fusion.advance(self._rows[at], token) for at, token in steps])

    def _scored(self, rows: list[_Row]) -> tuple[Tensor, Tensor]:
        self._rows = rows
        scores = np.stack([self._fusion.scores(row) for row in rows], dtype=np.float32)
        return upload(scores, self._device), torch.arange(len(rows), device=self._device)
