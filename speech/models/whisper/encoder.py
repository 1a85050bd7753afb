"""Whisper's input features and its encoder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from speech.audio.spectrogram import Spectrogram
from speech.models.whisper.config import POSITION_SAMPLES, SAMPLE_RATE, WhisperConfig
from speech.nn.batches import stacked
from speech.nn.recurrent import length_mask
from speech.nn.transformer import EncoderBlock
from speech.tensors import upload

# Clips are scaled into this range of peaks: Whisper does not normalise, and hears faint ones badly.
_LOWEST_PEAK, _HIGHEST_PEAK = 0.25, 1.0


@dataclass(frozen=True)
class Pooled:
    """Vectors that each stand for some number of positions."""

    vectors: Tensor  # (T, D), or (B, T, D)
    counts: Tensor  # (T,), or (B, T)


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

        `silence` stands in for the rest of each window, with one entry for each block. Its counts
        are those of the T positions and then its own vectors, so they also mask a batch's padding.
        """
        gelu = nn.functional.gelu
        hidden = gelu(self.conv2(gelu(self.conv1(features.to(self.positions.dtype).mT)))).mT
        hidden = hidden.contiguous() + self.positions[: hidden.shape[1]]
        for index, block in enumerate(self.blocks):
            yield hidden
            if silence is None:
                hidden = block(hidden)
            else:
                hidden = block(hidden, silence[index].vectors, silence[index].counts)
        yield hidden


def levelled(samples: Tensor, valid: Tensor | None = None) -> Tensor:
    """`samples`, (..., T), with no offset, and at a level that Whisper hears well."""
    valid = torch.ones_like(samples, dtype=torch.bool) if valid is None else valid
    samples = (samples - samples.sum(-1, keepdim=True) / valid.sum(-1, keepdim=True)) * valid
    peak = samples.abs().amax(-1, keepdim=True).clamp(min=1e-5)
    return samples * (peak.clamp(_LOWEST_PEAK, _HIGHEST_PEAK) / peak)


def log_mel(spectrogram: Spectrogram, clips: Sequence[Tensor], positions: int) -> Tensor:
    """Features as in training, (B, 2 * positions, bands), of levelled clips and then zeros."""
    samples = stacked(clips, positions * POSITION_SAMPLES, spectrogram.window.device)
    lengths = upload([max(1, len(clip)) for clip in clips], samples.device)
    features: Tensor = spectrogram(levelled(samples, length_mask(lengths, samples.shape[1])))
    return (features.maximum(features.amax((1, 2), keepdim=True) - 8) + 4) / 4


def whisper_spectrogram(config: WhisperConfig) -> Spectrogram:
    return Spectrogram(SAMPLE_RATE, window_ms=25, hop_ms=10, bands=config.num_mel_bins)
