"""The dimensions of a Parakeet model, under the names that its `config.json` gives them."""

from typing import Literal, Self

from pydantic import ConfigDict, Field, model_validator

from speech.settings import Count, Natural, Settings

SAMPLE_RATE = 16_000
HOP_SAMPLES = 160


class EncoderConfig(Settings):
    model_config = ConfigDict(extra="ignore")

    num_mel_bins: Count
    hidden_size: Count
    intermediate_size: Count
    num_hidden_layers: Count
    num_attention_heads: Count
    conv_kernel_size: Count
    subsampling_conv_channels: Count
    subsampling_factor: Literal[2, 4, 8, 16]
    attention_bias: bool = True
    convolution_bias: bool = True
    scale_input: bool = True
    # Listed so that a checkpoint with other values is refused.
    hidden_act: Literal["silu"] = "silu"
    subsampler_hidden_act: Literal["relu"] = "relu"
    subsampling_conv_kernel_size: Literal[3] = 3
    subsampling_conv_stride: Literal[2] = 2

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.hidden_size % self.num_attention_heads:
            raise ValueError("hidden_size must be a multiple of num_attention_heads")
        return self


class ParakeetConfig(Settings):
    model_config = ConfigDict(extra="ignore")

    model_type: Literal["parakeet_tdt"]
    encoder_config: EncoderConfig
    vocab_size: Count  # with the blank
    blank_token_id: Natural
    decoder_hidden_size: Count
    num_decoder_layers: Count
    durations: tuple[Natural, ...] = Field(min_length=1)  # in frames
    max_symbols_per_step: Count = 10
    hidden_act: Literal["relu"] = "relu"

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.blank_token_id >= self.vocab_size:
            raise ValueError("blank_token_id must be below vocab_size")
        return self

    @property
    def frame_s(self) -> float:
        """The time from one of the encoder's outputs to the next."""
        return self.encoder_config.subsampling_factor * HOP_SAMPLES / SAMPLE_RATE
