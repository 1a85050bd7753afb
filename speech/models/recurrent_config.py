"""The settings of the encoder and the decoder, which speech and text models share."""

from speech.nn.attention import AttentionKind
from speech.nn.recurrent import CellKind
from speech.settings import Count, Settings


class EncoderConfig(Settings):
    cell: CellKind = "lstm"
    layers: Count = 3
    size: Count = 256


class DecoderConfig(Settings):
    cell: CellKind = "lstm"
    size: Count = 256
    embedding_size: Count = 64
    attention: AttentionKind = "location"
    attention_size: Count = 64
    coverage: bool = False
