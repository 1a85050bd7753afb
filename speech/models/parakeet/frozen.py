"""A Parakeet checkpoint made ready for inference."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from speech.decoding.transducer import Transducer
from speech.models import hub
from speech.models.parakeet.checkpoint import load_parakeet, read_config
from speech.models.parakeet.features import LogMel
from speech.models.parakeet.model import FastConformer, Parakeet
from speech.runtime.graph import Graph

LONGEST_CLIP_S = 30.0

_Network = Callable[..., Any]


class FrozenParakeet:
    """Threads may share it."""

    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        self.config = config = read_config(folder)
        self.folder, self.device, self.precision = folder, device, dtype
        self.dtype = torch.float32 if dtype == torch.int8 else dtype  # of the activations
        self._features = LogMel(config.encoder_config.num_mel_bins)
        state = torch.zeros(2 * config.num_decoder_layers, config.decoder_hidden_size)
        networks = self._graphs(state) if dtype == torch.int8 else self._modules()
        self._encoder, predictor, joint = networks
        self.transducer = Transducer(
            predictor,
            joint,
            state.to(device, self.dtype),
            config.blank_token_id,
            config.durations,
            config.max_symbols_per_step,
        )

    def encode(self, samples: Tensor) -> Tensor:
        """One clip, (samples,), of at most `LONGEST_CLIP_S`, to the joint's input, (T, D)."""
        return self._encoder(self._features(samples).to(self.device, self.dtype)[None])[0]

    def _modules(self) -> tuple[_Network, _Network, _Network]:
        model = load_parakeet(self.folder).to(self.device, self.dtype)
        return _tabulated(model), model.predictor, model.joint

    def _graphs(self, state: Tensor) -> tuple[_Network, _Network, _Network]:
        """The float model is loaded only if a graph has to be traced."""
        folder, own = self.folder, self.config.encoder_config
        encoder = Graph(
            lambda features: _tabulated(load_parakeet(folder))(features),
            [[torch.zeros(1, n * own.subsampling_factor, own.num_mel_bins)] for n in (2, 3)],
            hub.cache_entry(folder, "encoder"),
            scale_rows=False,  # it takes one clip a call, and a scale for each row gains nothing
        )
        predictor = Graph(
            lambda *step: load_parakeet(folder).predictor(*step),
            [[torch.zeros(n, dtype=torch.long), state.expand(n, -1, -1)] for n in (2, 3)],
            hub.cache_entry(folder, "predictor"),
        )
        joint = Graph(
            lambda *step: load_parakeet(folder).joint(*step),
            [[state[0].expand(n, -1)] * 2 for n in (2, 3)],
            hub.cache_entry(folder, "joint"),
        )
        return encoder, predictor, joint


def _tabulated(model: Parakeet) -> FastConformer:
    model.encoder.tabulate_distances(round(LONGEST_CLIP_S / model.config.frame_s) + 1)
    return model.encoder
