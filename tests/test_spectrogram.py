import librosa
import numpy as np
import pytest
import torch

from speech.audio.spectrogram import Spectrogram
from tests.sounds import noise


def test_ten_seconds_at_44100_hz_are_1000_frames():
    assert Spectrogram(44_100)(torch.zeros(2, 441_000)).shape == (2, 1000, 80)


@pytest.mark.parametrize(
    ("rate", "bands", "max_hz"), [(16_000, 80, None), (16_000, 128, None), (44_100, 80, 8000)]
)
def test_matches_librosa(rate, bands, max_hz):
    samples = noise(2)
    ours = Spectrogram(rate, bands=bands, max_hz=max_hz)(torch.from_numpy(samples)[None])[0]
    theirs = librosa.feature.melspectrogram(
        y=samples,
        sr=rate,
        n_fft=round(rate * 0.025),
        hop_length=rate // 100,
        n_mels=bands,
        fmax=max_hz,
        pad_mode="reflect",
    )
    np.testing.assert_allclose(ours, np.log10(theirs.T[: len(ours)]), atol=2e-3)


@pytest.mark.parametrize("length", [0, 1, 159, 160, 199, 401])
def test_short_input_gives_one_frame_for_each_whole_hop(length):
    assert Spectrogram(16_000)(torch.ones(1, length)).shape == (1, length // 160, 80)


def test_bands_cannot_pass_the_nyquist_frequency():
    with pytest.raises(ValueError, match="max_hz"):
        Spectrogram(8000, max_hz=8000)
