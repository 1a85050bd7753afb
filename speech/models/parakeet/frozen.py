"""A Parakeet checkpoint made ready for inference."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from speech.decoding.transducer import Transducer
from speech.models import hub
from speech.models.parakeet.checkpoint import load_parakeet, read_config
from speech.models.parakeet.features import LogMel
from speech.models.parakeet.model import Parakeet
from speech.runtime.network import Network
from speech.tensors import upload

LONGEST_CLIP_S = 30.0


class FrozenParakeet:
    """Threads may share it.

    Given `layers`, which count from 1, it encodes clips to those blocks' states, and runs no later
    block. That is for a model that is trained on top of it.
    """

    def __init__(
        self, folder: Path, device: torch.device, precision: torch.dtype, layers: Sequence[int] = ()
    ) -> None:
        self.config = config = read_config(folder)
        own = config.encoder_config

        def load() -> Parakeet:
            model = load_parakeet(folder)
            del model.encoder.blocks[max(layers, default=own.num_hidden_layers) :]
            model.encoder.tabulate_distances(round(LONGEST_CLIP_S / config.frame_s) + 2)
            return model

        def encode(model: Parakeet, features: Tensor, lengths: Tensor | None) -> Tensor:
            if not layers:
                return model.encoder(features, lengths)
            states = list(model.encoder.layers(features, lengths))
            return torch.stack([states[layer] for layer in layers], 2)

        entry = hub.cache_entry(folder, *map(str, layers))
        self.network = network = Network(load, entry, device, precision)
        self._features = LogMel(own.num_mel_bins, device)
        self._encode = network.wrap(
            "encoder",
            encode,
            lambda n: [torch.zeros(1, n * own.subsampling_factor, own.num_mel_bins), None],
            scale_rows=bool(layers),  # which gains a transcript nothing, and costs a tenth
        )
        state = torch.zeros(2 * config.num_decoder_layers, config.decoder_hidden_size)
        self.transducer = Transducer(
            network.wrap(
                "predictor",
                lambda model, tokens, state: model.predictor(tokens, state),
                lambda rows: [torch.zeros(rows, dtype=torch.long), state.expand(rows, -1, -1)],
            ),
            network.wrap(
                "joint",
                lambda model, encoded, predicted: model.joint(encoded, predicted),
                lambda rows: [state[0].expand(rows, -1)] * 2,
            ),
            state.to(device, network.dtype),
            config.blank_token_id,
            upload(config.durations, device),
            config.max_symbols_per_step,
        )

    def encode(self, clips: Sequence[Tensor]) -> list[Tensor]:
        """Clips of at most `LONGEST_CLIP_S` to the joint's input, (T, D), or to (T, layers, D)."""
        found, factor = [], self.config.encoder_config.subsampling_factor
        for batch in self.network.batches(len(clips)):
            features, frames = self._features(clips[batch])
            lengths = upload(frames, features.device) if frames[1:] else None
            encoded = self._encode(features.to(self.network.dtype), lengths)
            found += [
                row[: -(-count // factor)] for row, count in zip(encoded, frames, strict=True)
            ]
        return found
