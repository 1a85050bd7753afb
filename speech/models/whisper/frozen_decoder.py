"""Whisper's decoder made ready for inference."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from speech.models.whisper.config import WhisperConfig
from speech.models.whisper.decoder import Memory, Stepped, WhisperDecoder
from speech.models.whisper.encoder import Pooled
from speech.nn.attention import key_bias
from speech.nn.int8_attention import Int8Attention
from speech.nn.transformer import DecoderBlock
from speech.runtime.network import Network, in_parts


class FrozenDecoder:
    output: Callable[[Tensor], Tensor]  # hidden states, (rows, D), to logits, (rows, V)

    def __init__(self, config: WhisperConfig, network: Network[WhisperDecoder]) -> None:
        self.config, self.network, size = config, network, config.d_model
        self._embeddings = network.table("embeddings", (config.vocab_size, size))
        self._positions = network.table("positions", (config.max_target_positions, size))
        self._step = network.wrap("step", WhisperDecoder.step, self._int8_step)
        self._project = network.wrap(
            "project", WhisperDecoder.project, lambda length: [torch.zeros(1, length, size)]
        )
        self.output = network.wrap(
            "output", lambda it, rows: it.output(rows), lambda rows: [torch.zeros(rows, size)]
        )

    def memory(self, audio: Sequence[Pooled]) -> Memory:
        """With each item's audio padded to one length."""
        whole: list[Tensor] = []
        batches = self.network.batches(len(audio))
        for batch in sorted(batches, key=lambda batch: -len(audio[batch.start].counts)):
            vectors = nn.utils.rnn.pad_sequence([it.vectors for it in audio[batch]], True)
            parts = self._project(vectors)
            whole = whole or [part.new_zeros(len(audio), *part.shape[1:]) for part in parts]
            for padded, part in zip(whole, parts, strict=True):
                padded[batch, :, : part.shape[2], : part.shape[3]] = part
        counts = nn.utils.rnn.pad_sequence([item.counts for item in audio], True)
        return Memory(whole, key_bias(counts, self.network.dtype)[:, None, None])

    def new_cache(self, items: int, slots: int) -> list[Tensor]:
        heads, network = self.config.decoder_attention_heads, self.network
        shape = items, heads, slots, self.config.d_model // heads
        return [
            torch.zeros(shape, dtype=network.dtype, device=network.device)
            for _ in range(2 * self.config.decoder_layers)
        ]

    def __call__(
        self,
        tokens: Tensor,
        places: Tensor,
        visible: Tensor,
        memory: Memory,
        cache: Sequence[Tensor] = (),
    ) -> Stepped:
        """`tokens` at `places` in their texts, both (B, Q), which see `visible`, (B, Q, S + Q)."""
        hidden = self._embeddings(tokens) + self._positions(places)
        bias = key_bias(visible, self.network.dtype)[:, None]
        return Stepped(*self._step(hidden, bias, cache or self.new_cache(len(tokens), 0), memory))

    def _int8_step(self, count: int) -> list[Any]:
        cache, heads = self.new_cache(count, count), self.config.decoder_attention_heads
        values, scales = cache[0].to(torch.int8), torch.ones(count, heads, 3, cache[0].shape[3])
        parts = [values.mT, values, scales] * self.config.decoder_layers
        hidden, bias = (
            torch.zeros(count, count, self.config.d_model),
            torch.zeros(count, 1, 1, count),
        )
        return [hidden, torch.zeros(count, 1, count, 2 * count), cache, Memory(parts, bias)]


def for_int8(decoder: WhisperDecoder) -> WhisperDecoder:
    for block in decoder.blocks:
        assert isinstance(block, DecoderBlock)
        block.cross_attention = Int8Attention(block.cross_attention)
    decoder.output = _CentredOutput(decoder.output.get_parameter("weight"))
    return decoder


class _CentredOutput(nn.Module):
    """Without its mean row, the layer spends its bits on what tells tokens apart.

    That shifts all logits alike, which a softmax ignores.
    """

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self._weight = weight

    def forward(self, hidden: Tensor) -> Tensor:
        mean = sum(part.sum(0) for part in in_parts(self._weight)) / len(self._weight)
        parts = [nn.functional.linear(hidden, part - mean) for part in in_parts(self._weight)]
        return torch.cat(parts, -1)
