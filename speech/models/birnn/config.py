"""What a BiRNN checkpoint says of itself. Defaults are part of the format: they never change."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from speech.models.recurrent_config import DecoderConfig, EncoderConfig
from speech.settings import Count, Natural, NonNegative, Positive, Rate, Settings, Share

SearchKind = Literal["greedy", "ctc", "attention", "joint"]


class FrontEndConfig(Settings):
    kind: Literal["convolutions", "whisper", "parakeet"] = "convolutions"
    frame_ms: Annotated[int, Field(ge=20, le=80, multiple_of=20)] = 40  # of the RNN's steps
    # convolutions
    sample_rate: Annotated[int, Field(ge=8000, le=192_000, multiple_of=100)] = 44_100
    bands: Annotated[int, Field(ge=8, le=128)] = 80
    max_hz: Positive = 7600  # resampling has already dimmed the last 5% below a corpus's limit
    channels: Count = 32
    blocks: Natural = 0  # residual ones
    # whisper and parakeet
    model: str = "base"
    layers: Annotated[tuple[Natural, ...], Field(min_length=1)] = (6,)
    skip_padding: bool = True  # Whisper's

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.max_hz > self.sample_rate / 2:
            raise ValueError("max_hz must be at most half of sample_rate")
        if self.frame_ms not in (20, 40) and (self.kind, self.frame_ms) != ("parakeet", 80):
            raise ValueError("frame_ms must be 20 or 40, or with Parakeet 80")
        return self


class SearchConfig(Settings):
    """How the model is decoded unless the user says otherwise."""

    kind: SearchKind = "joint"
    beam_size: Annotated[int, Field(ge=1, le=32)] = 8
    ctc_weight: Share = 0.5
    lm_weight: NonNegative = 0.5
    word_bonus: float = 1.0  # with a language model, whose every word costs


class BiRNNConfig(Settings):
    language: Annotated[str, Field(pattern=r"^[a-z]{2,3}$")] = "und"  # ISO 639's "undetermined"
    longest_clip_s: Annotated[float, Field(ge=2, le=30)] = 15
    ctc_weight: Share = 0.5
    guidance_weight: NonNegative = 0
    dropout: Rate = 0.1
    label_smoothing: Rate = 0.1
    front_end: FrontEndConfig = FrontEndConfig()
    encoder: EncoderConfig = EncoderConfig()
    decoder: DecoderConfig = DecoderConfig()
    search: SearchConfig = SearchConfig()
