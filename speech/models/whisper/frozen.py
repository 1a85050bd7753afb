"""A Whisper checkpoint made ready for inference, once for the whole process."""

import copy
import math
import threading
import weakref
from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor

from speech.models import hub
from speech.models.whisper.adapters import Adaptation
from speech.models.whisper.checkpoint import alignment_heads, digest, load_whisper
from speech.models.whisper.config import POSITION_SAMPLES
from speech.models.whisper.decoder import Decoder, WhisperDecoder
from speech.models.whisper.encoder import Pooled, WhisperEncoder, log_mel, whisper_spectrogram
from speech.models.whisper.graphs import GraphDecoder, GraphEncoder
from speech.models.whisper.silence import Silence, reference_sound

# Zeros that are still computed after a clip, since the first silent positions do depend on it.
_MARGIN_POSITIONS = 25
# Lengths are rounded up to this, which suits the kernels, and bounds the shapes that they keep.
_LENGTH_STEP = 16
# By digest, the probability from which a language found without the padding is shown to be right.
_TRUSTED_UNPADDED = {
    "9347a9336497a147": 0,  # tiny
    "0870eb24fb785c55": 0,  # base
    "e93f7b3e2fbd76ca": 0,  # small
    "a9a4d988a8bf76d9": 0,  # medium
    "05c398c2dec33e16": 0.98,  # large-v3-turbo
}


class FrozenWhisper:
    """Get one from `frozen_whisper`. Threads may share it."""

    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        model = load_whisper(folder)
        self.config, self.folder, self.device = model.config, folder, device
        self.precision = dtype
        self.dtype = torch.float32 if dtype == torch.int8 else dtype  # of the activations
        self.encoder_digest = digest(model.encoder)
        self.trusted_unpadded = _TRUSTED_UNPADDED.get(digest(model), math.inf)
        self.spectrogram = whisper_spectrogram(self.config).to(device)
        self._kind = str(dtype).removeprefix("torch.")
        self.cache_key = f"{hub.fingerprint(folder)}-{self._kind}"
        # Copies, since all of a mapped file that was read counts as memory while a tensor is held.
        norms = [part.get_submodule("norm") for part in (*model.encoder.blocks, model.encoder)]
        self._norms = [
            copy.deepcopy(norm).requires_grad_(False).to(device, self.dtype) for norm in norms
        ]
        self._encoders: dict[int, GraphEncoder] = {}

    @cached_property
    def encoder(self) -> WhisperEncoder:
        """In floats. Graphs are used instead for int8."""
        return load_whisper(self.folder).encoder.requires_grad_(False).to(self.device, self.dtype)

    @cached_property
    def decoder(self) -> Decoder:
        """Made when first needed, since a front end has no use for it."""
        return self.new_decoder(None)

    def new_decoder(self, adaptation: Adaptation | None) -> Decoder:
        """Adapted models share the encoder with the stock one, and each has its own decoder."""
        folder, watched = self.folder, alignment_heads(self.folder)

        def load() -> WhisperDecoder:
            decoder = load_whisper(folder).decoder.requires_grad_(False)
            if adaptation:
                adaptation.merge_into(decoder)
            decoder.watched = watched
            return decoder

        if self.precision != torch.int8:
            return load().to(self.device, self.dtype)
        entry = adaptation.cache_entry() if adaptation else hub.cache_entry(folder, "decoder")
        return GraphDecoder(self.config, load, entry._replace(version=f"{entry.version}{watched}"))

    @cached_property
    def silence(self) -> Silence:
        def compute() -> Tensor:
            sound, config = reference_sound().to(self.device), self.config
            features = log_mel(self.spectrogram, sound, config.max_source_positions)
            layers = zip(self._norms, self._run(features, None, config.encoder_layers), strict=True)
            return torch.cat([norm(hidden) for norm, hidden in layers])

        entry = hub.cache_entry(self.folder, f"silence-{self._kind}")
        return Silence(entry, compute, self.config.d_model, self.device)

    def encode(self, samples: Tensor, *, skip_padding: bool) -> tuple[Pooled, list[Tensor]]:
        """One clip, (samples,), of at most a window: what the decoder reads, and its `layers`.

        The clip's own positions come first.
        """
        features, silence = self._window(samples, skip_padding)
        layers = [hidden[0] for hidden in self._run(features, silence, self.config.encoder_layers)]
        hidden, own = self._norms[-1](layers[-1]), max(1, len(samples) // POSITION_SAMPLES)
        audio = Pooled(hidden, torch.ones(len(hidden), device=self.device))
        if silence is not None:
            last = silence[-1]
            audio = Pooled(torch.cat([hidden, last.vectors]), last.counts_after(len(hidden)))
        return audio, [layer[:own] for layer in layers]

    def layers(self, samples: Tensor, *, skip_padding: bool, depth: int) -> list[Tensor]:
        """The first block's input, then the outputs of `depth` blocks, (T, D), without padding."""
        layers = self._run(*self._window(samples, skip_padding), depth)
        return [hidden[0, : len(samples) // POSITION_SAMPLES] for hidden in layers]

    def _run(self, features: Tensor, silence: list[Pooled] | None, depth: int) -> Iterable[Tensor]:
        if self.precision != torch.int8:
            return islice(self.encoder.layers(features, silence), depth + 1)
        if depth not in self._encoders:
            folder = self.folder
            entry = hub.cache_entry(folder, f"encoder-{depth}")
            graph = GraphEncoder(self.config, lambda: load_whisper(folder).encoder, depth, entry)
            self._encoders.setdefault(depth, graph)
        return self._encoders[depth](features, silence)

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
