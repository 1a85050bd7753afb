"""What the speaker head reads: the first blocks of a frozen Whisper encoder."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from speech.errors import SpeechError
from speech.models import hub
from speech.models.whisper.checkpoint import find_checkpoint, load_whisper, read_config
from speech.models.whisper.config import POSITION_SAMPLES
from speech.models.whisper.encoder import WhisperEncoder, log_mel, whisper_spectrogram
from speech.runtime.network import Network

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

        def load() -> WhisperEncoder:
            encoder = load_whisper(folder).encoder
            del encoder.blocks[blocks:]
            return encoder

        self.network = Network(load, hub.cache_entry(folder, "first"), device, dtype)
        self._encode = self.network.wrap(
            str(blocks),
            lambda encoder, mel: list(encoder.layers(mel))[-1],
            lambda size: [torch.zeros(1, 20 * size, config.num_mel_bins)],
            scale_rows=False,
        )

    def __call__(self, clips: Sequence[Tensor]) -> Tensor:
        """Clips of up to 29 s to a frame for each whole 40 ms, (B, T, D).

        Nothing stands in for the rest of Whisper's window, since the head is trained without it.
        """
        positions = max(map(len, clips)) // FRAME_SAMPLES * _POOLED
        padded = positions + _LENGTH_STEP - positions % _LENGTH_STEP
        with self.network.inference():
            batches = self.network.batches(len(clips))
            parts = [self._encode(log_mel(self._spectrogram, clips[it], padded)) for it in batches]
            normed = nn.functional.layer_norm(torch.cat(parts)[:, :positions].float(), (self.size,))
            return normed.unflatten(1, (-1, _POOLED)).mean(2)
