"""The part of a front end that is not trained, and so can be computed once and cached."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor, nn

from speech.audio.spectrogram import Spectrogram
from speech.errors import SpeechError
from speech.models import hub
from speech.models.birnn.config import FrontEndConfig
from speech.models.whisper.checkpoint import find_checkpoint
from speech.models.whisper.config import POSITION_SAMPLES, SAMPLE_RATE
from speech.models.whisper.encoder import levelled
from speech.models.whisper.frozen import FrozenWhisper, frozen_whisper
from speech.tensors import upload

_RANGE = 7.0  # powers of ten below the peak. Digital silence would otherwise rule the statistics.


class Features(Protocol):
    sample_rate: int
    hop_ms: int
    size: int
    cache_key: str  # differs whenever the output may

    def __call__(self, samples: Tensor) -> Tensor:
        """(samples,) to (T, size) in float16, with a frame for each whole hop and at least one.

        They are computed on the model's device, and left there.
        """


class MelFeatures:
    """A log-mel spectrogram without the clip's level and its microphone's colour."""

    hop_ms = 10

    def __init__(self, config: FrontEndConfig, device: torch.device | str = "cpu") -> None:
        self.sample_rate, self.size = config.sample_rate, config.bands
        self.cache_key = f"mel-1-{config.sample_rate}-{config.bands}-{config.max_hz}"
        self._spectrogram = Spectrogram(
            config.sample_rate, hop_ms=self.hop_ms, bands=config.bands, max_hz=config.max_hz
        ).to(device)

    def __call__(self, samples: Tensor) -> Tensor:
        samples = upload(samples, self._spectrogram.window.device)
        samples = levelled(_at_least(samples, self._spectrogram.hop))
        mel = self._spectrogram(samples[None])[0]
        mel = mel.maximum(mel.max() - _RANGE)
        return (mel - mel.mean(0)).half()


class WhisperFeatures:
    """Chosen layers of a frozen Whisper encoder, side by side."""

    sample_rate = SAMPLE_RATE
    hop_ms = 1000 * POSITION_SAMPLES // SAMPLE_RATE

    def __init__(self, config: FrontEndConfig, whisper: FrozenWhisper) -> None:
        self._config, self._whisper = config, whisper
        _check_layers(config, whisper.config.encoder_layers)
        self.size = len(config.layers) * self._whisper.config.d_model
        self.cache_key = (
            f"whisper-1-{self._whisper.cache_key}-{config.layers}-{config.skip_padding}"
        )

    @torch.no_grad()
    def __call__(self, samples: Tensor) -> Tensor:
        config, whisper = self._config, self._whisper
        window = whisper.config.max_source_positions * POSITION_SAMPLES
        parts, depth = _at_least(samples, POSITION_SAMPLES).split(window), max(config.layers)
        found = whisper.encode(parts, skip_padding=config.skip_padding, depth=depth)
        return torch.cat([side_by_side(part.layers, config.layers) for part in found])


class ParakeetFeatures:
    """Chosen layers of Parakeet's frozen encoder, side by side."""

    sample_rate = SAMPLE_RATE

    def __init__(self, config: FrontEndConfig, device: torch.device, dtype: torch.dtype) -> None:
        from speech.models.parakeet.checkpoint import REPOSITORIES, read_config
        from speech.models.parakeet.frozen import LONGEST_CLIP_S, FrozenParakeet

        folder = hub.find_folder(config.model, REPOSITORIES)
        parakeet = read_config(folder)
        _check_layers(config, parakeet.encoder_config.num_hidden_layers)
        self._model = FrozenParakeet(folder, device, dtype, config.layers)
        self._longest = round(LONGEST_CLIP_S * SAMPLE_RATE)
        self.hop_ms = round(1000 * parakeet.frame_s)
        self.size = len(config.layers) * parakeet.encoder_config.hidden_size
        self.cache_key = f"parakeet-1-{hub.fingerprint(folder)}-{dtype}-{config.layers}"

    def __call__(self, samples: Tensor) -> Tensor:
        hop = self.sample_rate * self.hop_ms // 1000
        parts, network = _at_least(samples, hop).split(self._longest), self._model.network
        with network.inference():
            found = zip(self._model.encode(parts), parts, strict=True)
        states = torch.cat([state[: len(part) // hop] for state, part in found])
        return side_by_side(states.unbind(1), range(states.shape[1]))


def side_by_side(layers: Sequence[Tensor], chosen: Sequence[int]) -> Tensor:
    parts = (layers[layer].float() for layer in chosen)
    return torch.cat([nn.functional.layer_norm(x, x.shape[-1:]).half() for x in parts], -1)


def load_features(config: FrontEndConfig, device: torch.device, dtype: torch.dtype) -> Features:
    """`dtype` is that of a pretrained encoder."""
    if config.kind == "parakeet":
        return ParakeetFeatures(config, device, dtype)
    if config.kind == "convolutions":
        return MelFeatures(config, device)
    return WhisperFeatures(config, frozen_whisper(find_checkpoint(config.model), device, dtype))


def _check_layers(config: FrontEndConfig, depth: int) -> None:
    if max(config.layers) > depth:
        raise SpeechError(f"model.front_end.layers must be 0 to {depth} for {config.model}")


def _at_least(samples: Tensor, length: int) -> Tensor:
    return nn.functional.pad(samples, (0, max(0, length - len(samples))))
