"""Holding a model's words against the audio: what it invented, repeated or skipped."""

import itertools
from statistics import fmean, quantiles

import numpy as np

from speech.audio.vad import FRAME_S, frames_in
from speech.engines.engine import Recognition
from speech.formats.segments import Word
from speech.text.fillers import cleaned
from speech.text.words import bare
from speech.transcribe.chunking import Chunk

# Nobody says a phrase again at this pace: such a copy has no audio of its own.
_MIN_REPEAT_WORD_S = 0.08
# A slow reader's pace. Speech beyond it belongs to words that are missing.
_WORD_S, _LETTER_S, _DIGIT_S = 0.15, 0.07, 0.3
_MAX_SKIPPED_S = 0.9
# Granite's words have a mean probability of about 0.5 in a language that it lacks, and over 0.7 in
# its own on a telephone line. Fewer words are often unsure in any language.
_UNSURE, _LEAST_JUDGED = 0.65, 4
_WORDLESS_S = 0.8  # less is mostly a filler or a drawn-out word
_LEAST_PASSAGE = 1.5  # words that can be expected to be right
_GAP_MARGIN = frames_in(0.15)
_SURE = 0.9  # the VAD's probability
SURELY_SPEECH_S = 1.0  # noise and music do not convince the VAD for so long


def sure_speech_s(chunk: Chunk) -> float:
    return float((chunk.probabilities > _SURE).sum()) * FRAME_S


def is_invented(result: Recognition, chunk: Chunk) -> bool:
    """Whether the model wrote text for a sound that is not speech.

    Losing speech is the worse fault, so the less sure the VAD is, the less doubt it takes.
    """
    if not any(bare(word.word) for word in result.words):
        return True
    sure_s = sure_speech_s(chunk)
    if sure_s >= SURELY_SPEECH_S or result.corroborated:
        return False
    if sure_s >= 0.2:
        return result.no_speech > 0.6 and result.score < -1.0
    # The score of a single word is low in most languages, so a clear syllable is not judged by it.
    if chunk.probabilities.max(initial=0) >= 0.97:
        return result.no_speech > 0.6
    return result.no_speech > 0.4 or result.score < -1.0


def is_unsure(words: list[Word]) -> bool:
    return len(words) >= _LEAST_JUDGED and fmean(word.probability for word in words) < _UNSURE


def without_loops(words: list[Word]) -> list[Word]:
    """Drop each copy of a phrase that took too little time to have been said."""
    kept: list[Word] = []
    spellings: list[str] = []
    for word in words:
        kept.append(word)
        spellings.append(bare(word.word))
        for size in range(1, len(kept) // 2 + 1):
            if (
                spellings[-1] != spellings[-1 - size]
                or spellings[-size:] != spellings[-2 * size : -size]
            ):
                continue
            end = len(kept)
            copies = slice(end - size, end), slice(end - 2 * size, end - size)
            pace_s, _, copy = min((_pace_s(kept[c]), -c.start, c) for c in copies)
            if pace_s < _MIN_REPEAT_WORD_S:
                del kept[copy], spellings[copy]
                break
    return kept


def _pace_s(words: list[Word]) -> float:
    # The upper quartile, since short words are quick and one word may have absorbed a pause.
    durations_s = [word.end - word.start for word in words]
    return quantiles(durations_s, method="inclusive")[2] if words[1:] else durations_s[0]


def has_skipped(words: list[Word], chunk: Chunk) -> bool:
    """Whether a stretch of clear speech has no words. Times are from the chunk's start."""
    heard_s = np.concatenate([[0], np.cumsum(chunk.probabilities > 0.5)]) * FRAME_S
    starts = [min(round(word.start / FRAME_S), len(chunk.speech)) for word in words]
    allowed_s = [0, *(_longest_s(bare(word.word)) for word in words)]
    # The alignment may spread a gap over several words, so this takes the worst run of them.
    excess_s = np.cumsum([0, *(np.diff(heard_s[[0, *starts, -1]]) - allowed_s)])
    return bool((excess_s - np.minimum.accumulate(excess_s)).max() > _MAX_SKIPPED_S)


def wordless(words: list[Word], chunk: Chunk) -> list[range]:
    """The frames of each stretch of clear speech that lies between words, or outside them all.

    The words are on the recording's clock.
    """
    ends_s = [min(word.end, word.start + _longest_s(bare(word.word))) for word in words]
    ends = [0, *(frames_in(end_s - chunk.start_s) for end_s in ends_s)]
    starts = [*(frames_in(word.start - chunk.start_s) for word in words), len(chunk.speech)]
    gaps = itertools.starmap(range, zip(ends, starts, strict=True))
    found = []
    for gap in (gap for gap in gaps if len(gap) * FRAME_S >= _WORDLESS_S):
        sure = gap.start + np.flatnonzero(chunk.probabilities[gap.start : gap.stop] > _SURE)
        if len(sure) * FRAME_S >= _WORDLESS_S:
            start, stop = int(sure[0]) - _GAP_MARGIN, int(sure[-1]) + 1 + _GAP_MARGIN
            found.append(range(max(gap.start, start), min(gap.stop, stop)))
    return found


def is_passage(words: list[Word], language: str | None) -> bool:
    """Whether a gap's words are more than a filler, or the drawn-out end of the word before."""
    said = itertools.compress(words, cleaned([word.word for word in words], language))
    return sum(word.probability for word in said) >= _LEAST_PASSAGE


def _longest_s(word: str) -> float:
    """A character of a script without capitals says more than a letter, about as its bytes do."""
    letters = sum(1 if character.islower() else len(character.encode()) for character in word)
    return _WORD_S + _LETTER_S * letters + _DIGIT_S * sum(map(str.isdigit, word))
