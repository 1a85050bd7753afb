"""Finding words letter by letter in what any engine transcribed, however many it misheard."""

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from speech.audio.resampling import Samples
from speech.audio.vad import FRAME_S, frames_in, runs
from speech.decoding.pairing import pair_up
from speech.formats.segments import Word
from speech.formats.transcript import Transcript
from speech.text.script import SAID_SIGNS, Written
from speech.text.words import ends_clause
from speech.transcribe.aligning.hearing import LONGEST_WORD, Hearing, Match, romanised

_DIGIT_LETTERS = 4  # a digit is as long as this many letters, and may stand for any of them
_ALIKE = ("aeiouy", "bpfvw", "ckqgxh", "dt", "szcj", "mn", "lr")
_SAME, _SIMILAR, _DIFFERENT = 10, 2, -4
_GAPS = ((8, 1), (60, 0))  # for a few letters, and for a passage of any length
_INSIDE_SENTENCE = (0, 60)  # more for each, since an unwritten passage seldom splits a sentence
# A letter at the edge of a written word is drawn to one at the edge of a heard word, by the
# product of their weights. So a misheard sentence still starts after its pause.
_WORD_EDGE, _CLAUSE_EDGE, _SENTENCE_EDGE = 1, 3, 6
_PAUSE_EDGE, _FULL_PAUSE_S = 5, 0.4
_DOUBTFUL = 0.4  # of a word's letters
# Clear speech for which the engine wrote nothing counts as letters that may be any.
_UNWRITTEN, _UNWRITTEN_PER_S = "?", 12
_CLEAR, _CLEAR_S, _APART_S = 0.9, 0.25, 0.15


def _likeness() -> NDArray[np.int32]:
    table = np.full((128, 128), _DIFFERENT, np.int32)
    for letters in _ALIKE:
        table[np.ix_(_codes(letters), _codes(letters))] = _SIMILAR
    digits = _codes("0123456789")
    table[digits] = table[:, digits] = _SIMILAR
    table[:, ord(_UNWRITTEN)] = 0
    np.fill_diagonal(table, _SAME)
    return table


def _codes(letters: str) -> NDArray[np.uint8]:
    return np.frombuffer(letters.encode(), np.uint8)


class WordHearing(Hearing):
    agreement = 0.6

    def __init__(self, transcript: Transcript, speech: Sequence[Samples]) -> None:
        """`speech` is the VAD's probability for each frame, in blocks."""
        self.language, self._segments = transcript.language, transcript.segments
        heard = (word for s in (*transcript.segments, *transcript.dropped) for word in s.words)
        spelled = [(word, letters) for word in heard if (letters := self.spelling(word.word))]
        spelled += list(_unwritten([word for word, _ in spelled], speech))
        spelled.sort(key=lambda pair: pair[0].start)
        words, spellings = [word for word, _ in spelled], [letters for _, letters in spelled]
        self.letters, self._likeness = "".join(spellings), _likeness()
        sizes = np.array(list(map(len, spellings)), int)
        firsts = np.cumsum(sizes) - sizes
        starts_s = np.array([word.start for word in words])
        ends_s = np.clip([word.end for word in words], starts_s, np.append(starts_s, np.inf)[1:])
        self._letter_s = np.repeat((ends_s - starts_s) / sizes, sizes)
        into_word = np.arange(len(self.letters)) - np.repeat(firsts, sizes)
        self.cuts_s = np.repeat(starts_s, sizes) + into_word * self._letter_s
        pauses = np.clip((starts_s - np.append(-np.inf, ends_s)[:-1]) / _FULL_PAUSE_S, 0, 1)
        self._pauses_before = np.repeat(np.cumsum(pauses == 1), sizes)
        stops = np.array([False, *(ends_clause(word.word) for word in words)])[:-1]
        self._edges = np.zeros(len(self.letters) + 1, np.int32)
        self._edges[firsts] = _WORD_EDGE + stops + _PAUSE_EDGE * pauses
        self._edges[-1] = _WORD_EDGE + _PAUSE_EDGE

    def language_at(self, time_s: float) -> str | None:
        index = bisect.bisect_right(self._segments, time_s, key=lambda segment: segment.end)
        return self._segments[index].language if index < len(self._segments) else self.language

    def spelling(self, word: str) -> str:
        letters = romanised(re.sub(f"[{SAID_SIGNS}]", "0", word[:LONGEST_WORD]))
        return re.sub(r"\d", lambda digit: digit[0] * _DIGIT_LETTERS, letters)[:LONGEST_WORD]

    def match(self, words: Sequence[Written], start_s: float, stop_s: float) -> list[Match | None]:
        first, stop = np.searchsorted(self.cuts_s, [start_s - 1e-6, stop_s - 1e-6])
        spellings = [self.spelling(word.text) for word in words]
        bounds = list(itertools.accumulate(map(len, spellings), initial=0))
        edges = np.full(bounds[-1] + 1, 0, np.int32)
        edges[bounds] = [_WORD_EDGE, *map(_edge, words, words[1:]), _WORD_EDGE]
        edges[0] = _SENTENCE_EDGE if words[0].starts_sentence else _WORD_EDGE
        likeness = self._likeness[
            np.ix_(_codes("".join(spellings)), _codes(self.letters[first:stop]))
        ]
        heard_edges = self._edges[first : max(first, stop) + 1]
        scores = likeness + np.outer(edges[:-1], heard_edges[:-1])
        scores += np.outer(edges[1:], heard_edges[1:]) // 2
        tolls = np.outer(edges[1:] < _SENTENCE_EDGE, _INSIDE_SENTENCE).astype(np.int32)
        partners = pair_up(scores, _GAPS, tolls)
        matches: list[Match | None] = []
        for begin, end in itertools.pairwise(bounds):
            own = begin + np.flatnonzero(partners[begin:end] >= 0)
            if not len(own):
                matches.append(None)
                continue
            # A letter or two may have been paired across a pause, where no word goes on.
            pieces = self._pauses_before[first + partners[own]]
            own = own[pieces == pieces[0] + np.bincount(pieces - pieces[0]).argmax()]
            earliest, latest = first + partners[own[[0, -1]]]
            agreement = (likeness[own, partners[own]] - _DIFFERENT).sum() / (_SAME - _DIFFERENT)
            confidence = float(agreement / max(end - begin, latest + 1 - earliest))
            span_s = self.cuts_s[earliest], self.cuts_s[latest] + self._letter_s[latest]
            matches.append(
                Match(float(span_s[0]), float(span_s[1]), confidence, confidence < _DOUBTFUL)
            )
        return matches


def _unwritten(words: Sequence[Word], speech: Sequence[Samples]) -> Iterator[tuple[Word, str]]:
    clear = np.concatenate([[], *speech]) > _CLEAR
    for word in words:
        clear[frames_in(max(0, word.start - _APART_S)) : frames_in(word.end + _APART_S)] = False
    for start, stop in runs(clear):
        if (length_s := (stop - start) * FRAME_S) >= _CLEAR_S:
            letters = _UNWRITTEN * round(length_s * _UNWRITTEN_PER_S)
            yield Word("", start * FRAME_S, stop * FRAME_S, 0), letters


def _edge(before: Written, word: Written) -> int:
    if word.starts_sentence:
        return _SENTENCE_EDGE
    return _CLAUSE_EDGE if word.line != before.line or ends_clause(before.text) else _WORD_EDGE
