"""Attention, with one masking rule for every kind.

A key's score gets a bias of log(count), where count is how many positions the key stands for:
1 for an ordinary key, 0 for padding, and more for a key that pools several.
"""

import contextlib
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from speech.nn.linear import PretrainedLinear

AttentionKind = Literal["additive", "dot", "location"]
_LOCATION_REACH = 15  # positions to each side. Wider sees across longer pauses, and costs more.
# All but cuDNN's, which torch prefers on recent cards, and which plans each new shape slowly.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass(frozen=True)
class AttentionState:
    """What is attended to, projected once."""

    keys: Tensor  # (B, T, D), or with heads (B, heads, T, D / heads)
    values: Tensor  # the same layout
    bias: Tensor | None  # from `key_bias`; broadcasts to the scores
    scales: Tensor | None = None  # of keys and values that are kept in 8 bits
    previous: Tensor | None = None  # (B, T): the last step's weights
    coverage: Tensor | None = None  # (B, T): the sum of the weights of all earlier steps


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


class Attention(nn.Module):
    """Attention that takes one query a step, as a recurrent decoder asks.

    additive: v . tanh(W query + U key)              (Bahdanau et al., 2015, appendix A.1.2)
    location: adds filters over the last weights     (Chorowski et al., 2015, equation 9)
    dot:      W query . U key / sqrt(size)           (Luong et al., 2015, section 3.1)

    With `coverage`, the sum of earlier weights enters the score (See et al., 2017, equation 11).
    """

    def __init__(
        self,
        kind: AttentionKind,
        query_size: int,
        memory_size: int,
        size: int,
        *,
        coverage: bool = False,
    ) -> None:
        super().__init__()
        self.query = nn.Linear(query_size, size)
        self.key = nn.Linear(memory_size, size, bias=False)
        self.energy = None if kind == "dot" else nn.Linear(size, 1, bias=False)
        # The paper's filters and their projection are both linear, so one matrix is the two.
        located = kind == "location"
        self.location = nn.Linear(2 * _LOCATION_REACH + 1, size, bias=False) if located else None
        # Zero at first, so that coverage can be added to a trained model without upsetting it.
        self.coverage = (
            nn.Parameter(torch.zeros(1 if kind == "dot" else size)) if coverage else None
        )

    def start(self, memory: Tensor, mask: Tensor) -> AttentionState:
        """Project `memory`, (B, T, D). `mask`, (B, T), is true where it is valid."""
        memory = memory.masked_fill(~mask[..., None], 0)
        keys = self.key(memory)
        nothing = torch.zeros(mask.shape, dtype=keys.dtype, device=mask.device)
        # Speech starts at the start, and saying so lets location-aware attention find it sooner.
        first = nothing.index_fill(1, torch.zeros(1, dtype=torch.long, device=mask.device), 1)
        bias = key_bias(mask, keys.dtype)
        return AttentionState(keys, memory, bias, previous=first, coverage=nothing)

    def forward(
        self, query: Tensor, state: AttentionState
    ) -> tuple[Tensor, Tensor, AttentionState]:
        """(B, Q) to the context, (B, D), the weights, (B, T), and the next state."""
        assert state.previous is not None
        assert state.coverage is not None
        query = self.query(query)[:, None]
        if self.energy is None:
            scores = ((query * query.shape[-1] ** -0.5) @ state.keys.mT)[:, 0]
            if self.coverage is not None:
                scores = scores + state.coverage * self.coverage
        else:
            hidden = state.keys + query
            if self.location is not None:
                around = nn.functional.pad(state.previous, (_LOCATION_REACH,) * 2)
                hidden += self.location(around.unfold(1, self.location.in_features, 1))
            if self.coverage is not None:
                hidden += state.coverage[..., None] * self.coverage
            scores = self.energy(hidden.tanh_())[..., 0]
        weights = attention_weights(scores, state.bias)
        context = (weights[:, None] @ state.values)[:, 0]
        return context, weights, replace(state, previous=weights, coverage=state.coverage + weights)

    def attend(self, queries: Tensor, state: AttentionState, prior: Tensor) -> Tensor:
        """The contexts of many steps, (B, S, Q) to (B, S, D). `prior`, (B, S, T), adds to scores.

        Only plain dot attention can do this, since its steps do not depend on each other.
        """
        assert self.energy is None
        assert self.coverage is None
        assert state.bias is not None
        queries = self.query(queries)
        scores = (queries * queries.shape[-1] ** -0.5) @ state.keys.mT + prior
        return attention_weights(scores, state.bias[:, None]) @ state.values


class FixedSummary(nn.Module):
    """No attention: every step gets the mean of the two ends, where the RNNs have read it all."""

    def start(self, memory: Tensor, mask: Tensor) -> AttentionState:
        steps = torch.arange(mask.shape[1], device=mask.device)
        last = steps == mask.sum(1, keepdim=True) - 1
        weights = (last.to(memory.dtype) + (steps == 0)) / 2
        summary = weights[:, None] @ memory
        return AttentionState(summary, summary, None, previous=weights)

    def forward(
        self, query: Tensor, state: AttentionState
    ) -> tuple[Tensor, Tensor, AttentionState]:
        assert state.previous is not None
        return state.values[:, 0], state.previous, state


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
        self,
        query: Tensor,
        state: AttentionState,
        *,
        need_weights: bool = False,
    ) -> tuple[Tensor, Tensor | None, AttentionState]:
        """(B, Q, D) to the context, (B, Q, D), and if asked the weights, (B, heads, Q, T)."""
        context, weights = self._attend(self._split(self.query(query)), state, need_weights)
        return self.output(context.transpose(1, 2).flatten(2)), weights, state

    def continued(self, inputs: Tensor, earlier: AttentionState) -> tuple[Tensor, AttentionState]:
        """Self-attention of `inputs`, (B, Q, D), over S `earlier` keys and then their own.

        The earlier bias is over both, (B, 1, Q, S + Q). It also gives the new keys and values. The
        two parts are scored apart, since joining them would copy all the earlier ones.
        """
        new, query = self.start(inputs), self._split(self.query(inputs))
        query, count = query * query.shape[-1] ** -0.5, earlier.keys.shape[2]
        scores = torch.cat([query @ earlier.keys.mT, query @ new.keys.mT], 3)
        weights = (scores + earlier.bias).softmax(-1)  # type: ignore[operator]
        context = weights[..., :count] @ earlier.values + weights[..., count:] @ new.values
        return self.output(context.transpose(1, 2).flatten(2)), new

    def _attend(
        self, query: Tensor, state: AttentionState, need_weights: bool
    ) -> tuple[Tensor, Tensor | None]:
        if need_weights:
            scores = (query * query.shape[-1] ** -0.5) @ state.keys.mT
            weights = attention_weights(scores, state.bias)
            return weights @ state.values, weights
        fused = nn.functional.scaled_dot_product_attention
        with sdpa_kernel(_KERNELS) if query.device.type == "cuda" else contextlib.nullcontext():
            return fused(query, state.keys, state.values, attn_mask=state.bias), None

    def _split(self, projected: Tensor) -> Tensor:
        return projected.unflatten(-1, (self.heads, -1)).transpose(1, 2)
