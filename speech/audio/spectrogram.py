"""The short-time Fourier transform and mel filters, at any sample rate."""

import math

import torch
from torch import Tensor, nn

# Slaney's mel scale is linear up to 1 kHz and logarithmic above.
_BREAK_HZ = 1000.0
_BREAK_MEL = 15.0
_LOG_STEP = math.log(6.4) / 27


def _hz_to_mel(hz: float) -> float:
    if hz < _BREAK_HZ:
        return hz * _BREAK_MEL / _BREAK_HZ
    return _BREAK_MEL + math.log(hz / _BREAK_HZ) / _LOG_STEP


def mel_filters(sample_rate: int, fft_size: int, bands: int, max_hz: float) -> Tensor:
    """Triangular filters of equal area, (bands, fft_size // 2 + 1).

    These are librosa's defaults, computed here because importing librosa takes seconds.
    """
    mels = torch.linspace(0, _hz_to_mel(max_hz), bands + 2, dtype=torch.float64)
    edges = torch.where(
        mels < _BREAK_MEL,
        mels * _BREAK_HZ / _BREAK_MEL,
        _BREAK_HZ * torch.exp((mels - _BREAK_MEL) * _LOG_STEP),
    )
    return (
        _triangles(edges, sample_rate, fft_size) * 2 / (edges[2:] - edges[:-2])[:, None]
    ).float()


def htk_mel_filters(sample_rate: int, fft_size: int, bands: int) -> Tensor:
    """Triangular filters of equal height on HTK's mel scale, which are torchaudio's defaults."""
    mels = torch.linspace(0, math.log1p(sample_rate / 2 / 700), bands + 2, dtype=torch.float64)
    return _triangles(700 * mels.expm1(), sample_rate, fft_size).float()


def _triangles(edges_hz: Tensor, sample_rate: int, fft_size: int) -> Tensor:
    low, centre, high = edges_hz[:-2, None], edges_hz[1:-1, None], edges_hz[2:, None]
    hz = torch.fft.rfftfreq(fft_size, 1 / sample_rate, dtype=torch.float64)
    return torch.minimum((hz - low) / (centre - low), (high - hz) / (high - centre)).clamp(min=0)


class Spectrogram(nn.Module):
    """Hann-windowed frames, one for each whole hop. Frame `t` is centred on sample `t * hop`."""

    window: Tensor
    filters: Tensor

    def __init__(
        self,
        sample_rate: int,
        *,
        window_ms: float = 25,
        hop_ms: float = 10,
        bands: int = 80,
        max_hz: float | None = None,
    ) -> None:
        super().__init__()
        max_hz = sample_rate / 2 if max_hz is None else max_hz
        if not 0 < max_hz <= sample_rate / 2:
            raise ValueError(f"max_hz must be above 0 and at most {sample_rate / 2:g}: {max_hz}")
        self.hop = round(sample_rate * hop_ms / 1000)
        size = round(sample_rate * window_ms / 1000)
        if not 0 < self.hop <= size:
            raise ValueError(f"hop_ms must be above 0 and at most window_ms: {hop_ms}")
        self.register_buffer("window", torch.hann_window(size), persistent=False)
        filters = mel_filters(sample_rate, size, bands, max_hz)
        self.register_buffer("filters", filters, persistent=False)

    def power(self, samples: Tensor) -> Tensor:
        """(B, samples) to squared magnitudes, (B, samples // hop, frequencies)."""
        size, length = len(self.window), samples.shape[-1]
        # A reflection needs more samples than it adds.
        samples = nn.functional.pad(samples, (0, max(0, size - length)))
        stft = torch.stft(samples, size, self.hop, window=self.window, return_complex=True)
        stft = stft.mT[:, : length // self.hop]
        return stft.real.square() + stft.imag.square()

    def whole_frames(self, samples: Tensor) -> Tensor:
        """(samples,) to mel power, (T, bands), unpadded: frame `t` starts at sample `t * hop`."""
        return self.mel_power(samples.unfold(0, len(self.window), self.hop))

    def mel_power(self, frames: Tensor) -> Tensor:
        """(T, window) to (T, bands)."""
        spectrum = torch.fft.rfft(frames * self.window)
        return (spectrum.real.square() + spectrum.imag.square()) @ self.filters.T

    def forward(self, samples: Tensor) -> Tensor:
        """(B, samples) to the base-10 logarithm of mel power, (B, samples // hop, bands)."""
        return (self.power(samples) @ self.filters.T).clamp(min=1e-10).log10()
