"""A bidirectional RNN over padded batches."""

from typing import Literal

import torch
from torch import Tensor, nn

CellKind = Literal["lstm", "gru"]


def length_mask(lengths: Tensor, size: int) -> Tensor:
    """(B,) to (B, size), true where valid."""
    return torch.arange(size, device=lengths.device) < lengths[:, None]


class BidirectionalLayer(nn.Module):
    """Two RNNs, of which the second reads each item from its own last valid frame.

    Packed sequences would do the same, but on a CPU they leave the fast kernels.
    """

    def __init__(self, cell: CellKind, input_size: int, size: int) -> None:
        super().__init__()
        kind = nn.LSTM if cell == "lstm" else nn.GRU
        self.ahead = kind(input_size, size, batch_first=True)
        self.back = kind(input_size, size, batch_first=True)

    def forward(self, inputs: Tensor, lengths: Tensor | None) -> Tensor:
        """(B, T, D) to (B, T, 2 * size)."""
        backward = _reverse(self.back(_reverse(inputs, lengths))[0], lengths)
        return torch.cat([self.ahead(inputs)[0], backward], -1)


def _reverse(sequences: Tensor, lengths: Tensor | None) -> Tensor:
    """Reverse the valid part of each item, and leave its padding after it."""
    if lengths is None:
        return sequences.flip(1)
    batch, size, _ = sequences.shape
    steps = torch.arange(size, device=lengths.device)
    order = torch.where(steps < lengths[:, None], lengths[:, None] - 1 - steps, steps)
    rows = order + size * torch.arange(batch, device=lengths.device)[:, None]
    return sequences.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, (batch, size))


class RecurrentEncoder(nn.Module):
    """Bidirectional layers, each after the first added to its input, and then a projection."""

    def __init__(
        self, cell: CellKind, input_size: int, size: int, layers: int, dropout: float
    ) -> None:
        super().__init__()
        widths = [input_size] + [2 * size] * (layers - 1)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for width in widths)
        self.layers = nn.ModuleList(BidirectionalLayer(cell, width, size) for width in widths)
        self.output = nn.Sequential(nn.Linear(2 * size, size), nn.LayerNorm(size))
        self.dropout = nn.Dropout(dropout)

    def forward(self, inputs: Tensor, lengths: Tensor | None = None) -> Tensor:
        """(B, T, D) to (B, T, size), with zeros in the padding. A padded batch needs `lengths`."""
        hidden = inputs
        for index, (norm, layer) in enumerate(zip(self.norms, self.layers, strict=True)):
            change = self.dropout(layer(norm(hidden), lengths))
            hidden = hidden + change if index else change
        if lengths is None:
            return self.output(hidden)
        return self.output(hidden) * length_mask(lengths, inputs.shape[1])[..., None]
