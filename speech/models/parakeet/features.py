"""Parakeet's input features."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from speech.audio.spectrogram import mel_filters
from speech.models.parakeet.config import HOP_SAMPLES, SAMPLE_RATE
from speech.nn.batches import stacked
from speech.nn.recurrent import length_mask
from speech.tensors import upload

_WINDOW_SAMPLES, _FFT_SIZE = 400, 512
_PREEMPHASIS = 0.97
_POWER_FLOOR = 2**-24
_LEAST_FRAMES = 2  # for a standard deviation


class LogMel:
    """Log-mel power as in training, with each band standardised over the clip."""

    def __init__(self, bands: int, device: torch.device) -> None:
        self._window = torch.hann_window(_WINDOW_SAMPLES, periodic=False).to(device)
        self._filters = mel_filters(SAMPLE_RATE, _FFT_SIZE, bands, SAMPLE_RATE / 2).to(device)

    def __call__(self, clips: Sequence[Tensor]) -> tuple[Tensor, list[int]]:
        """Clips, each (samples,), to (B, frames, bands), and how many frames each has."""
        sizes = [max(len(clip), _LEAST_FRAMES * HOP_SAMPLES) for clip in clips]
        # A batch is padded to whole seconds, since cuDNN and cuFFT plan each new shape.
        width = max(sizes) + (-max(sizes) % SAMPLE_RATE if clips[1:] else 0)
        samples = stacked(clips, width, self._window.device)
        lengths = upload(sizes, samples.device)
        emphasised = samples - _PREEMPHASIS * nn.functional.pad(samples[:, :-1], (1, 0))
        spectrum = torch.stft(
            emphasised * length_mask(lengths, width),
            _FFT_SIZE,
            HOP_SAMPLES,
            _WINDOW_SAMPLES,
            self._window,
            pad_mode="constant",
            return_complex=True,
        ).mT[:, : width // HOP_SAMPLES]
        power = (spectrum.real.square() + spectrum.imag.square()) @ self._filters.T
        frames = (lengths // HOP_SAMPLES)[:, None, None]
        valid = length_mask(frames[:, 0, 0], power.shape[1])[..., None]
        features = (power + _POWER_FLOOR).log() * valid
        features = (features - features.sum(1, keepdim=True) / frames) * valid
        deviation = (features.square().sum(1, keepdim=True) / (frames - 1)).sqrt()
        return features / (deviation + 1e-5), [size // HOP_SAMPLES for size in sizes]
