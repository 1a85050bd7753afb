"""Conformer blocks (Gulati et al., 2020), and the subsampling of Rekesh et al. (2023)."""

import torch
from torch import Tensor, nn

from speech.nn.linear import PretrainedLinear
from speech.nn.recurrent import length_mask

_EXCLUDED = 3e4  # taken from the score of padding; float16 holds it


class Subsampling(nn.Module):
    """Convolutions that each halve time and frequency. All but the first are separable."""

    def __init__(self, bands: int, channels: int, halvings: int, size: int) -> None:
        super().__init__()
        self.strided = nn.ModuleList(
            nn.Conv2d(inputs, channels, 3, stride=2, padding=1, groups=inputs)
            for inputs in [1] + [channels] * (halvings - 1)
        )
        self.pointwise = nn.ModuleList(
            [nn.Identity(), *(nn.Conv2d(channels, channels, 1) for _ in range(halvings - 1))]
        )
        self.output = PretrainedLinear(channels * (bands >> halvings), size)

    def forward(self, features: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """(B, frames, bands) to (B, T, D), with the new lengths."""
        hidden = features[:, None]
        for strided, pointwise in zip(self.strided, self.pointwise, strict=True):
            if lengths is not None:
                hidden = hidden * length_mask(lengths, hidden.shape[2])[:, None, :, None]
                lengths = (lengths + 1) // 2
            hidden = pointwise(strided(hidden)).relu_()
        return self.output(hidden.transpose(1, 2).flatten(2)), lengths


class DistanceKeys(nn.Module):
    """A key for each distance from a query: a projection of that distance's sinusoids."""

    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.size, self.heads = size, heads
        self.projection = PretrainedLinear(size, size, bias=False)

    def forward(self, frames: int) -> Tensor:
        """(heads, D / heads, 2 * frames), from `frames` before the query to `frames - 1` after."""
        weight = self.projection.weight
        rates = 10_000 ** -(torch.arange(0, self.size, 2, device=weight.device) / self.size)
        angles = torch.arange(frames, -frames, -1, device=weight.device)[:, None] * rates
        sinusoids = torch.stack([angles.sin(), angles.cos()], -1).flatten(1).to(weight.dtype)
        return self.projection(sinusoids).T.unflatten(0, (self.heads, -1))


class DistanceTable(nn.Module):
    """`DistanceKeys` computed once, for inference on up to `reach` frames.

    The keys do not depend on the audio, and are otherwise a twelfth of a block's products.
    """

    table: Tensor

    def __init__(self, keys: DistanceKeys, reach: int) -> None:
        super().__init__()
        self.reach = reach
        self.register_buffer("table", keys(reach).detach().contiguous())

    def forward(self, frames: int) -> Tensor:
        return self.table[..., self.reach - frames : self.reach + frames]


class RelativeAttention(nn.Module):
    """Self-attention by each key's content and distance (Dai et al., 2019, section 3.3)."""

    def __init__(self, size: int, heads: int, *, bias: bool) -> None:
        super().__init__()
        self.heads, self.scale = heads, (size // heads) ** -0.5
        self.query = PretrainedLinear(size, size, bias)
        self.key = PretrainedLinear(size, size, bias)
        self.value = PretrainedLinear(size, size, bias)
        self.output = PretrainedLinear(size, size, bias)
        self.distances: DistanceKeys | DistanceTable = DistanceKeys(size, heads)
        self.content_bias = nn.Parameter(torch.zeros(heads, size // heads))  # the paper's u
        self.distance_bias = nn.Parameter(torch.zeros(heads, size // heads))  # and its v

    def forward(self, hidden: Tensor, mask: Tensor | None) -> Tensor:
        """(B, T, D) to (B, T, D). `mask` is (B, T)."""
        batch, frames, _ = hidden.shape
        query, key, value = (
            layer(hidden).view(batch, frames, self.heads, -1).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        by_content = ((query + self.content_bias[:, None]) * self.scale) @ key.transpose(2, 3)
        by_distance = ((query + self.distance_bias[:, None]) * self.scale) @ self.distances(frames)
        return self.output(_mixed(by_content, by_distance, value, mask).flatten(2))


class BlockAttention(nn.Module):
    """Self-attention inside windows of `reach` frames, with a learned key for each distance.

    The keys are those of Shaw et al. (2018), and cover `distances` frames to each side.
    """

    def __init__(self, size: int, heads: int, reach: int, distances: int) -> None:
        super().__init__()
        self.heads, self.scale, self.reach = heads, (size // heads) ** -0.5, reach
        self.query = PretrainedLinear(size, size, bias=False)
        self.key = PretrainedLinear(size, size, bias=False)
        self.value = PretrainedLinear(size, size, bias=False)
        self.output = PretrainedLinear(size, size)
        self.distances = nn.Parameter(torch.zeros(2 * distances + 1, size // heads))

    def forward(self, hidden: Tensor, mask: Tensor | None) -> Tensor:
        """(B, T, D) to (B, T, D). `mask` is (B, T)."""
        pad, (batch, frames, size) = nn.functional.pad, hidden.shape
        window = hidden[:, : self.reach].shape[1]  # a minimum that a graph can take
        spare = (frames + window - 1) // window * window - frames
        query, key, value = (
            pad(layer(hidden), (0, 0, 0, spare))
            .view(-1, window, self.heads, size // self.heads)
            .transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        query, middle = query * self.scale, len(self.distances) // 2
        table = self.distances[middle + 1 - self.reach : middle + 1 + self.reach].flip(0).T
        by_distance = query @ table[:, self.reach - window : self.reach + window]
        valid = hidden[..., 0] * 0 + 1 if mask is None else mask
        valid = pad(valid, (0, spare)).view(-1, window)
        mixed = _mixed(query @ key.transpose(2, 3), by_distance, value, valid)
        return self.output(mixed.reshape(batch, -1, size)[:, :frames])


def _mixed(by_content: Tensor, by_distance: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
    """Scores, (B, heads, T, T) and (B, heads, T, 2 * T), to outputs, (B, T, heads, D / heads)."""
    batch, heads, frames, _ = value.shape
    # Query i finds key j in column T - i + j. Rows that are one shorter line those up.
    by_distance = by_distance.flatten(2)[..., frames:].view(batch, heads, frames, -1)
    scores = by_content + by_distance[..., :frames]
    if mask is not None:  # finite, since a window may be all padding
        scores = scores + (mask.to(value.dtype)[:, None, None] - 1) * _EXCLUDED
    return (scores.softmax(-1) @ value).transpose(1, 2)


class Convolution(nn.Module):
    """The paper's figure 2, with its batch normalisation folded into the depthwise layer.

    With a `stride`, it divides the frames by that, and their number must be a multiple of it.
    """

    def __init__(
        self, size: int, kernel_size: int, *, bias: bool, expansion: int = 1, stride: int = 1
    ) -> None:
        super().__init__()
        inner, self.stride = size * expansion, stride
        self.norm = nn.LayerNorm(size)
        self.expand = PretrainedLinear(size, 2 * inner, bias)
        self.depthwise = nn.Conv1d(inner, inner, kernel_size, stride, kernel_size // 2, 1, inner)
        self.output = PretrainedLinear(inner, size, bias)

    def forward(self, hidden: Tensor, mask: Tensor | None) -> Tensor:
        gated = nn.functional.glu(self.expand(self.norm(hidden)))
        if mask is not None:
            gated = gated.masked_fill(~mask[..., None], 0)
        mixed = self.depthwise(gated.transpose(1, 2)).transpose(1, 2)
        if self.stride > 1:
            hidden = hidden.unflatten(1, (-1, self.stride)).mean(2)
        return hidden + self.output(nn.functional.silu(mixed))


class HalfFeedForward(nn.Module):
    def __init__(self, size: int, hidden_size: int, *, bias: bool) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(size)
        self.expand = PretrainedLinear(size, hidden_size, bias)
        self.contract = PretrainedLinear(hidden_size, size, bias)

    def forward(self, hidden: Tensor) -> Tensor:
        return hidden + 0.5 * self.contract(nn.functional.silu(self.expand(self.norm(hidden))))


class ConformerBlock(nn.Module):
    """The paper's equation 1."""

    def __init__(
        self,
        size: int,
        hidden_size: int,
        attention: nn.Module,
        convolution: Convolution,
        *,
        bias: bool,
    ) -> None:
        super().__init__()
        self.feed_forward1 = HalfFeedForward(size, hidden_size, bias=bias)
        self.attention_norm = nn.LayerNorm(size)
        self.attention = attention
        self.convolution = convolution
        self.feed_forward2 = HalfFeedForward(size, hidden_size, bias=bias)
        self.norm = nn.LayerNorm(size)

    def forward(self, hidden: Tensor, mask: Tensor | None = None) -> Tensor:
        """Transform `hidden`, (B, T, D). `mask`, (B, T), is needed if there is padding."""
        hidden = self.feed_forward1(hidden)
        hidden = hidden + self.attention(self.attention_norm(hidden), mask)
        return self.norm(self.feed_forward2(self.convolution(hidden, mask)))
