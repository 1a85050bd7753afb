"""Taking pauses out of words whose times run from one token to the next."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from speech.audio.vad import FRAME_S, frames_in, runs
from speech.formats.segments import Word
from speech.text.words import word_breaks
from speech.transcribe.chunking import Chunk

_MARGIN_S = 0.06  # the VAD is about this late at an onset
_PAUSE_S = 0.2  # a shorter gap may lie inside a word
_ONSET_S = 0.12  # of a word after a pause, to show that the word is said there
_FRAGMENT_S = 0.15  # less of a word than this, before a pause, belongs after it
# The VAD takes a breath for speech. A consonant is as faint, but it is this near its vowel.
_CONSONANT_S, _LOUD_SHARE = 0.2, 0.2

_Span = tuple[float, float]


def without_pauses(words: list[Word], chunk: Chunk) -> list[Word]:
    """Trim each word to the speech that the VAD found in it. Times are from the chunk's start."""
    speech = [(a * FRAME_S - _MARGIN_S, b * FRAME_S) for a, b in runs(chunk.speech)]
    step = round(FRAME_S * chunk.rate)
    levels = chunk.samples[: len(chunk.samples) // step * step].reshape(-1, step).std(1).tolist()
    trimmed = [_after_breath(word, *_spoken(word, speech), levels) for word in words]
    edges = [0, *word_breaks([word.word for word in words]), len(words)]
    return [word for a, b in itertools.pairwise(edges) for word in _joined(trimmed[a:b])]


def _spoken(word: Word, speech: Sequence[_Span]) -> _Span:
    spans = [
        (max(a, word.start), min(b, word.end)) for a, b in speech if a < word.end and b > word.start
    ]
    spans = [(a, b) for a, b in spans if b - a >= FRAME_S]
    if len(spans) < 2:
        return spans[0] if spans else (word.start, word.end)
    longest, last = max(spans, key=lambda span: span[1] - span[0]), spans[-1]
    # A word takes in all since the word before it, so any noise in the pause comes first.
    is_last = last[1] == word.end and last[0] - longest[1] >= _PAUSE_S
    return last if is_last and last[1] - last[0] >= _ONSET_S else longest


def _after_breath(word: Word, start_s: float, end_s: float, levels: list[float]) -> Word:
    """`levels` are those of the chunk's frames."""
    first = frames_in(start_s)
    if own := levels[first : frames_in(end_s)]:
        bar = _LOUD_SHARE * max(own)
        loud = first + next(at for at, level in enumerate(own) if level >= bar)
        start_s = max(start_s, loud * FRAME_S - _CONSONANT_S)
    return Word(word.word, start_s, end_s, word.probability)


def _joined(tokens: list[Word]) -> list[Word]:
    """The tokens of one word, in a script without spaces."""
    for index, (before, after) in enumerate(itertools.pairwise(tokens), 1):
        if after.start - before.end >= _PAUSE_S and before.end - tokens[0].start < _FRAGMENT_S:
            moved = [replace(token, start=after.start, end=after.start) for token in tokens[:index]]
            return moved + tokens[index:]
    return tokens
