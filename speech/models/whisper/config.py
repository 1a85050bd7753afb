"""The dimensions of a Whisper model, under the names that its `config.json` gives them."""

from dataclasses import dataclass

SAMPLE_RATE = 16_000
POSITION_SAMPLES = 320  # the encoder gives one position for every 20 ms


@dataclass(frozen=True)
class WhisperConfig:
    d_model: int
    num_mel_bins: int
    vocab_size: int
    encoder_layers: int
    encoder_attention_heads: int
    encoder_ffn_dim: int
    max_source_positions: int
    decoder_layers: int
    decoder_attention_heads: int
    decoder_ffn_dim: int
    max_target_positions: int
