"""The inner states of Parakeet's encoder, for a model that is trained on top of it."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from speech.models import hub
from speech.models.parakeet.checkpoint import load_parakeet, read_config
from speech.models.parakeet.config import SAMPLE_RATE
from speech.models.parakeet.features import LogMel
from speech.models.parakeet.frozen import LONGEST_CLIP_S
from speech.models.parakeet.model import FastConformer
from speech.runtime.graph import Graph, inference


class ParakeetLayers:
    """It runs only the blocks up to the last of `layers`, which count from 1."""

    longest_samples = round(LONGEST_CLIP_S * SAMPLE_RATE)

    def __init__(
        self, folder: Path, layers: Sequence[int], device: torch.device, dtype: torch.dtype
    ) -> None:
        self.config, self.device, self._precision = read_config(folder), device, dtype
        self._dtype = torch.float32 if dtype == torch.int8 else dtype  # of the activations
        self._folder, self._layers = folder, layers
        bands = self.config.encoder_config.num_mel_bins
        self._features = LogMel(bands)
        self._run: Callable[[Tensor], Tensor]
        if dtype == torch.int8:
            examples = [[torch.zeros(1, frames, bands)] for frames in (40, 64)]
            entry = hub.cache_entry(folder, "-".join(["layers", *map(str, layers)]))
            self._run = Graph(lambda mel: self._chosen(self._load(), mel), examples, entry)
        else:
            encoder = self._load().to(device, dtype)
            self._run = lambda mel: self._chosen(encoder, mel)

    def __call__(self, samples: Tensor) -> Tensor:
        """One clip, (samples,), of at most `LONGEST_CLIP_S`, to (layers, T, D)."""
        with inference(self._precision):
            return self._run(self._features(samples.cpu()).to(self.device, self._dtype)[None])

    def _load(self) -> FastConformer:
        encoder = load_parakeet(self._folder).encoder
        del encoder.blocks[max(self._layers) :]
        encoder.tabulate_distances(round(LONGEST_CLIP_S / self.config.frame_s) + 1)
        return encoder

    def _chosen(self, encoder: FastConformer, mel: Tensor) -> Tensor:
        states = list(encoder.layers(mel))
        return torch.cat([states[layer] for layer in self._layers])
