"""Whisper's text decoder."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from speech.models.whisper.config import WhisperConfig
from speech.nn.attention import AttentionState, key_bias
from speech.nn.linear import PretrainedLinear
from speech.nn.transformer import DecoderBlock


class Memory(NamedTuple):
    """A batch's audio, as the decoder attends to it."""

    parts: list[Tensor]  # from `project`
    bias: Tensor  # (B, 1, 1, T)


class Stepped(NamedTuple):
    """What the decoder makes of Q new tokens."""

    hidden: Tensor  # (B, Q, D), which `output` scores
    cached: Tensor  # (B, 2 * blocks, heads, Q, D / heads): each block's keys, and then its values
    attention: Tensor  # (B, watched heads, Q, T): the weights on the audio


class WhisperDecoder(nn.Module):
    def __init__(self, config: WhisperConfig) -> None:
        super().__init__()
        self.config, size = config, config.d_model
        self.watched: Sequence[tuple[int, int]] = [(0, 0)]  # (block, head) of the cross-attention
        self.embeddings = nn.Parameter(torch.empty(config.vocab_size, size))
        self.positions = nn.Parameter(torch.empty(config.max_target_positions, size))
        self.blocks = nn.ModuleList(
            DecoderBlock(size, config.decoder_attention_heads, config.decoder_ffn_dim)
            for _ in range(config.decoder_layers)
        )
        self.norm = nn.LayerNorm(size)
        self.output: nn.Module = PretrainedLinear(size, config.vocab_size, bias=False)

    def project(self, audio: Tensor) -> list[Tensor]:
        """(B, T, D) to each block's keys, its values, and their scales if they have any."""
        memories = (block.cross_attention.start(audio) for block in self._blocks)
        return [it for m in memories for it in (m.keys, m.values, m.scales) if it is not None]

    def step(
        self, hidden: Tensor, visible: Tensor, cache: Sequence[Tensor], audio: Memory
    ) -> Stepped:
        """Transform embedded tokens, (B, Q, D), after S earlier ones.

        `cache` has each block's keys and then its values, (B, heads, S, D / heads). `visible` is
        the bias of each new token for the earlier and the new ones, (B, 1, Q, S + Q).
        """
        each, cached, watched = len(audio.parts) // len(self.blocks), [], []
        for index, block in enumerate(self._blocks):
            history = AttentionState(cache[2 * index], cache[2 * index + 1], visible)
            keys, values, *scales = audio.parts[each * index : each * (index + 1)]
            memory = AttentionState(keys, values, audio.bias, *scales)
            heads = [head for layer, head in self.watched if layer == index]
            hidden, new, weights = block(hidden, history, memory, bool(heads))
            cached += [new.keys, new.values]
            watched += [weights[:, head] for head in heads]
        return Stepped(self.norm(hidden), torch.stack(cached, 1), torch.stack(watched, 1))

    def forward(self, tokens: Tensor, audio: Tensor, counts: Tensor) -> Tensor:
        """Teacher forcing: `tokens`, (B, L), to hidden states, (B, L, D).

        `audio`, (B, T, D), and `counts`, (B, T), are padded with zeros.
        """
        hidden = (
            nn.functional.embedding(tokens, self.embeddings) + self.positions[: tokens.shape[1]]
        )
        parts, steps = self.project(audio), torch.arange(tokens.shape[1], device=tokens.device)
        memory = Memory(parts, key_bias(counts, parts[0].dtype)[:, None, None])
        visible = key_bias(steps <= steps[:, None], parts[0].dtype)
        return self.step(hidden, visible, [parts[0].detach()[:, :, :0]] * len(parts), memory).hidden

    @property
    def _blocks(self) -> list[DecoderBlock]:
        return [block for block in self.blocks if isinstance(block, DecoderBlock)]
