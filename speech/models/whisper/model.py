"""Whisper as a plain module, which can be trained."""

from torch import Tensor, nn

from speech.models.whisper.config import WhisperConfig
from speech.models.whisper.decoder import WhisperDecoder
from speech.models.whisper.encoder import WhisperEncoder


class Whisper(nn.Module):
    def __init__(self, config: WhisperConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = WhisperEncoder(config)
        self.decoder = WhisperDecoder(config)

    def forward(self, features: Tensor, tokens: Tensor) -> Tensor:
        """Log-mel windows, (B, 2T, bands), and tokens, (B, L), to the next's logits, (B, L, V)."""
        *_, hidden = self.encoder.layers(features)
        counts = hidden.new_ones(hidden.shape[:2])
        return self.decoder.output(self.decoder(tokens, self.encoder.norm(hidden), counts))
