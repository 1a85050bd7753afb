"""Granite in training, with the stock model as a teacher."""

import itertools
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn

from speech.decoding.ctc import BLANK
from speech.models.adapters import with_adapters
from speech.models.granite.model import Granite, GraniteConfig
from speech.nn.recurrent import length_mask
from speech.tensors import upload

# Batches are padded to a multiple of this many frames, since each new shape gets kernels of its
# own, which take time to make and then stay in memory.
_WIDTH_STEP = 8


class GraniteStudent(nn.Module):
    """It has adapters in the blocks from `first` up, and its frozen layers are in `dtype`.

    If that is all of them, it reads spectrograms. Otherwise it reads `BlockOutputs`.

    The text is learned by CTC. Each frame's last vector is also drawn towards the stock model's,
    by `retention`. That vector decides the score of every token, even those that the transcripts
    never use. Its distance is not squared, so a few frames may move far while the rest stay.
    """

    def __init__(
        self,
        stock: Granite,
        config: GraniteConfig,
        first: int,
        rank: int,
        retention: float,
        dtype: torch.dtype,
    ) -> None:
        super().__init__()
        # What is dropped here is never read from its file, so it takes no memory.
        unused = [f"blocks.{index}" for index in range(first)] + ["input"] * (first > 0)
        for name in unused + ["feedback"] * (first >= len(stock.blocks) // 2):
            stock.set_submodule(name, nn.Identity())
        for layer in stock.modules():
            for part in layer.parameters(recurse=False):
                part.data = part.to(dtype if isinstance(layer, nn.Linear) else torch.float32)
        self.stock, self.adapted = stock, with_adapters(stock, rank)
        self._first, self._retention, self._dtype = first, retention, dtype
        self._stride = 1 if first else 1 << len(config.subsample_layers)

    def forward(
        self, inputs: Tensor, lengths: Tensor, tokens: Tensor, token_lengths: Tensor
    ) -> dict[str, Tensor]:
        """Losses for each frame. "loss" is the one to minimise."""
        inputs, frames = self._widened(inputs), lengths // self._stride
        with self._casting(inputs):
            hidden = self._adapted(inputs, lengths)
            log_probs = self.adapted.head(hidden).float().log_softmax(-1).transpose(0, 1)
            stock = self._stock(inputs, lengths) if self._retention else None
        text = nn.functional.ctc_loss(
            log_probs, tokens, frames, token_lengths, BLANK, "sum", zero_infinity=True
        ) / int(frames.sum())
        if stock is None:
            return {"loss": text}
        valid = length_mask(upload(frames, inputs.device), hidden.shape[1])
        distances = (hidden.float() - stock).norm(dim=-1) / stock.norm(dim=-1).clamp(min=1e-3)
        drift = (distances * valid).sum() / int(frames.sum())
        return {"loss": text + self._retention * drift, "text": text, "drift": drift}

    @torch.no_grad()
    def best_paths(
        self, inputs: Tensor, lengths: Tensor, *, stock: bool = False
    ) -> list[list[int]]:
        """The tokens that the adapted model writes for each clip, or that the `stock` one does."""
        inputs = self._widened(inputs)
        with self._casting(inputs):
            hidden = (self._stock if stock else self._adapted)(inputs, lengths)
            paths = self.stock.head(hidden).argmax(-1).tolist()
        return [
            [
                token
                for token, _ in itertools.groupby(path[: length // self._stride])
                if token != BLANK
            ]
            for path, length in zip(paths, lengths.tolist(), strict=True)
        ]

    def _widened(self, inputs: Tensor) -> Tensor:
        spare = -inputs.shape[1] % (_WIDTH_STEP * self._stride)
        return nn.functional.pad(inputs, (0, 0, 0, spare))

    def _adapted(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        below = inputs.chunk(2, -1)[0] if self._first else inputs
        return self.adapted.encode(below.float(), upload(lengths, inputs.device), self._first)

    @torch.no_grad()
    def _stock(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        if self._first:
            return inputs.chunk(2, -1)[1].float()
        return self.stock.encode(inputs.float(), upload(lengths, inputs.device)).float()

    def _casting(self, inputs: Tensor) -> AbstractContextManager[object]:
        """The trainer casts only its steps, and not the scoring."""
        exact = self._dtype == torch.float32
        return nullcontext() if exact else torch.autocast(inputs.device.type, self._dtype)
