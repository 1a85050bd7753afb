"""Whisper's encoder and decoder as int8 graphs, which read the float weights only to be traced."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from speech.models.whisper.config import WhisperConfig
from speech.models.whisper.decoder import Decoder, DecoderState, WhisperDecoder, step_arguments
from speech.models.whisper.encoder import Pooled, WhisperEncoder
from speech.nn.int8_attention import Int8Attention
from speech.nn.transformer import DecoderBlock
from speech.runtime.cache import Entry, StoredTensor, cached, release
from speech.runtime.graph import Graph

_TOKENS_AT_ONCE = 4096  # of the output layer, since a matrix is held twice while it is loaded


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
            weight = load().output.weight
            mean = sum(part.sum(0) for part in _in_parts(weight)) / len(weight)
            parts = [nn.functional.linear(hidden, part - mean) for part in _in_parts(weight)]
            return torch.cat(parts, -1)

        def write_tables(folder: Path) -> None:
            decoder = load()
            StoredTensor.write(folder / "embeddings", _in_parts(decoder.embeddings))
            StoredTensor.write(folder / "positions", [decoder.positions])

        def named(part: str) -> Entry:
            return entry._replace(name=f"{entry.name}-{part}")

        def graph(function: Callable[..., Tensor | list[Tensor]], example: _Example) -> Graph:
            return Graph(function, [example(2), example(3)], named(function.__name__))

        self.config, size = config, config.d_model
        with cached(named("tables"), write_tables) as folder:
            self._embeddings = StoredTensor(folder / "embeddings", (config.vocab_size, size))
            positions = StoredTensor(folder / "positions", (config.max_target_positions, size))
        self._positions = positions[:].float()
        self._project = graph(project, lambda length: [torch.zeros(1, length, size)])
        self._step = graph(step, functools.partial(_step_example, config))
        self.output = graph(output, lambda rows: [torch.zeros(rows, size)])

    def embed(self, tokens: Tensor, start: int) -> Tensor:
        return self._embeddings[tokens.numpy()] + self._positions[start : start + tokens.shape[1]]

    def project(self, vectors: Tensor) -> list[Tensor]:
        return self._project(vectors)

    def step(self, *arguments: Tensor) -> list[Tensor]:
        return self._step(*arguments)


_Example = Callable[[int], list[Tensor]]


def _in_parts(table: Tensor) -> Iterator[Tensor]:
    """A mapped table, without all of it in memory at once."""
    for part in table.split(_TOKENS_AT_ONCE):
        yield part.float()
        release(part)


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
    return step_arguments(torch.zeros(count**2, count, config.d_model), state)
