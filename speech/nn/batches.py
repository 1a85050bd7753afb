"""Grouping items of like length, so that little of a batch is padding."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from speech.tensors import upload

_JITTER = 0.1  # more mixes the batches better from epoch to epoch, and wastes more on padding


def padded(items: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Items, each (T, ...), as one batch with zeros after each, and their lengths."""
    return nn.utils.rnn.pad_sequence(list(items), True), torch.tensor([len(i) for i in items])


def stacked(clips: Sequence[Tensor], width: int, device: torch.device) -> Tensor:
    """Samples on the host as one batch on `device`, (B, width), with zeros after each."""
    batch = torch.empty(len(clips), width, pin_memory=device.type == "cuda")
    for row, clip in zip(batch.numpy(), clips, strict=True):
        row[: len(clip)], row[len(clip) :] = clip.numpy(), 0
    return upload(batch, device)


def plan(sizes: Sequence[float], batch_size: float, seed: int | None = None) -> list[list[int]]:
    """Every index once, with no padded batch above `batch_size` unless it is one example.

    Without a seed, the batches run from short to long.
    """
    chance = np.random.default_rng(seed or 0)
    keys = np.asarray(sizes) * (1 if seed is None else 1 + _JITTER * chance.random(len(sizes)))
    batches: list[list[int]] = []
    longest = 0.0
    for index in keys.argsort(kind="stable").tolist():
        longest = max(longest, sizes[index])
        if batches and longest * (len(batches[-1]) + 1) <= batch_size:
            batches[-1].append(index)
        else:
            batches.append([index])
            longest = sizes[index]
    return batches if seed is None else [batches[i] for i in chance.permutation(len(batches))]
