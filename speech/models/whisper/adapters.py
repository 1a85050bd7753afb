"""What `whisper-adapt` changes in a decoder: low-rank adapters, or its blocks."""

import copy
from pathlib import Path

from speech.models import adapters
from speech.models.whisper.checkpoint import digest, find_checkpoint, load_whisper
from speech.models.whisper.decoder import WhisperDecoder


def adaptable(frozen: WhisperDecoder, rank: int) -> WhisperDecoder:
    """A twin of `frozen` that shares every weight that it does not train.

    With a `rank` of 0 it trains its blocks whole.
    """
    twin = adapters.with_adapters(frozen, rank)
    if not rank:
        twin.blocks = copy.deepcopy(frozen.blocks).requires_grad_(True)
    return twin


class WhisperAdaptation(adapters.Adaptation):
    """Its tensors are the decoder's."""

    kind = "whisper"

    @staticmethod
    def stock_folder(model: str | Path) -> Path:
        return find_checkpoint(model)

    @staticmethod
    def stock_digest(folder: Path) -> str:
        return digest(load_whisper(folder))
