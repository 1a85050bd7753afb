"""What a text model's checkpoint says of itself. Defaults are part of the format."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from speech.models.recurrent_config import DecoderConfig, EncoderConfig
from speech.nn.attention import AttentionKind
from speech.settings import Count, NonNegative, Rate, Settings

Metric = Literal["exact", "token_accuracy", "error_rate", "bleu", "rouge"]


class SideConfig(Settings):
    """How the source, or the target, becomes tokens."""

    tokens: Literal["characters", "subwords", "words"] = "subwords"
    normalizer: Literal["none", "lower", "basic"] = "none"
    vocabulary_size: Annotated[int, Field(ge=3)] = 4000  # at most, for subwords and words
    min_frequency: Count = 1  # for words
    max_length: Count = 200  # in tokens


class TextDecoderConfig(DecoderConfig):
    embedding_size: Count = 256
    attention: Literal[AttentionKind, "none"] = "additive"  # type: ignore[assignment]
    attention_size: Count = 128
    feed_previous: bool = True
    pointer: bool = False


class Seq2SeqConfig(Settings):
    source: SideConfig = SideConfig()
    target: SideConfig = SideConfig()
    shared_vocabulary: bool = False  # one, built from both sides by the source's settings
    truncate: bool = False  # whether a long source is cut, with a warning, or refused
    each_word: bool = False  # whether a line's words are separate inputs
    encoder: EncoderConfig = EncoderConfig(layers=1)
    decoder: TextDecoderConfig = TextDecoderConfig()
    dropout: Rate = 0.2
    label_smoothing: Rate = 0.1
    coverage_weight: NonNegative = 1
    beam_size: Annotated[int, Field(ge=1, le=32)] = 4
    metrics: Annotated[tuple[Metric, ...], Field(min_length=1)] = ("exact", "error_rate", "bleu")

    @model_validator(mode="after")
    def _check(self) -> Self:
        decoder = self.decoder
        if decoder.attention == "none" and (decoder.pointer or decoder.coverage):
            raise ValueError("a pointer and coverage need attention")
        if decoder.pointer and not self.shared_vocabulary:
            raise ValueError("a pointer needs shared_vocabulary")
        if self.shared_vocabulary and self.source.tokens != self.target.tokens:
            raise ValueError("a shared vocabulary needs the same tokens on both sides")
        return self
