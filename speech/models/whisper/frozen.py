"""A Whisper checkpoint made ready for inference, once for the whole process."""

import threading
import weakref
from functools import cached_property
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor

from speech.files import cache_dir
from speech.models import hub
from speech.models.whisper.checkpoint import digest, load_whisper
from speech.models.whisper.config import POSITION_SAMPLES
from speech.models.whisper.decoder import WhisperDecoder
from speech.models.whisper.encoder import Pooled, log_mel, whisper_spectrogram
from speech.models.whisper.silence import Silence, reference_sound
from speech.runtime.optimising import optimised

# Zeros that are still computed after a clip, since the first silent positions do depend on it.
_MARGIN_POSITIONS = 25
# Lengths are rounded up to this, because the CPU kernels are compiled and kept for each shape.
_LENGTH_STEP = 16


class FrozenWhisper:
    """Get one from `frozen_whisper`. Threads may share it."""

    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        model = load_whisper(folder)
        self.config, self.folder, self.device = model.config, folder, device
        self.precision = dtype
        self.dtype = torch.float32 if dtype == torch.int8 else dtype  # of the activations
        self.encoder_digest = digest(model.encoder)
        self.encoder = optimised(model.encoder, device, dtype)
        self.spectrogram = whisper_spectrogram(self.config).to(device)
        self.cache_key = f"{hub.fingerprint(folder)}-{str(dtype).removeprefix('torch.')}"
        self._silence_path = cache_dir() / f"silence-1-{self.cache_key}.safetensors"

    @cached_property
    def decoder(self) -> WhisperDecoder:
        """Made when first needed, since a front end has no use for it."""
        decoder = load_whisper(self.folder).decoder
        return optimised(decoder, self.device, self.precision, softmax_layer="output")

    @cached_property
    def silence(self) -> Silence:
        silence = Silence.load(self._silence_path, self.device)
        if silence is None:
            sound = reference_sound().to(self.device)
            features = log_mel(self.spectrogram, sound, self.config.max_source_positions)
            silence = Silence.compute(self.encoder, features)
            silence.save(self._silence_path)
        return silence

    def encode(self, samples: Tensor, *, skip_padding: bool) -> tuple[Pooled, list[Tensor]]:
        """One clip, (samples,), of at most a window: what the decoder reads, and its `layers`.

        The clip's own positions come first.
        """
        features, silence = self._window(samples, skip_padding)
        layers = [hidden[0] for hidden in self.encoder.layers(features, silence)]
        hidden, own = self.encoder.norm(layers[-1]), max(1, len(samples) // POSITION_SAMPLES)
        audio = Pooled(hidden, torch.ones(len(hidden), device=self.device))
        if silence is not None:
            last = silence[-1]
            audio = Pooled(torch.cat([hidden, last.vectors]), last.counts_after(len(hidden)))
        return audio, [layer[:own] for layer in layers]

    def layers(self, samples: Tensor, *, skip_padding: bool, depth: int) -> list[Tensor]:
        """The first block's input, then the outputs of `depth` blocks, (T, D), without padding."""
        layers = islice(self.encoder.layers(*self._window(samples, skip_padding)), depth + 1)
        return [hidden[0, : len(samples) // POSITION_SAMPLES] for hidden in layers]

    def _window(self, samples: Tensor, skip_padding: bool) -> tuple[Tensor, list[Pooled] | None]:
        """The features to compute on, and what stands in for the rest of the window."""
        window = self.config.max_source_positions
        positions = len(samples) // POSITION_SAMPLES + _MARGIN_POSITIONS
        positions += -positions % _LENGTH_STEP
        if not skip_padding or positions >= window:
            return log_mel(self.spectrogram, samples, window), None
        silence = self.silence.after(positions, self.dtype)
        return log_mel(self.spectrogram, samples, positions), silence


_in_use: weakref.WeakValueDictionary[object, FrozenWhisper] = weakref.WeakValueDictionary()
_loading = threading.Lock()


def frozen_whisper(
    folder: Path, device: torch.device, dtype: torch.dtype = torch.float32
) -> FrozenWhisper:
    """The checkpoint in `folder`. One that is still in use is not loaded again."""
    key = folder.resolve(), hub.fingerprint(folder), device, dtype
    with _loading:
        return _in_use.get(key) or _in_use.setdefault(key, FrozenWhisper(folder, device, dtype))
