"""A BiRNN on Whisper's layers, for its CTC head alone, one clip at a time."""

import functools
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from speech.models.birnn.config import BiRNNConfig
from speech.models.birnn.features import WhisperFeatures
from speech.models.birnn.model import BiRNN
from speech.models.checkpoint import Checkpoint
from speech.models.whisper.frozen import FrozenWhisper
from speech.runtime.cache import file_entry
from speech.runtime.graph import Graph, inference
from speech.settings import validated


class CtcHead:
    """It runs in `whisper`'s precision if that is int8, and otherwise in float32."""

    def __init__(self, path: Path, whisper: FrozenWhisper) -> None:
        stored, self._precision = Checkpoint.load(path), whisper.precision
        self.vocabulary = stored.vocabulary
        self.front_end = validated(BiRNNConfig, stored.config, path).front_end
        self._stride = self.front_end.frame_ms // WhisperFeatures.hop_ms
        load = functools.partial(BiRNN.load, path, whisper.device, whisper.precision)
        self._run: Callable[[Tensor], Tensor]
        if whisper.precision == torch.int8:
            size = self._stride * len(self.front_end.layers) * whisper.config.d_model
            examples = [[torch.zeros(1, frames, size)] for frames in (2, 3)]
            self._run = Graph(lambda x: _log_probs(load(), x), examples, file_entry(path, "ctc"))
        else:
            self._run = functools.partial(_log_probs, load())

    def __call__(self, features: Tensor) -> Tensor:
        """(T, D) to log-probabilities, (T / stride, V), on the CPU."""
        with inference(self._precision):
            features = nn.functional.pad(features.float(), (0, 0, 0, -len(features) % self._stride))
            return self._run(features.reshape(1, len(features) // self._stride, -1))[0].cpu()


def _log_probs(model: BiRNN, stacked: Tensor) -> Tensor:
    return model.ctc_log_probs(model.encoder(model.front_end.get_submodule("output")(stacked)))
