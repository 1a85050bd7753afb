"""A stand-in for the padding that Whisper expects after a clip shorter than its window.

Whisper was trained on full windows and loops or stops early without the padding. But the
padding's states hardly depend on the clip, so they are computed once. They are also much alike,
so similar ones are pooled into one key that counts for all of them.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from speech.models.whisper.config import SAMPLE_RATE
from speech.models.whisper.encoder import Pooled
from speech.runtime.cache import Entry, StoredTensor, cached

# With 64 clusters the decoder's output is as near the padded model's as with no pooling at all.
# Pooling neighbours instead is several times worse: a few positions draw most of the attention.
_CLUSTERS = 64
_CLUSTERING_ROUNDS = 8


def reference_sound() -> Tensor:
    """One second at about the level of speech. Real speech here measures no better."""
    return torch.randn(SAMPLE_RATE, generator=torch.Generator().manual_seed(0)) * 0.1


class Silence:
    """What each encoder block, and then the decoder, attends to in a window that is silent."""

    def __init__(
        self,
        entry: Entry,
        compute: Callable[[], Tensor],
        size: int,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        """`compute` gives the states, (blocks + 1, positions, size), around the reference sound."""

        def write(folder: Path) -> None:
            states = compute()
            StoredTensor.write(folder / "states", states)
            clusters = torch.stack([_cluster(layer.float()) for layer in states])
            np.save(folder / "clusters.npy", clusters.cpu().numpy())

        with cached(entry, write) as folder:
            self._clusters = torch.from_numpy(np.load(folder / "clusters.npy")).to(device)
            stored = StoredTensor(folder / "states", (*self._clusters.shape, size))
        self.states = stored if device.type == "cpu" else stored[:].to(device)
        self._dtype, self._kept = dtype, dict[int, Pooled]()

    def after(self, position: int) -> Pooled:
        """The positions from `position` on, pooled, for each block and then for the decoder."""
        if not (pooled := self._kept.get(position)):
            layers = enumerate(self._clusters[:, position:])
            found = (_means(self.states[at, position:].float(), own) for at, own in layers)
            means, counts = map(torch.stack, zip(*found, strict=True))
            pooled = Pooled(means.to(self._dtype), counts)
            # On a GPU its many small steps cost more than its memory. A CPU keeps only the last.
            self._kept = ({} if means.is_cpu else self._kept) | {position: pooled}
        return pooled


def _means(states: Tensor, clusters: Tensor) -> tuple[Tensor, Tensor]:
    counts = states.new_zeros(_CLUSTERS).index_add_(0, clusters, states.new_ones(len(states)))
    sums = states.new_zeros(_CLUSTERS, states.shape[1]).index_add_(0, clusters, states)
    return sums / counts.clamp(min=1)[:, None], counts


def _cluster(states: Tensor) -> Tensor:
    """k-means, (positions, D) to (positions,)."""
    centres = states[torch.linspace(0, len(states) - 1, _CLUSTERS).long()]
    for _ in range(_CLUSTERING_ROUNDS):
        clusters = torch.cdist(states, centres).argmin(1)
        means, counts = _means(states, clusters)
        centres = torch.where(counts[:, None] > 0, means, centres)
    return clusters
