import numpy as np
import pytest

from speech import Word
from speech.audio.vad import FRAME_S
from speech.transcribe.chunking import Chunk
from speech.transcribe.pauses import without_pauses
from tests.sounds import RATE, tone


def trimmed(sounds, words):
    """`sounds` are what the VAD takes for speech: a start, an end and a level."""
    levels = np.zeros(100, np.float32)
    for start_s, end_s, level in sounds:
        levels[round(start_s / FRAME_S) : round(end_s / FRAME_S)] = level
    samples = tone(100 * FRAME_S) * np.repeat(levels, round(FRAME_S * RATE))
    chunk = Chunk(0, RATE, samples, levels, levels > 0)
    return [(w.start, w.end) for w in without_pauses([Word(*word, 1) for word in words], chunk)]


@pytest.mark.parametrize(
    ("sounds", "words", "spans"),
    [
        pytest.param(
            [(0.3, 0.9, 1), (2, 3, 1)],
            [(" a", 0, 2.2), (" b", 2.2, 3)],
            [(2, 2.2), (2.2, 3)],
            id="a noise before the first word",
        ),
        pytest.param(
            [(0.3, 0.9, 1), (2, 3, 1)],
            [(" a", 0, 2.02), (" b", 2.02, 3)],
            [(0.3, 0.9), (2, 3)],
            id="a pause after a word",
        ),
        pytest.param([(1, 2, 0.02), (2, 3, 1)], [(" a", 0, 3)], [(1.8, 3)], id="a breath"),
        pytest.param(
            [(0, 1, 1), (2, 3, 1)],
            [("明天", 0, 0.9), ("学", 0.9, 1), ("习", 1, 3)],
            [(0, 0.9), (2, 2), (2, 3)],
            id="a word's first token before the pause",
        ),
    ],
)
def test_a_word_is_timed_where_it_is_said(sounds, words, spans):
    np.testing.assert_allclose(trimmed(sounds, words), spans, atol=0.08)
