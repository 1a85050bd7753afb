"""The trained part of a front end, which brings features to the RNN's frame rate."""

import torch
from torch import Tensor, nn

from speech.nn.recurrent import length_mask


def shortened(lengths: Tensor, stride: int) -> Tensor:
    return (lengths + stride - 1) // stride


class ResidualBlock(nn.Module):
    """Two convolutions over time and frequency, added to their input (He et al., 2016)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = (
            nn.Sequential(
                nn.Conv2d(channels, channels, 3, padding=1, bias=False), nn.BatchNorm2d(channels)
            )
            for _ in range(2)
        )

    def forward(self, hidden: Tensor, valid: Tensor) -> Tensor:
        """`hidden` is (B, channels, T, bands), and `valid` is (B, 1, T, 1)."""
        change = self.second((self.first(hidden * valid) * valid).relu_())
        return (hidden + change).relu_()


class Convolutions(nn.Module):
    """Two layers over time and frequency, which shorten time by a `stride` of 2 or 4.

    Residual `blocks` after them learn sounds from local patterns, which carry over to new
    speakers better than what an RNN makes of a small corpus.
    """

    def __init__(self, bands: int, channels: int, blocks: int, stride: int, size: int) -> None:
        super().__init__()
        self.stride = stride
        self.first = nn.Conv2d(1, channels, 3, (2, 2), padding=1)
        self.second = nn.Conv2d(channels, channels, 3, (stride // 2, 2), padding=1)
        self.blocks = nn.ModuleList(ResidualBlock(channels) for _ in range(blocks))
        self.output = nn.Linear(channels * ((bands + 3) // 4), size)

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """(B, T, bands), with zeros in the padding, to (B, T / stride, size) and its lengths."""
        hidden = self.first(features[:, None]).contiguous(memory_format=torch.channels_last)
        valid = length_mask(shortened(lengths, 2), hidden.shape[2])
        hidden = self.second((hidden * valid[:, None, :, None]).relu_()).relu_()
        lengths = shortened(lengths, self.stride)
        valid = length_mask(lengths, hidden.shape[2])
        for block in self.blocks:
            hidden = block(hidden, valid[:, None, :, None])
        return self.output(hidden.permute(0, 2, 3, 1).flatten(2)), lengths


class Stacking(nn.Module):
    """Projects each `stride` neighbouring frames to one."""

    def __init__(self, feature_size: int, stride: int, size: int, dropout: float) -> None:
        super().__init__()
        self.stride = stride
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(stride * feature_size, size)

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """(B, T, D), with zeros in the padding, to (B, T / stride, size) and its lengths."""
        features = nn.functional.pad(features, (0, 0, 0, -features.shape[1] % self.stride))
        hidden = self.output(features.unflatten(1, (-1, self.stride)).flatten(2))
        return self.dropout(hidden), shortened(lengths, self.stride)


class Splitting(nn.Module):
    """Projects each frame to `parts` shorter ones, so that CTC has a frame for every letter."""

    def __init__(self, feature_size: int, parts: int, size: int, dropout: float) -> None:
        super().__init__()
        self.parts = parts
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(feature_size, parts * size)

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """(B, T, D) to (B, T * parts, size) and its lengths."""
        hidden = self.output(features).unflatten(2, (self.parts, -1)).flatten(1, 2)
        return self.dropout(hidden), lengths * self.parts
