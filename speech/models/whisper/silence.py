"""A stand-in for the padding that Whisper expects after a clip shorter than its window.

Whisper was trained on full windows and loops or stops early without the padding. But the
padding's states hardly depend on the clip, so they are computed once. They are also much alike,
so similar ones are pooled into one key that counts for all of them.
"""

import contextlib
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from speech.files import atomic_path
from speech.models.whisper.config import SAMPLE_RATE
from speech.models.whisper.encoder import Pooled, WhisperEncoder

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
    def compute(cls, encoder: WhisperEncoder, features: Tensor) -> "Silence":
        """From the `features` of a whole window that holds only the reference sound."""
        norms = [*(block.get_submodule("norm") for block in encoder.blocks), encoder.norm]
        layers = zip(norms, encoder.layers(features), strict=True)
        states = torch.cat([norm(hidden) for norm, hidden in layers])
        return cls(states.half(), torch.stack([_cluster(layer.float()) for layer in states]))

    @classmethod
    def load(cls, path: Path, device: torch.device) -> "Silence | None":
        """None if the file is missing or damaged."""
        try:
            saved = load(path.read_bytes())
            return cls(saved["states"].to(device), saved["clusters"].to(device))
        except (OSError, SafetensorError, KeyError):
            return None

    def save(self, path: Path) -> None:
        """A cache that cannot be written only costs time, so that is not an error."""
        with contextlib.suppress(OSError), atomic_path(path) as partial:
            partial.write_bytes(save({"states": self.states, "clusters": self.clusters}))

    def after(self, position: int, dtype: torch.dtype) -> list[Pooled]:
        """The positions from `position` on, pooled, for each block and then for the decoder."""
        pooled = []
        for states, clusters in zip(self.states, self.clusters, strict=True):
            means, counts = _means(states[position:].float(), clusters[position:])
            pooled.append(Pooled(means.to(dtype), counts))
        return pooled


def _means(states: Tensor, clusters: Tensor) -> tuple[Tensor, Tensor]:
    members = nn.functional.one_hot(clusters, _CLUSTERS).T.float()
    counts = members.sum(1)
    return members @ states / counts.clamp(min=1)[:, None], counts


def _cluster(states: Tensor) -> Tensor:
    """k-means, (positions, D) to (positions,)."""
    centres = states[torch.linspace(0, len(states) - 1, _CLUSTERS).long()]
    for _ in range(_CLUSTERING_ROUNDS):
        clusters = torch.cdist(states, centres).argmin(1)
        means, counts = _means(states, clusters)
        centres = torch.where(counts[:, None] > 0, means, centres)
    return clusters
