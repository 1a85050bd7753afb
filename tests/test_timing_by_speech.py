import numpy as np
import pytest

from speech.audio.vad import FRAME_S, frames_in
from speech.transcribe.aligning.by_speech import fitted


def talk(seed, count=40):
    """The spans of some sentences, and the VAD's output for them."""
    lengths_s = np.random.default_rng(seed).uniform((0.2, 0.6), (2, 4), (count, 2))
    spans_s = np.cumsum(lengths_s).reshape(-1, 2)
    times_s = np.arange(frames_in(spans_s[-1, 1] + 1)) * FRAME_S
    return spans_s, (np.searchsorted(spans_s.ravel(), times_s) % 2).astype(float)


@pytest.mark.parametrize(("speed", "late_s"), [(1, 36000), (25 / 23.976, 4), (0.985, 0)])
def test_an_offset_and_a_drift_are_mended(speed, late_s):
    spans_s, speech = talk(0)
    np.testing.assert_allclose(fitted(spans_s * speed + late_s, speech), spans_s, atol=0.15)


def test_an_added_scene_is_passed():
    spans_s, speech = talk(1)
    kept_s = np.delete(spans_s, np.s_[18:24], 0)
    given_s = np.concatenate([kept_s[:18], kept_s[18:] - (spans_s[23, 1] - spans_s[17, 1])])
    np.testing.assert_allclose(fitted(given_s, speech), kept_s, atol=0.15)


def test_the_cues_of_a_cut_scene_get_no_place():
    spans_s, speech = talk(2)
    start_s, stop_s = spans_s[[18, 24], 0]
    found_s = fitted(spans_s, np.delete(speech, np.s_[frames_in(start_s) : frames_in(stop_s)]))
    expected_s = np.concatenate([spans_s[:18], -np.ones((6, 2)), spans_s[24:] - stop_s + start_s])
    np.testing.assert_allclose(found_s, expected_s, atol=0.15)


@pytest.mark.parametrize("speech", [talk(4)[1], np.zeros(5000), np.ones(5000), np.zeros(0)])
def test_the_cues_of_another_recording_are_refused(speech):
    assert fitted(talk(3)[0], speech) is None
