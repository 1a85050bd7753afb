"""A stand-in for the padding that Whisper expects after a clip shorter than its window.

Whisper was trained on full windows and loops or stops early without the padding. But the
padding's states hardly depend on the clip, so they are computed once. They are also much alike,
so similar ones are pooled into one key that counts for all of them.
"""

from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from speech.models.whisper.config import SAMPLE_RATE
from speech.models.whisper.encoder import Pooled
from speech.runtime.cache import Entry, cached

_FILE = "silence.safetensors"
# With 64 clusters the decoder's output is as near the padded model's as with no pooling at all.
# Pooling neighbours instead is several times worse: a few positions draw most of the attention.
_CLUSTERS = 64
_CLUSTERING_ROUNDS = 8


def reference_sound() -> Tensor:
    """One second at about the level of speech. Real speech here measures no better."""
    return torch.randn(SAMPLE_RATE, generator=torch.Generator().manual_seed(0)) * 0.1


class Silence:
    """What each encoder block, and then the decoder, attends to in a window that is silent."""

    def __init__(self, states: Tensor, clusters: Tensor) -> None:
        self.states = states  # (blocks + 1, positions, D)
        self.clusters = clusters  # (blocks + 1, positions)

    @classmethod
    def load(cls, entry: Entry, compute: Callable[[], Tensor], device: torch.device) -> "Silence":
        """`compute` gives the states of a whole window that holds only the reference sound."""

        def write(folder: Path) -> None:
            states = compute()
            clusters = torch.stack([_cluster(layer.float()) for layer in states])
            (folder / _FILE).write_bytes(save({"states": states.half(), "clusters": clusters}))

        with cached(entry, write) as folder:
            saved = load_file(folder / _FILE)
        return cls(saved["states"].to(device), saved["clusters"].to(device))

    def after(self, position: int, dtype: torch.dtype) -> list[Pooled]:
        """The positions from `position` on, pooled, for each block and then for the decoder."""
        pooled = []
        for states, clusters in zip(self.states, self.clusters, strict=True):
            means, counts = _means(states[position:].float(), clusters[position:])
            pooled.append(Pooled(means.to(dtype), counts))
        return pooled


def _means(states: Tensor, clusters: Tensor) -> tuple[Tensor, Tensor]:
    counts = states.new_zeros(_CLUSTERS).index_put_((clusters,), states.new_ones(()), True)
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
