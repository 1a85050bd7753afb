"""Features and forced alignment against torchaudio's."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from speech.audio.spectrogram import Spectrogram
from speech.decoding.ctc import BLANK, best_path
from speech.models.parakeet.features import LogMel
from speech.nn.batches import padded
from speech.transcribe.speakers.embedding import filter_banks
from tests.oracles import COMPILED, torchaudio
from tests.sounds import RATE, noise, spoken

SLANEY = {"norm": "slaney", "mel_scale": "slaney"}
SAMPLES = torch.from_numpy(spoken("river") + noise(9, 0.01)[: len(spoken("river"))])


@pytest.mark.parametrize(("rate", "bands"), [(16_000, 80), (16_000, 128), (44_100, 80)])
def test_the_mel_spectrogram(rate, bands):
    sizes = {"n_fft": round(rate / 40), "hop_length": rate // 100, "n_mels": bands}
    theirs = torchaudio.transforms.MelSpectrogram(rate, **sizes, **SLANEY)(SAMPLES).T.log10()
    ours = Spectrogram(rate, bands=bands)(SAMPLES[None])[0]
    torch.testing.assert_close(ours, theirs[: len(ours)], atol=2e-3, rtol=0)


def test_parakeet_s_features():
    window = {"window_fn": torch.hann_window, "wkwargs": {"periodic": False}}
    mel = torchaudio.transforms.MelSpectrogram(
        RATE, 512, 400, 160, n_mels=80, pad_mode="constant", **window, **SLANEY
    )
    features, (frames, _) = LogMel(80, torch.device("cpu"))([SAMPLES, SAMPLES.repeat(2)])
    theirs = (mel(torchaudio.functional.preemphasis(SAMPLES)).T[:frames] + 2**-24).log()
    wanted = (theirs - theirs.mean(0)) / theirs.std(0)
    torch.testing.assert_close(features[0, :frames], wanted, atol=2e-3, rtol=0)


def test_kaldi_s_filter_banks():
    kaldi = {"num_mel_bins": 80, "window_type": "hamming", "dither": 0}
    theirs = torchaudio.compliance.kaldi.fbank(SAMPLES[None] * 32768, **kaldi)
    torch.testing.assert_close(filter_banks(SAMPLES), theirs, atol=2e-3, rtol=0)
    theirs = torchaudio.compliance.kaldi.fbank(SAMPLES[None], num_mel_bins=80, dither=0)
    torch.testing.assert_close(filter_banks(SAMPLES, as_3d_speaker=True), theirs, atol=2e-3, rtol=0)


@pytest.mark.skipif(not COMPILED, reason="torchaudio's compiled part does not load")
@given(st.lists(st.lists(st.integers(1, 4), min_size=1, max_size=8), min_size=1, max_size=4))
def test_forced_alignment_of_a_padded_batch(texts):
    torch.manual_seed(sum(map(sum, texts)))
    tokens = [torch.tensor(text) for text in texts]
    frames = [torch.randn(2 * len(text) + 3, 5).log_softmax(1) for text in texts]
    paths = best_path(*padded(frames), *padded(tokens))
    for path, own, text in zip(paths, frames, tokens, strict=True):
        (wanted,), _ = torchaudio.functional.forced_align(own[None], text[None], blank=BLANK)
        assert text[path].where(path >= 0, BLANK)[: len(own)].tolist() == wanted.tolist()
        assert (path[len(own) :] == -1).all()
