"""Multi-head attention for inference, rearranged for what a processor does fastest."""

import torch
from torch import Tensor, nn

from speech.nn.attention import AttentionState, MultiHeadAttention


class UnfusedAttention(MultiHeadAttention):
    """For many queries, as plain bfloat16 products: torch's fused kernel gains nothing from it."""

    def __init__(self, source: MultiHeadAttention) -> None:
        super().__init__(source.query.in_features, source.heads)
        self.query, self.output = source.query, source.output
        self.key, self.value = source.key, source.value

    def _attend(
        self, query: Tensor, state: AttentionState, need_weights: bool
    ) -> tuple[Tensor, Tensor | None]:
        query, keys, values = (
            part.to(torch.bfloat16, memory_format=torch.contiguous_format)
            for part in (query, state.keys, state.values)
        )
        scores = query.mul_(query.shape[-1] ** -0.5) @ keys.mT
        if state.bias is not None:
            scores += state.bias.bfloat16()
        weights = scores.softmax(-1)
        return (weights @ values).float(), weights.float() if need_weights else None


class FoldedAttention(nn.Module):
    """For a few queries on a long memory, which is never projected.

    The key projection is applied to each query instead, and the value projection to each context
    (DeepSeek-AI, 2024, section 2.1.2). That is more arithmetic on far fewer bytes, since all heads
    and all layers read one copy of the memory.
    """

    def __init__(self, source: MultiHeadAttention, dtype: torch.dtype) -> None:
        super().__init__()
        self.query, self.output = source.query, source.output
        keys, values = (
            layer.weight.float().unflatten(0, (source.heads, -1))
            for layer in (source.key, source.value)
        )
        self.keys = (keys * keys.shape[1] ** -0.5).to(dtype)  # (heads, D / heads, D)
        self.values = values.mT.contiguous().to(dtype)  # (heads, D, D / heads)
        self.value_bias = source.value.bias.to(torch.float32, copy=True)

    def forward(
        self,
        query: Tensor,
        state: AttentionState,
        *,
        need_weights: bool = False,
    ) -> tuple[Tensor, Tensor | None, AttentionState]:
        """As `MultiHeadAttention`. The keys and values are both the memory, (B, T, D)."""
        query = self.query(query).to(self.keys.dtype)
        context, weights = self._attend(query, state, need_weights)
        return self.output(context + self.value_bias), weights, state

    def _attend(
        self, query: Tensor, state: AttentionState, need_weights: bool
    ) -> tuple[Tensor, Tensor | None]:
        assert state.bias is not None
        (batch, count, size), heads = query.shape, len(self.keys)
        folded = query.view(batch * count, heads, -1).transpose(0, 1).contiguous() @ self.keys
        folded = folded.transpose(0, 1).reshape(batch, count * heads, size)
        weights = None
        if need_weights or folded.dtype == torch.bfloat16:
            found = (folded @ state.keys.mT).add_(state.bias).softmax(-1)
            mixed = found @ state.values
            if need_weights:
                weights = found.unflatten(1, (count, heads)).transpose(1, 2).float()
        else:
            memory, bias = state.keys[:, None], state.bias[:, None]
            mixed = nn.functional.scaled_dot_product_attention(
                folded[:, None], memory, memory, bias, scale=1
            )
        mixed = mixed.reshape(batch * count, heads, size).transpose(0, 1).contiguous()
        return (mixed @ self.values).transpose(0, 1).reshape(query.shape), weights
