"""A BiRNN on Whisper's layers, for its CTC head alone."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from speech.models.birnn.config import BiRNNConfig
from speech.models.birnn.features import WhisperFeatures
from speech.models.birnn.front_end import shortened
from speech.models.birnn.model import BiRNN
from speech.models.checkpoint import Checkpoint
from speech.models.whisper.frozen import FrozenWhisper
from speech.nn.batches import padded
from speech.runtime.cache import file_entry
from speech.runtime.network import Network
from speech.settings import validated
from speech.tensors import upload


class CtcHead:
    """It runs in int8 if `whisper` does, and otherwise in float32."""

    def __init__(self, path: Path, whisper: FrozenWhisper) -> None:
        stored, device = Checkpoint.load(path), whisper.device
        self.vocabulary = stored.vocabulary
        self.front_end = validated(BiRNNConfig, stored.config, path).front_end
        self._stride = self.front_end.frame_ms // WhisperFeatures.hop_ms
        features = WhisperFeatures(self.front_end, whisper)
        size = self._stride * features.size
        self._network = Network(
            lambda: BiRNN.load(path, device, whisper.precision, features),
            file_entry(path),
            device,
            torch.float32 if whisper.precision.is_floating_point else whisper.precision,
        )
        self._run = self._network.wrap("ctc", _log_probs, lambda n: [torch.zeros(1, n, size), None])

    def __call__(self, clips: Sequence[Tensor]) -> list[Tensor]:
        """Features, each (T, D), to log-probabilities, each (T / stride, V), on the CPU."""
        found = []
        with self._network.inference():
            for batch in self._network.batches(len(clips)):
                features, lengths = padded(clips[batch])
                features = nn.functional.pad(features, (0, 0, 0, -features.shape[1] % self._stride))
                stacked = features.float().unflatten(1, (-1, self._stride)).flatten(2)
                lengths = shortened(lengths, self._stride)
                rows = self._run(
                    stacked, upload(lengths, stacked.device) if len(lengths) > 1 else None
                )
                found += [row[:length] for row, length in zip(rows.cpu(), lengths, strict=True)]
        return found


def _log_probs(model: BiRNN, stacked: Tensor, lengths: Tensor | None) -> Tensor:
    hidden = model.front_end.get_submodule("output")(stacked)
    return model.ctc_log_probs(model.encoder(hidden, lengths))
