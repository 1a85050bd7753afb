"""Whisper's text decoder, run a step at a time."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from speech.models.whisper.config import WhisperConfig
from speech.models.whisper.encoder import Pooled
from speech.nn.attention import AttentionState, key_bias
from speech.nn.linear import PretrainedLinear
from speech.nn.transformer import DecoderBlock, History
from speech.runtime.cpu_attention import FoldedAttention


@dataclass(frozen=True)
class DecoderState:
    """For each block, the audio of B items and the tokens of B * beams rows."""

    memories: list[AttentionState]
    histories: list[History]

    def widen(self, beams: int) -> "DecoderState":
        """Give every row `beams` adjacent copies."""
        wide = [History(h.buffer.repeat_interleave(beams, 1), h.length) for h in self.histories]
        return DecoderState(self.memories, wide)

    def select(self, rows: list[int]) -> "DecoderState":
        """Keep `rows`, in that order. This reuses the buffers, so `self` is spent."""
        count = self.histories[0].buffer.shape[1]
        if rows == list(range(count)):
            return self
        beams = count // len(self.memories[0].keys)
        items = [row // beams for row in rows[::beams]]
        gather = functools.cache(lambda tensor: _gather(tensor, items))  # blocks may share tensors
        memories = [
            AttentionState(gather(memory.keys), gather(memory.values), gather(memory.bias))
            for memory in self.memories
        ]
        for history in self.histories:
            _gather(history.buffer[..., : history.length, :].transpose(0, 1), rows)
        histories = [History(h.buffer[:, : len(rows)], h.length) for h in self.histories]
        return DecoderState(memories, histories)


def _gather(tensor: Tensor, rows: list[int]) -> Tensor:
    """`tensor[rows]` in place, copying only the rows that move."""
    if moved := [place for place, row in enumerate(rows) if place != row]:
        tensor[moved] = tensor[[rows[place] for place in moved]]
    return tensor[: len(rows)]


class WhisperDecoder(nn.Module):
    def __init__(self, config: WhisperConfig) -> None:
        super().__init__()
        size = config.d_model
        self.heads = config.decoder_attention_heads
        self.embeddings = nn.Parameter(torch.empty(config.vocab_size, size))
        self.positions = nn.Parameter(torch.empty(config.max_target_positions, size))
        self.blocks = nn.ModuleList(
            DecoderBlock(size, self.heads, config.decoder_ffn_dim)
            for _ in range(config.decoder_layers)
        )
        self.norm = nn.LayerNorm(size)
        self.output = PretrainedLinear(size, config.vocab_size, bias=False)

    def start(self, audio: Sequence[Pooled]) -> DecoderState:
        """The state before any token, with each item's audio padded to one length."""
        counts = nn.utils.rnn.pad_sequence([item.counts for item in audio], batch_first=True)
        if isinstance(first := self.blocks[0].cross_attention, FoldedAttention):
            vectors = [item.vectors.to(first.keys.dtype) for item in audio]
            memory = nn.utils.rnn.pad_sequence(vectors, batch_first=True)
            shared = AttentionState(memory, memory, key_bias(counts, memory.dtype)[:, None])
            memories = [shared] * len(self.blocks)
        else:
            memories = self._projected(audio, counts)
        size = self.positions.shape[1] // self.heads
        empty = self.positions.new_empty(2, len(audio), self.heads, 0, size)
        return DecoderState(memories, [History(empty) for _ in memories])

    def batch_cost(self, positions: int) -> int:
        """What a clip of so many positions adds to a batch, as a count of keys in each block."""
        folded = isinstance(self.blocks[0].cross_attention, FoldedAttention)
        return positions // 2 if folded else positions

    def _projected(self, audio: Sequence[Pooled], counts: Tensor) -> list[AttentionState]:
        bias = key_bias(counts, self.positions.dtype)[:, None, None]
        shape = (len(audio), self.heads, counts.shape[1], self.positions.shape[1] // self.heads)
        memories = []
        for block in self.blocks:
            assert isinstance(block, DecoderBlock)
            keys, values = (self.positions.new_empty(shape) for _ in range(2))
            for index, item in enumerate(audio):
                projected = block.cross_attention.start(item.vectors[None])
                keys[index, :, : len(item.counts)] = projected.keys[0]
                values[index, :, : len(item.counts)] = projected.values[0]
                keys[index, :, len(item.counts) :] = values[index, :, len(item.counts) :] = 0
            memories.append(AttentionState(keys, values, bias))
        return memories

    def forward(
        self,
        tokens: Tensor,
        state: DecoderState,
        heads: Sequence[tuple[int, int]] = (),
    ) -> tuple[Tensor, DecoderState, list[Tensor]]:
        """Advance by `tokens`, (rows, L), to hidden states, (rows, L, D), that `output` scores.

        Also returns the cross-attention weights, (rows, L, T), of each (block, head) in `heads`.
        """
        start = state.histories[0].length
        positions = self.positions[start : start + tokens.shape[1]]
        hidden = self.embeddings[tokens].to(positions.dtype) + positions
        histories, watched = [], []
        for index, block in enumerate(self.blocks):
            wanted = [head for layer, head in heads if layer == index]
            hidden, history, weights = block(
                hidden, state.histories[index], state.memories[index], bool(wanted)
            )
            histories.append(history)
            if weights is not None:
                watched += [weights[:, head].reshape(*tokens.shape, -1) for head in wanted]
        return self.norm(hidden), DecoderState(state.memories, histories), watched
