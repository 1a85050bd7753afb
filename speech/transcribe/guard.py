"""Holding Whisper's words against what the CTC head heard, which invents and skips far less."""

import numpy as np

from speech.audio.vad import FRAME_S
from speech.engines.engine import Reading
from speech.formats.transcript import Word
from speech.text.words import bare
from speech.transcribe import checking
from speech.transcribe.assembly import sentences
from speech.transcribe.chunking import Chunk

_LETTERS_PER_SOUND = 2  # in English, about
_LEAST_HEARD = 0.15  # of a sentence's sounds
_SUPPORTED = 0.3  # a mean confidence that saves a reading which Whisper and the detector doubt
_SURE_S = 0.5  # of clear speech, which saves a sentence that the head did not hear
_MOST_UNREAD = 7  # sounds in a row, which is about three words


def sift(reading: Reading, chunk: Chunk) -> tuple[list[Word], list[Word]]:
    """The words to keep, and those to drop. Losing speech is the worse fault."""
    opinion = reading.second_opinion
    assert opinion
    if checking.is_invented(reading, chunk) and np.mean(opinion.support or 0) < _SUPPORTED:
        return [], reading.words
    kept: list[Word] = []
    dropped: list[Word] = []
    for sentence in sentences(checking.without_loops(reading.words), None):
        start_s, end_s = sentence.start, sentence.end
        heard = ((start_s <= opinion.sounds_s) & (opinion.sounds_s <= end_s)).sum()
        speech = chunk.probabilities[round(start_s / FRAME_S) : round(end_s / FRAME_S)]
        faint = heard < _LEAST_HEARD * len(bare(sentence.text)) / _LETTERS_PER_SOUND
        (dropped if faint and (speech > 0.9).sum() * FRAME_S < _SURE_S else kept).extend(
            sentence.words
        )
    return kept, dropped


def has_skipped(reading: Reading) -> bool:
    """Whether the head heard a run of sounds that no word accounts for."""
    assert reading.second_opinion
    edges_s = [0, *(edge for word in reading.words for edge in (word.start, word.end)), np.inf]
    counts = np.diff(np.searchsorted(reading.second_opinion.sounds_s, edges_s))
    return bool(counts[::2].max() > _MOST_UNREAD)
