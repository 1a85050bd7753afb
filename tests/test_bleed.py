import numpy as np
import pytest

from speech.audio.bleed import without_bleed
from tests.sounds import RATE, silence, spoken


def cleared(samples, size=RATE):
    blocks = (samples[start : start + size] for start in range(0, len(samples), size))
    return np.concatenate(list(without_bleed(blocks, RATE)))


def in_turn():
    """(T, 2): each side says one sentence."""
    first, second = spoken("garden"), spoken("river", round(1.2 * RATE))
    sides = np.zeros((len(first) + len(second) + RATE // 2, 2), np.float32)
    sides[: len(first), 0], sides[-len(second) :, 1] = first, second
    return sides


def leaking(sides, decibels):
    return sides + np.roll(sides[:, ::-1], 48, 0) * 10 ** (-decibels / 20)


@pytest.mark.parametrize("decibels", [12, 20, 30])
def test_bleed_is_muted_and_each_side_is_kept(decibels):
    sides = in_turn()
    heard = leaking(sides, decibels)
    left, bleed = (np.square(it - sides).sum() for it in (cleared(heard), heard))
    assert left < bleed / 100


def test_a_call_with_bleed_is_written_once(recognizer):
    options = {"sample_rate": RATE, "language": "en", "channels": "each"}
    clean, found = (
        recognizer.transcribe(it, **options) for it in (in_turn(), leaking(in_turn(), 20))
    )
    assert [(s.channel, s.text) for s in found.segments] == [
        (s.channel, s.text) for s in clean.segments
    ]


def test_a_faint_voice_under_a_loud_one_is_kept():
    loud, faint = spoken("garden"), 0.03 * spoken("river")
    both = np.stack([loud, np.resize(faint, len(loud))], 1)
    np.testing.assert_array_equal(cleared(both), both)


def test_short_words_that_are_said_at_once_are_kept():
    chance, voices = np.random.default_rng(0), (spoken("garden"), 0.1 * spoken("river"))
    for _ in range(100):
        words = [it[chance.integers(len(it) - RATE) :][: RATE // 5] for it in voices]
        both = np.stack([np.concatenate([silence(0.5), it, silence(0.5)]) for it in words], 1)
        np.testing.assert_array_equal(cleared(both), both)


def test_equal_channels_and_silence_are_left_alone():
    for samples in (spoken("garden"), silence(0.01), silence(4)):
        both = np.stack([samples, samples], 1)
        np.testing.assert_array_equal(cleared(both), both)


def test_blocks_make_no_difference_and_channels_may_change():
    heard = leaking(in_turn(), 20)
    np.testing.assert_array_equal(cleared(heard, 777), cleared(heard, len(heard)))
    blocks = list(without_bleed([heard[:99], heard[:50, :1], heard[:7]], RATE))
    assert [block.shape for block in blocks] == [(99, 2), (50, 1), (7, 2)]
