"""Transformer blocks that normalise before each sublayer."""

import torch
from torch import Tensor, nn

from speech.nn.attention import AttentionState, MultiHeadAttention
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


class DecoderBlock(nn.Module):
    def __init__(self, size: int, heads: int, hidden_size: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(size)
        self.attention = MultiHeadAttention(size, heads)
        self.cross_norm = nn.LayerNorm(size)
        self.cross_attention = MultiHeadAttention(size, heads)
        self.feed_forward = FeedForward(size, hidden_size)

    def forward(
        self, hidden: Tensor, history: AttentionState, memory: AttentionState, need_weights: bool
    ) -> tuple[Tensor, AttentionState, Tensor | None]:
        """Transform the new tokens, `hidden`, (B, Q, D), which may be those of several beams.

        `history` is as for `MultiHeadAttention.continued`. It also gives their keys and values,
        and if asked the weights on the `memory`, (B, heads, Q, T).
        """
        context, new = self.attention.continued(self.norm(hidden), history)
        hidden = hidden + context
        query = self.cross_norm(hidden)
        context, weights, _ = self.cross_attention(query, memory, need_weights=need_weights)
        return self.feed_forward(hidden + context), new, weights
