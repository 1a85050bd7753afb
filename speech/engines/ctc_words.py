"""From the frames of a CTC head over subwords to words, with their capitals and punctuation."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speech.audio.resampling import Samples
from speech.decoding.ctc import BLANK
from speech.decoding.spotting import Spot, Spotter
from speech.engines.subword_times import Marked, word_spans
from speech.formats.segments import Word
from speech.text.subwords import Subwords
from speech.text.words import bare, ends_sentence, group_words

# In nats, for a token with letters against the blank. The head tends to leave out short and
# repeated words. From about 2, it adds stray ones to read speech.
_WORD_BONUS = 1.5
_COMMON_WORD = 0.05  # the least share of the small spelling, in a word that is no name


class Piece(NamedTuple):
    text: str
    first: int  # frames
    last: int
    probability: float
    spotted: bool = False  # it is a hotword, in the user's own spelling


@dataclass(frozen=True)
class Lattice:
    """The likeliest tokens of each frame of a clip, best first."""

    tokens: NDArray[np.integer]  # (T, K)
    log_probs: NDArray[np.floating]
    levels_db: Samples


@dataclass(frozen=True)
class LatticeReader:
    subwords: Subwords
    frame_s: float

    def pieces(self, lattice: Lattice, spotter: Spotter | None = None) -> list[Piece]:
        """Those of the best path, with any hotwords that the `spotter` finds."""
        scores = lattice.log_probs + _WORD_BONUS * self._spoken[lattice.tokens]
        path = lattice.tokens[np.arange(len(scores)), scores.argmax(1)].tolist()
        spots: list[Spot] = []
        if spotter:
            rows = zip(lattice.tokens.tolist(), scores.tolist(), strict=True)
            path, spots = spotter.search([dict(zip(*row, strict=True)) for row in rows])
        scores = lattice.log_probs[lattice.tokens == np.array(path)[:, None]]
        probabilities, spellings = np.exp(scores).tolist(), self.subwords.spellings
        grouped = itertools.groupby(range(len(path)), path.__getitem__)
        runs = [list(run) for token, run in grouped if token != BLANK and spellings[token]]
        pieces = [
            Piece(text, run[0], run[-1], max(probabilities[run[0] : run[-1] + 1]))
            for text, run in zip(self.subwords.spell(path[it[0]] for it in runs), runs, strict=True)
        ]
        for spot in spots:
            pieces = _respelled(pieces, spot)
        return pieces

    def words(self, lattice: Lattice, spotter: Spotter | None, language: str | None) -> list[Word]:
        pieces = self.pieces(lattice, spotter)
        groups = [pieces[it.start : it.stop] for it in group_words([it.text for it in pieces])]
        for before, after in itertools.zip_longest(groups, groups[1:]):
            self._agree(lattice, before, after, language)
        # Punctuation is written somewhere in the pause after its word.
        spoken = [[it for it in group if bare(it.text)] or group[:1] for group in groups]
        spans = word_spans(list(map(self._marked, spoken)), lattice.levels_db)
        texts = list(map(_text, groups))
        texts[:1] = [f" {text.lstrip()}" for text in texts[:1]]
        return [
            Word(text, *span, fmean(piece.probability for piece in own))
            for text, span, own in zip(texts, spans, spoken, strict=True)
        ]

    @cached_property
    def _spoken(self) -> NDArray[np.bool_]:
        return np.array([bool(bare(piece)) or piece == "'" for piece in self.subwords.pieces])

    def _marked(self, word: list[Piece]) -> Marked:
        first, last = word[0], word[-1]
        times_s = first.first * self.frame_s, (last.last + 1) * self.frame_s
        return Marked(*times_s, len(first.text.strip()), len(last.text.strip()))

    def _agree(
        self,
        lattice: Lattice,
        word: list[Piece],
        following: list[Piece] | None,
        language: str | None,
    ) -> None:
        """Make a word's last mark agree with the next one's case, in place.

        Each frame is chosen without the others, so the head may write "well.. and" or "well, And".
        """
        if word[1:] and word[-1].text == "'" and word[-1].probability < 0.5:
            word.pop()  # the rest of a contraction never came
        while word[1:] and word[-1].text in (".", ",") and word[-2].text in (".", ",", "?"):
            if _text(word).endswith("..."):
                break
            word.remove(min(word[-2:], key=lambda mark: mark.probability))
        if not following or not following[0].text.startswith(" "):
            return
        mark, first = word[-1], following[0]
        twin = first._replace(text=first.text[:2].swapcase() + first.text[2:])
        if mark.text == "," and first.text[1:2].isupper():
            if not first.spotted and self._share(lattice, twin, first) >= _COMMON_WORD:
                following[0] = twin
        elif _text(following).islower() and _ends_sentence(_text(word), twin.text, language):
            capital = self._share(lattice, twin, first)
            if mark.text != "." or mark.probability + capital >= 1:
                following[0] = twin
            elif word[1:]:
                word.pop()

    def _share(self, lattice: Lattice, twin: Piece, piece: Piece) -> float:
        """The twin's share of the two's probability, in the piece's first frame."""
        row = zip(
            lattice.tokens[piece.first].tolist(),
            lattice.log_probs[piece.first].tolist(),
            strict=True,
        )
        odds = {self.subwords.pieces[token]: math.exp(score) for token, score in row}
        return odds.get(twin.text, 0) / (odds.get(twin.text, 0) + odds.get(piece.text, 1))


def _text(pieces: Sequence[Piece]) -> str:
    return "".join(piece.text for piece in pieces)


def _ends_sentence(word: str, following: str, language: str | None) -> bool:
    """A word with two stops, such as "a.m." or "well...", may be inside one."""
    return word.count(".") < 2 and ends_sentence(word, following, language)


def _respelled(pieces: list[Piece], spot: Spot) -> list[Piece]:
    """With the hotword as the user wrote it. Its words share the frames of the model's."""
    places = [at for at, it in enumerate(pieces) if spot.first <= it.last and it.first <= spot.last]
    own = pieces[places[0] : places[-1] + 1]
    heard, written = _text(own), spot.hotword
    if written.islower() and heard.lstrip()[:1].isupper():  # as at the start of a sentence
        written = written[0].upper() + written[1:]
    texts = [f" {word}" for word in written.split()]
    texts[0] = texts[0] if heard[:1].isspace() else texts[0].lstrip()
    edges = np.linspace(own[0].first, own[-1].last + 1, len(texts) + 1).astype(int).tolist()
    probability = fmean(piece.probability for piece in own)
    new = [
        Piece(text, first, max(first, stop - 1), probability, spotted=True)
        for text, (first, stop) in zip(texts, itertools.pairwise(edges), strict=True)
    ]
    return [*pieces[: places[0]], *new, *pieces[places[-1] + 1 :]]
