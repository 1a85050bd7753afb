"""Attention, with one masking rule for every kind.

A key's score gets a bias of log(count), where count is how many positions the key stands for:
1 for an ordinary key, 0 for padding, and more for a key that pools several.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from speech.nn.linear import PretrainedLinear


@dataclass(frozen=True)
class AttentionState:
    """What is attended to, projected once."""

    keys: Tensor  # (B, heads, T, D / heads)
    values: Tensor  # the same shape
    bias: Tensor | None  # from `key_bias`; broadcasts to (B, heads, queries, T)


def key_bias(counts: Tensor, dtype: torch.dtype) -> Tensor:
    """The bias for counts, or for a mask that is true where valid."""
    return counts.float().log().to(dtype)


def attention_weights(scores: Tensor, bias: Tensor | None) -> Tensor:
    """Softmax over the last axis. Padding gets exactly zero, even where a row is all padding."""
    if bias is None:
        return scores.softmax(-1)
    padding = bias.isneginf()
    # A finite floor keeps an all-padding row, and its gradient, free of NaN.
    scores = (scores + bias).masked_fill(padding, torch.finfo(scores.dtype).min)
    return scores.softmax(-1).masked_fill(padding, 0)


class MultiHeadAttention(nn.Module):
    """Scaled dot-product attention in parallel heads (Vaswani et al., 2017, section 3.2)."""

    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = PretrainedLinear(size, size)
        self.key = PretrainedLinear(size, size, bias=False)
        self.value = PretrainedLinear(size, size)
        self.output = PretrainedLinear(size, size)

    def start(self, memory: Tensor, counts: Tensor | None = None) -> AttentionState:
        """Project `memory`, (B, T, D). `counts` is (B, T)."""
        bias = None if counts is None else key_bias(counts, memory.dtype)[:, None, None]
        return AttentionState(self._split(self.key(memory)), self._split(self.value(memory)), bias)

    def forward(
        self, query: Tensor, state: AttentionState, *, need_weights: bool = False
    ) -> tuple[Tensor, Tensor | None, AttentionState]:
        """(B, Q, D) to the context, (B, Q, D), and if asked the weights, (B, heads, Q, T)."""
        query = self._split(self.query(query))
        weights = None
        if need_weights:
            scores = (query * query.shape[-1] ** -0.5) @ state.keys.mT
            weights = attention_weights(scores, state.bias)
            context = weights @ state.values
        else:
            context = nn.functional.scaled_dot_product_attention(
                query, state.keys, state.values, attn_mask=state.bias
            )
        return self.output(context.transpose(1, 2).flatten(2)), weights, state

    def _split(self, projected: Tensor) -> Tensor:
        return projected.unflatten(-1, (self.heads, -1)).transpose(1, 2)
