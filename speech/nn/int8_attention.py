"""Attention to a memory that is kept in 8 bits, for a few queries at a time.

A decoder reads all its keys and values for every token, so it waits on memory, not arithmetic.
"""

import torch
from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function

from speech.nn.attention import AttentionState, MultiHeadAttention

# Without VNNI, x86 adds pairs of products in 16 bits, so one factor must give up a bit.
# The stored one does, because the other has the larger outliers.
INPUT_LIMIT = 127
STORED_LIMIT = 63


def rounded_product(rows: Tensor, integers: Tensor) -> Tensor:
    """rows @ integers, with each row rounded to 8 bits. A graph has a kernel for this."""
    if has_torch_function((rows, integers)):
        return handle_torch_function(rounded_product, (rows, integers), rows, integers)
    steps = rows.abs().amax(-1, keepdim=True).clamp(min=1e-12) / INPUT_LIMIT
    return (rows / steps).round() @ integers.float() * steps


class Int8Attention(MultiHeadAttention):
    """`source`'s layers, with each feature of an item's keys and values scaled to its own range."""

    def __init__(self, source: MultiHeadAttention) -> None:
        with torch.device("meta"):
            super().__init__(1, source.heads)
        self.query, self.output = source.query, source.output
        self.key, self.value = source.key, source.value

    def start(self, memory: Tensor, counts: Tensor | None = None) -> AttentionState:
        """The keys are transposed, (B, heads, D / heads, T), which is how the kernel takes them."""
        assert counts is None
        # The keys' middle adds the same to every score, which a softmax ignores.
        keys, key_steps, _ = self._rounded(self.key(memory))
        values, value_steps, middle = self._rounded(self.value(memory))
        scales = torch.cat([key_steps, value_steps, middle], 3).mT
        return AttentionState(keys, values.mT, None, scales)

    def _rounded(self, vectors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(B, T, D) to integers, (B, heads, D / heads, T), and each feature's step and middle."""
        features = vectors.mT.unflatten(1, (self.heads, -1))
        highest, lowest = features.amax(-1, keepdim=True), features.amin(-1, keepdim=True)
        middle, steps = (highest + lowest) / 2, (highest - lowest) / (2 * STORED_LIMIT) + 1e-12
        return ((features - middle) / steps).round().to(torch.int8), steps, middle

    def _attend(
        self, query: Tensor, state: AttentionState, need_weights: bool
    ) -> tuple[Tensor, Tensor | None]:
        assert state.scales is not None
        assert state.bias is not None
        key_steps, value_steps, middle = state.scales.chunk(3, 2)
        query = query * key_steps * query.shape[-1] ** -0.5
        weights = (rounded_product(query, state.keys) + state.bias).softmax(-1)
        # Beside a peak, most weights round to zero, and together they matter. So what rounding
        # leaves over is multiplied too, as more rows on the same pass through the values.
        step = weights.amax(-1, keepdim=True) / INPUT_LIMIT
        rest = weights - (weights / step).round() * step
        coarse, fine = rounded_product(torch.cat([weights, rest], 2), state.values).chunk(2, 2)
        return (coarse + fine) * value_steps + middle, weights if need_weights else None
