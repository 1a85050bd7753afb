"""Whisper's text decoder, run a step at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from speech.models.whisper.config import WhisperConfig
from speech.models.whisper.encoder import Pooled
from speech.nn.attention import AttentionState, key_bias
from speech.nn.linear import PretrainedLinear
from speech.nn.transformer import DecoderBlock


@dataclass(frozen=True)
class DecoderState:
    """The audio of B items, and the tokens so far of B * beams rows."""

    bias: Tensor  # (B, 1, 1, T)
    memories: list[Tensor]  # what `project` gave, padded to a batch
    histories: list[Tensor]  # each block's keys and then its values, (rows, heads, L, D / heads)
    rows: list[int]  # the rows of `histories` that the next step continues

    def widen(self, beams: int) -> "DecoderState":
        """Give every row `beams` adjacent copies."""
        return replace(self, rows=[row for row in self.rows for _ in range(beams)])

    def select(self, rows: list[int]) -> "DecoderState":
        """Keep `rows`, in that order. This reuses the memories, so `self` is spent."""
        beams = len(self.rows) // len(self.bias)
        items = [row // beams for row in rows[::beams]]
        bias, *memories = self.bias, *self.memories
        if items != list(range(len(bias))):
            bias, *memories = (_gather(part, items) for part in (bias, *memories))
        return DecoderState(bias, memories, self.histories, [self.rows[row] for row in rows])


def _gather(tensor: Tensor, rows: list[int]) -> Tensor:
    """`tensor[rows]` in place, copying only the rows that move."""
    if moved := [place for place, row in enumerate(rows) if place != row]:
        tensor[moved] = tensor[[rows[place] for place in moved]]
    return tensor[: len(rows)]


class Decoder(ABC):
    """Keeps the state round a few functions of plain tensors, which can be run as graphs."""

    config: WhisperConfig
    output: Callable[[Tensor], Tensor]  # hidden states, (rows, D), to logits, (rows, V)

    @abstractmethod
    def embed(self, tokens: Tensor, start: int) -> Tensor:
        """(rows, L), of which the first is at place `start`, to (rows, L, D)."""

    @abstractmethod
    def project(self, vectors: Tensor) -> list[Tensor]:
        """One item's audio, (1, T, D), to the keys and values of every block."""

    @abstractmethod
    def step(self, *arguments: Tensor) -> list[Tensor]:
        """The hidden states, the histories, and the weights of each watched head, (B, Q, T)."""

    def start(self, audio: Sequence[Pooled]) -> DecoderState:
        """The state before any token, with each item's audio padded to one length."""
        memories: list[Tensor] = []
        for index in sorted(range(len(audio)), key=lambda index: -len(audio[index].counts)):
            parts = self.project(audio[index].vectors[None])
            memories = memories or [part.new_zeros(len(audio), *part.shape[1:]) for part in parts]
            for memory, part in zip(memories, parts, strict=True):
                memory[index, :, : part.shape[2], : part.shape[3]] = part[0]
        counts = nn.utils.rnn.pad_sequence([item.counts for item in audio], batch_first=True)
        config, vectors = self.config, audio[0].vectors
        heads = config.decoder_attention_heads
        empty = vectors.new_empty(len(audio), heads, 0, config.d_model // heads)
        bias, rows = key_bias(counts, vectors.dtype)[:, None, None], list(range(len(audio)))
        return DecoderState(bias, memories, [empty] * 2 * config.decoder_layers, rows)

    def __call__(
        self, tokens: Tensor, state: DecoderState
    ) -> tuple[Tensor, DecoderState, list[Tensor]]:
        """Advance by `tokens`, (rows, L), to hidden states, (rows, L, D), that `output` scores.

        Also returns the cross-attention weights, (rows, L, T), of each watched head.
        """
        hidden = self.embed(tokens, state.histories[0].shape[2])
        hidden, *rest = self.step(*step_arguments(hidden, state))
        histories, watched = rest[: len(state.histories)], rest[len(state.histories) :]
        state = replace(state, histories=histories, rows=list(range(len(tokens))))
        return hidden, state, [weights.reshape(*tokens.shape, -1) for weights in watched]


def step_arguments(hidden: Tensor, state: DecoderState) -> list[Tensor]:
    start = state.histories[0].shape[2]
    known = torch.arange(start + hidden.shape[1], device=hidden.device)
    causal = key_bias(known <= known[start:, None], state.bias.dtype)
    rows = known.new_tensor(state.rows)
    return [hidden, causal, rows, state.bias, *state.histories, *state.memories]


class WhisperDecoder(Decoder, nn.Module):
    output: nn.Linear

    def __init__(self, config: WhisperConfig) -> None:
        super().__init__()
        self.config, size = config, config.d_model
        self.watched: Sequence[tuple[int, int]] = ()  # (block, head) of the cross-attention
        self.embeddings = nn.Parameter(torch.empty(config.vocab_size, size))
        self.positions = nn.Parameter(torch.empty(config.max_target_positions, size))
        self.blocks = nn.ModuleList(
            DecoderBlock(size, config.decoder_attention_heads, config.decoder_ffn_dim)
            for _ in range(config.decoder_layers)
        )
        self.norm = nn.LayerNorm(size)
        self.output = PretrainedLinear(size, config.vocab_size, bias=False)

    def embed(self, tokens: Tensor, start: int) -> Tensor:
        return self.embeddings[tokens] + self.positions[start : start + tokens.shape[1]]

    def project(self, vectors: Tensor) -> list[Tensor]:
        memories = []
        for block in self.blocks:
            assert isinstance(block, DecoderBlock)
            memory = block.cross_attention.start(vectors)
            memories += [memory.keys, memory.values, memory.scales]
        return [part for part in memories if part is not None]

    def teach(self, tokens: Tensor, audio: Tensor, counts: Tensor) -> Tensor:
        """Teacher forcing: `tokens`, (B, L), to hidden states, (B, L, D).

        `audio`, (B, T, D), and `counts`, (B, T), are padded with zeros. `start` fills its batch in
        place, which saves memory and would make the backward pass slow.
        """
        memories = self.project(audio)
        bias, empty = (
            key_bias(counts, memories[0].dtype)[:, None, None],
            memories[0].detach()[:, :, :0],
        )
        state = DecoderState(bias, memories, [empty] * len(memories), list(range(len(tokens))))
        return self(tokens, state)[0]

    def step(self, *arguments: Tensor) -> list[Tensor]:
        hidden, causal, rows, bias, *held = arguments
        past, memories = held[: 2 * len(self.blocks)], held[2 * len(self.blocks) :]
        each = len(memories) // len(self.blocks)
        histories, watched = [], []
        for index, block in enumerate(self.blocks):
            keys, values = (part.index_select(0, rows) for part in past[2 * index : 2 * index + 2])
            history = AttentionState(keys, values, causal)
            keys, values, *scales = memories[each * index : each * (index + 1)]
            memory = AttentionState(keys, values, bias, *scales)
            heads = [head for layer, head in self.watched if layer == index]
            hidden, history, weights = block(hidden, history, memory, bool(heads))
            histories += [history.keys, history.values]
            watched += [weights[:, head] for head in heads]
        return [self.norm(hidden), *histories, *watched]
