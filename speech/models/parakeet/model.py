"""The three networks of a token-and-duration transducer (Xu et al., 2023)."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from speech.models.parakeet.config import ParakeetConfig
from speech.nn.conformer import (
    ConformerBlock,
    Convolution,
    DistanceKeys,
    DistanceTable,
    RelativeAttention,
    Subsampling,
)
from speech.nn.linear import PretrainedLinear
from speech.nn.recurrent import length_mask


class FastConformer(nn.Module):
    def __init__(self, config: ParakeetConfig) -> None:
        super().__init__()
        own = config.encoder_config
        size, halvings = own.hidden_size, own.subsampling_factor.bit_length() - 1
        self.scale = size**0.5 if own.scale_input else 1.0
        self.subsampling = Subsampling(
            own.num_mel_bins, own.subsampling_conv_channels, halvings, size
        )
        self.blocks = nn.ModuleList(
            ConformerBlock(
                size,
                own.intermediate_size,
                RelativeAttention(size, own.num_attention_heads, bias=own.attention_bias),
                Convolution(size, own.conv_kernel_size, bias=own.convolution_bias),
                bias=own.attention_bias,
            )
            for _ in range(own.num_hidden_layers)
        )
        self.output = PretrainedLinear(size, config.decoder_hidden_size)

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Tensor:
        """(B, frames, bands) to the joint network's input, (B, T, D).

        T is frames / subsampling_factor, rounded up. A padded batch needs its `lengths`, (B,).
        """
        *_, hidden = self.layers(features, lengths)
        return self.output(hidden)

    def layers(self, features: Tensor, lengths: Tensor | None = None) -> Iterator[Tensor]:
        """The first block's input, and then each block's output."""
        hidden, lengths = self.subsampling(features, lengths)
        mask = None if lengths is None else length_mask(lengths, hidden.shape[1])
        hidden = hidden * self.scale
        for block in self.blocks:
            yield hidden
            hidden = block(hidden, mask)
        yield hidden

    def tabulate_distances(self, reach: int) -> None:
        """Trade the ability to train, and to take more than `reach` frames, for speed."""
        for layer in list(self.modules()):
            if isinstance(layer, RelativeAttention) and isinstance(layer.distances, DistanceKeys):
                layer.distances = DistanceTable(layer.distances, reach)


class Predictor(nn.Module):
    """An LSTM over the tokens so far. It is made of linear layers, which can run in 8 bits."""

    def __init__(self, config: ParakeetConfig) -> None:
        super().__init__()
        size, layers = config.decoder_hidden_size, range(config.num_decoder_layers)
        self.embeddings = nn.Parameter(torch.empty(config.vocab_size, size))
        self.inputs = nn.ModuleList(PretrainedLinear(size, 4 * size) for _ in layers)
        self.recurrents = nn.ModuleList(PretrainedLinear(size, 4 * size) for _ in layers)
        self.output = PretrainedLinear(size, size)

    def forward(self, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """One step: (B,) to the joint network's input, (B, D), and the next state.

        `state`, (B, 2 * layers, D), is each layer's output and cell, and starts as zeros.
        """
        hidden, after = nn.functional.embedding(tokens, self.embeddings), []
        for index, (below, before) in enumerate(zip(self.inputs, self.recurrents, strict=True)):
            gates = below(hidden) + before(state[:, 2 * index])
            write, keep, new, show = gates.chunk(4, 1)
            cell = keep.sigmoid() * state[:, 2 * index + 1] + write.sigmoid() * new.tanh()
            hidden = show.sigmoid() * cell.tanh()
            after += [hidden, cell]
        return self.output(hidden), torch.stack(after, 1)


class Joint(nn.Module):
    def __init__(self, config: ParakeetConfig) -> None:
        super().__init__()
        outputs = config.vocab_size + len(config.durations)
        self.output = PretrainedLinear(config.decoder_hidden_size, outputs)

    def forward(self, encoded: Tensor, predicted: Tensor) -> Tensor:
        """Two of (B, D) to the logits of the tokens and then the durations, (B, V + durations)."""
        return self.output((encoded + predicted).relu())


class Parakeet(nn.Module):
    def __init__(self, config: ParakeetConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = FastConformer(config)
        self.predictor = Predictor(config)
        self.joint = Joint(config)
