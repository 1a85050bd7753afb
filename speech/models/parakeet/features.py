"""Parakeet's input features."""

import torch
from torch import Tensor, nn

from speech.audio.spectrogram import mel_filters
from speech.models.parakeet.config import HOP_SAMPLES, SAMPLE_RATE

_WINDOW_SAMPLES, _FFT_SIZE = 400, 512
_PREEMPHASIS = 0.97
_POWER_FLOOR = 2**-24
_LEAST_FRAMES = 2  # for a standard deviation


class LogMel:
    """Log-mel power as in training, with each band standardised over the clip."""

    def __init__(self, bands: int) -> None:
        self._window = torch.hann_window(_WINDOW_SAMPLES, periodic=False)
        self._filters = mel_filters(SAMPLE_RATE, _FFT_SIZE, bands, SAMPLE_RATE / 2)

    def __call__(self, samples: Tensor) -> Tensor:
        """One clip, (samples,), to (frames, bands)."""
        samples = nn.functional.pad(
            samples, (0, max(0, _LEAST_FRAMES * HOP_SAMPLES - len(samples)))
        )
        emphasised = samples - _PREEMPHASIS * nn.functional.pad(samples[:-1], (1, 0))
        spectrum = torch.stft(
            emphasised,
            _FFT_SIZE,
            HOP_SAMPLES,
            _WINDOW_SAMPLES,
            self._window,
            pad_mode="constant",
            return_complex=True,
        ).T[: len(samples) // HOP_SAMPLES]
        power = (spectrum.real.square() + spectrum.imag.square()) @ self._filters.T
        features = (power + _POWER_FLOOR).log()
        return (features - features.mean(0)) / (features.std(0) + 1e-5)
