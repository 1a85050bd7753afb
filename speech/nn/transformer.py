"""Transformer blocks that normalise before each sublayer."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from speech.nn.attention import AttentionState, MultiHeadAttention, key_bias
from speech.nn.linear import PretrainedLinear


class FeedForward(nn.Module):
    def __init__(self, size: int, hidden_size: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(size)
        self.expand = PretrainedLinear(size, hidden_size)
        self.contract = PretrainedLinear(hidden_size, size)

    def forward(self, hidden: Tensor) -> Tensor:
        return hidden + self.contract(nn.functional.gelu(self.expand(self.norm(hidden))))


class EncoderBlock(nn.Module):
    def __init__(self, size: int, heads: int, hidden_size: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(size)
        self.attention = MultiHeadAttention(size, heads)
        self.feed_forward = FeedForward(size, hidden_size)

    def forward(
        self, hidden: Tensor, extra: Tensor | None = None, counts: Tensor | None = None
    ) -> Tensor:
        """Transform `hidden`, (B, T, D).

        `extra`, (B, E, D) and already normalised, is attended to but not transformed.
        `counts`, (B, T + E), is how many positions each key stands for.
        """
        normed = self.norm(hidden)
        memory = normed if extra is None else torch.cat([normed, extra], 1)
        context, _, _ = self.attention(normed, self.attention.start(memory, counts))
        return self.feed_forward(hidden + context)


@dataclass(frozen=True)
class History:
    """The keys and values of the tokens so far, in a buffer with room for more.

    Steps write into the buffer, so only the newest `History` of a run is valid.
    """

    buffer: Tensor  # (2, rows, heads, capacity, D / heads)
    length: int = 0

    def extend(self, new: AttentionState) -> tuple["History", AttentionState]:
        """Append tokens; also return what they may attend to, which is nothing later."""
        start, end = self.length, self.length + new.keys.shape[2]
        buffer = self.buffer
        if end > buffer.shape[3]:
            buffer = buffer.new_empty(*buffer.shape[:3], end + 32, buffer.shape[4])
            buffer[..., :start, :] = self.buffer[..., :start, :]
        buffer[0, :, :, start:end], buffer[1, :, :, start:end] = new.keys, new.values
        keys, values = buffer[..., :end, :]
        bias = None
        if end - start > 1:
            visible = torch.ones(end - start, end, dtype=torch.bool, device=buffer.device)
            bias = key_bias(visible.tril(start), buffer.dtype)
        return History(buffer, end), AttentionState(keys, values, bias)


class DecoderBlock(nn.Module):
    def __init__(self, size: int, heads: int, hidden_size: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(size)
        self.attention = MultiHeadAttention(size, heads)
        self.cross_norm = nn.LayerNorm(size)
        self.cross_attention = MultiHeadAttention(size, heads)
        self.feed_forward = FeedForward(size, hidden_size)

    def forward(
        self,
        hidden: Tensor,
        history: History,
        memory: AttentionState,
        need_weights: bool,
    ) -> tuple[Tensor, History, Tensor | None]:
        """Advance by `hidden`, (B * beams, L, D), attending to a `memory` of B items.

        Also returns the cross-attention weights, (B, heads, beams * L, T), if asked.
        """
        normed = self.norm(hidden)
        history, past = history.extend(self.attention.start(normed))
        hidden = hidden + self.attention(normed, past)[0]
        # An item's beams are passed as more queries, so its memory is read once and never copied.
        query = self.cross_norm(hidden).reshape(len(memory.keys), -1, hidden.shape[-1])
        context, weights, _ = self.cross_attention(query, memory, need_weights=need_weights)
        return self.feed_forward(hidden + context.view_as(hidden)), history, weights
