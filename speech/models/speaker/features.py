"""What the speaker head reads: the first blocks of a frozen Whisper encoder."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from speech.errors import SpeechError
from speech.models import hub
from speech.models.whisper.checkpoint import find_checkpoint, load_whisper, read_config
from speech.models.whisper.config import POSITION_SAMPLES
from speech.models.whisper.encoder import levelled, log_mel, whisper_spectrogram
from speech.runtime.graph import Graph, inference

_POOLED = 2  # positions in a frame. A voice changes slowly, and this halves the head's work.
FRAME_SAMPLES = _POOLED * POSITION_SAMPLES
# Lengths are rounded up to this, because the CPU kernels are compiled and kept for each shape.
_LENGTH_STEP = 32


class FrozenBlocks:
    """Threads may share it."""

    def __init__(self, whisper: str, blocks: int, device: torch.device, dtype: torch.dtype) -> None:
        folder = find_checkpoint(whisper)
        config = read_config(folder)
        if blocks > config.encoder_layers:
            raise SpeechError(f"{whisper} has only {config.encoder_layers} blocks, not {blocks}")
        self.size, self.key = config.d_model, f"{hub.fingerprint(folder)}-{blocks}"
        self._spectrogram = whisper_spectrogram(config).to(device)
        self._device, self._dtype = device, dtype
        self._encode: Callable[[Tensor], Tensor]
        if dtype == torch.int8:
            self._encode = Graph(
                lambda mel: _encoder(folder, blocks, device, torch.float32)(mel),
                [[torch.zeros(1, length, config.num_mel_bins)] for length in (40, 64)],
                hub.cache_entry(folder, f"first-{blocks}"),
                scale_rows=False,
            )
        else:
            self._encode = _encoder(folder, blocks, device, dtype)

    def __call__(self, samples: Tensor) -> Tensor:
        """Up to 29 s, (samples,), to a frame for each whole 40 ms, (T, D).

        Nothing stands in for the rest of Whisper's window, since the head is trained without it.
        """
        positions = len(samples) // FRAME_SAMPLES * _POOLED
        padded = positions + _LENGTH_STEP - positions % _LENGTH_STEP
        with inference(self._dtype):
            mel = log_mel(self._spectrogram, levelled(samples).to(self._device), padded)
            hidden = self._encode(mel)[0, :positions].float()
            normed = nn.functional.layer_norm(hidden, (self.size,))
            return normed.unflatten(0, (-1, _POOLED)).mean(1)


def _encoder(
    folder: Path, blocks: int, device: torch.device, dtype: torch.dtype
) -> Callable[[Tensor], Tensor]:
    encoder = load_whisper(folder).encoder.requires_grad_(False)
    del encoder.blocks[blocks:]
    encoder.to(device, dtype)
    return lambda mel: list(encoder.layers(mel))[-1]
