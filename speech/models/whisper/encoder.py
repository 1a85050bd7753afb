"""Whisper's input features and its encoder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from speech.audio.spectrogram import Spectrogram
from speech.models.whisper.config import POSITION_SAMPLES, SAMPLE_RATE, WhisperConfig
from speech.nn.transformer import EncoderBlock

# Clips are scaled into this range of peaks: Whisper does not normalise, and hears faint ones badly.
_LOWEST_PEAK, _HIGHEST_PEAK = 0.25, 1.0


@dataclass(frozen=True)
class Pooled:
    """Vectors that each stand for some number of positions."""

    vectors: Tensor  # (T, D)
    counts: Tensor  # (T,)

    def counts_after(self, length: int) -> Tensor:
        """The counts of `length` ordinary positions followed by these."""
        return nn.functional.pad(self.counts, (length, 0), value=1)


class WhisperEncoder(nn.Module):
    def __init__(self, config: WhisperConfig) -> None:
        super().__init__()
        size = config.d_model
        self.conv1 = nn.Conv1d(config.num_mel_bins, size, 3, padding=1)
        self.conv2 = nn.Conv1d(size, size, 3, stride=2, padding=1)
        self.positions = nn.Parameter(torch.empty(config.max_source_positions, size))
        self.blocks = nn.ModuleList(
            EncoderBlock(size, config.encoder_attention_heads, config.encoder_ffn_dim)
            for _ in range(config.encoder_layers)
        )
        self.norm = nn.LayerNorm(size)

    def layers(self, features: Tensor, silence: Sequence[Pooled] | None = None) -> Iterator[Tensor]:
        """(B, 2T, bands) to the input of each block, then the last's output, each (B, T, D).

        `silence` stands in for the rest of the window, with one entry for each block.
        """
        gelu = nn.functional.gelu
        hidden = gelu(self.conv2(gelu(self.conv1(features.to(self.positions.dtype).mT)))).mT
        batch, length, _ = hidden.shape
        hidden = hidden.contiguous() + self.positions[:length]
        for index, block in enumerate(self.blocks):
            yield hidden
            if silence is None:
                hidden = block(hidden)
            else:
                extra = silence[index].vectors.expand(batch, -1, -1)
                hidden = block(hidden, extra, silence[index].counts_after(length)[None])
        yield hidden


def levelled(samples: Tensor) -> Tensor:
    """`samples` with no offset, and at a level that Whisper hears well."""
    samples = samples - samples.mean()
    peak = samples.abs().max().clamp(min=1e-5)
    return samples * (peak.clamp(_LOWEST_PEAK, _HIGHEST_PEAK) / peak)


def log_mel(spectrogram: Spectrogram, samples: Tensor, positions: int) -> Tensor:
    """Features as in Whisper's training, (1, 2 * positions, bands), of `samples` and then zeros."""
    padded = nn.functional.pad(samples, (0, positions * POSITION_SAMPLES - len(samples)))
    features: Tensor = spectrogram(padded[None])
    return (features.clamp(min=features.max() - 8) + 4) / 4


def whisper_spectrogram(config: WhisperConfig) -> Spectrogram:
    return Spectrogram(SAMPLE_RATE, window_ms=25, hop_ms=10, bands=config.num_mel_bins)
