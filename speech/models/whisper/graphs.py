"""Whisper's encoder and decoder as int8 graphs, which read the float weights only to be traced."""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from speech.models.whisper.config import WhisperConfig
from speech.models.whisper.decoder import Decoder, DecoderState, WhisperDecoder, step_arguments
from speech.models.whisper.encoder import Pooled, WhisperEncoder
from speech.nn.int8_attention import Int8Attention
from speech.nn.transformer import DecoderBlock
from speech.runtime.cache import Entry
from speech.runtime.graph import Graph


class GraphEncoder:
    """The first `depth` blocks, for one clip at a time."""

    def __init__(
        self, config: WhisperConfig, load: Callable[[], WhisperEncoder], depth: int, entry: Entry
    ) -> None:
        def layers(features: Tensor, vectors: Tensor, counts: Tensor) -> list[Tensor]:
            encoder = load()
            del encoder.blocks[depth:]
            silence = [Pooled(vectors[index], counts[index]) for index in range(depth)]
            return list(encoder.layers(features, silence))

        def example(positions: int, pooled: int) -> list[Tensor]:
            features = torch.zeros(1, 2 * positions, config.num_mel_bins)
            counts = torch.ones(config.encoder_layers + 1, pooled)
            return [features, torch.zeros(*counts.shape, config.d_model), counts]

        self._unpadded = example(0, 0)[1:]
        self._graph = Graph(layers, [example(2, 3), example(4, 6)], entry)

    def __call__(self, features: Tensor, silence: Sequence[Pooled] | None) -> list[Tensor]:
        """As `WhisperEncoder.layers`."""
        pooled = self._unpadded
        if silence is not None:
            pooled = [torch.stack([part.vectors for part in silence])]
            pooled.append(torch.stack([part.counts for part in silence]))
        layers = self._graph(features, *pooled)
        return layers if isinstance(layers, list) else [layers]


class GraphDecoder(Decoder):
    def __init__(
        self, config: WhisperConfig, load: Callable[[], WhisperDecoder], entry: Entry
    ) -> None:
        def project(vectors: Tensor) -> list[Tensor]:
            return _with_int8_attention(load()).project(vectors)

        def step(*arguments: Tensor) -> list[Tensor]:
            return _with_int8_attention(load()).step(*arguments)

        def output(hidden: Tensor) -> Tensor:
            # Without its mean row, the layer spends its bits on what tells tokens apart.
            # That shifts all logits alike, which a softmax ignores.
            weight = load().output.weight.float()
            return nn.functional.linear(hidden, weight.sub_(weight.mean(0)))

        def graph(function: Callable[..., Tensor | list[Tensor]], example: _Example) -> Graph:
            named = entry._replace(name=f"{entry.name}-{function.__name__}")
            return Graph(function, [example(2), example(3)], named)

        self.config, size = config, config.d_model
        self._project = graph(project, lambda length: [torch.zeros(1, length, size)])
        self._step = graph(step, functools.partial(_step_example, config))
        self.output = graph(output, lambda rows: [torch.zeros(rows, size)])

    def project(self, vectors: Tensor) -> list[Tensor]:
        return self._project(vectors)

    def step(self, *arguments: Tensor) -> list[Tensor]:
        return self._step(*arguments)


_Example = Callable[[int], list[Tensor]]


def _with_int8_attention(decoder: WhisperDecoder) -> WhisperDecoder:
    for block in decoder.blocks:
        assert isinstance(block, DecoderBlock)
        block.cross_attention = Int8Attention(block.cross_attention)
    return decoder


def _step_example(config: WhisperConfig, count: int) -> list[Tensor]:
    """`count` is every size that varies: items, beams, new and old tokens, and positions."""
    heads, layers = config.decoder_attention_heads, config.decoder_layers
    size = config.d_model // heads
    values = torch.zeros(count, heads, count, size, dtype=torch.int8)
    memories = [values.mT, values, torch.ones(count, heads, 3, size)] * layers
    bias, items = torch.zeros(count, 1, 1, count), list(range(count))
    state = DecoderState(bias, memories, [values.float()] * 2 * layers, items).widen(count)
    return step_arguments(torch.zeros(count**2, count, dtype=torch.long), state)
