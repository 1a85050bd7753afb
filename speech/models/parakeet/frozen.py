"""A Parakeet checkpoint made ready for inference."""

from pathlib import Path

import torch
from torch import Tensor

from speech.decoding.transducer import Transducer
from speech.models.parakeet.checkpoint import load_parakeet
from speech.models.parakeet.features import LogMel

LONGEST_CLIP_S = 30.0


class FrozenParakeet:
    """Threads may share it."""

    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        model = load_parakeet(folder)
        self.config = config = model.config
        self.folder, self.device = folder, device
        self.dtype = torch.float32 if dtype == torch.int8 else dtype  # of the activations
        self._features = LogMel(config.encoder_config.num_mel_bins)
        self._encoder = model.to(device, self.dtype).encoder
        self._encoder.tabulate_distances(round(LONGEST_CLIP_S / config.frame_s) + 1)
        state = torch.zeros(2 * config.num_decoder_layers, config.decoder_hidden_size)
        self.transducer = Transducer(
            model.predictor,
            model.joint,
            state.to(device, self.dtype),
            config.blank_token_id,
            config.durations,
            config.max_symbols_per_step,
        )

    def encode(self, samples: Tensor) -> Tensor:
        """One clip, (samples,), of at most `LONGEST_CLIP_S`, to the joint's input, (T, D)."""
        return self._encoder(self._features(samples).to(self.device, self.dtype)[None])[0]
