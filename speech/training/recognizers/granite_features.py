"""What Granite reads in training: spectrograms, or what its frozen blocks make of them."""

from pathlib import Path

import torch
from torch import Tensor, nn

from speech.audio.augmentation import Augmenter
from speech.models import hub
from speech.models.granite.model import SAMPLE_RATE, Features, Granite, GraniteConfig, load_granite
from speech.runtime.device import choose_precision
from speech.runtime.network import Network


class Spectrograms:
    """The model's own features, in the form that `SpeechExamples` takes."""

    sample_rate, hop_ms = SAMPLE_RATE, 20

    def __init__(self, config: GraniteConfig) -> None:
        self._features, self._step = Features(config, torch.device("cpu")), config.frame_samples
        self.size = 4 * config.num_mel_bins
        self.cache_key = f"granite-mel-1-{self.size}-{self._step}"

    def __call__(self, samples: Tensor) -> Tensor:
        return self.exact(samples).half()

    def exact(self, samples: Tensor) -> Tensor:
        spare = -len(samples) % self._step if len(samples) else self._step
        whole = nn.functional.pad(samples, (0, spare))
        return self._features([whole / whole.abs().max().clamp(min=1)])[0][0]  # as the engine does


class SpectrogramAugmenter(Augmenter):
    def mask(self, features: Tensor, hop_ms: int) -> Tensor:
        """A masked band has the clip's mean level, and does not change over time."""
        levels, changes = features.reshape(2 * len(features), -1).chunk(2, 1)
        kept = super().mask(torch.ones_like(levels), hop_ms // 2).bool()
        masked = levels.where(kept, levels.mean()), changes * kept
        return torch.cat(masked, 1).view_as(features)


class BlockOutputs:
    """Side by side, the input of block `first` and the stock model's last vector.

    Both come from one pass, in the precision that transcribing uses.
    """

    sample_rate = SAMPLE_RATE

    def __init__(self, folder: Path, first: int, device: torch.device) -> None:
        config, precision = GraniteConfig.read(folder), choose_precision("auto", device)
        self.size, self.hop_ms = 2 * config.hidden_size, 1000 * config.frame_samples // SAMPLE_RATE
        self.cache_key = f"granite-blocks-1-{hub.fingerprint(folder)}-{first}-{precision}"
        self._spectrograms = spectrograms = Spectrograms(config)
        self._network = Network(
            lambda: load_granite(folder), hub.cache_entry(folder), device, precision
        )

        def outputs(model: Granite, features: Tensor) -> list[Tensor]:
            below = model.encode(features, None, stop=first)
            return [below, model.encode(below, None, first)]

        self._outputs = self._network.wrap(
            f"blocks-{first}",
            outputs,
            lambda n: [torch.zeros(1, config.example_frames(n), spectrograms.size)],
            scale_rows=False,
        )

    def __call__(self, samples: Tensor) -> Tensor:
        network = self._network
        with network.inference():
            features = self._spectrograms.exact(samples)[None].to(network.device, network.dtype)
            outputs = self._outputs(features)
        return torch.cat(outputs, 2)[0].half()
