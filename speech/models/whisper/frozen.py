"""A Whisper checkpoint made ready for inference, once for the whole process."""

import copy
import math
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from speech.models import hub
from speech.models.adapters import Adaptation
from speech.models.whisper.checkpoint import alignment_heads, digest, load_whisper
from speech.models.whisper.config import POSITION_SAMPLES
from speech.models.whisper.decoder import WhisperDecoder
from speech.models.whisper.encoder import Pooled, WhisperEncoder, log_mel, whisper_spectrogram
from speech.models.whisper.frozen_decoder import FrozenDecoder, for_int8
from speech.models.whisper.silence import Silence, reference_sound
from speech.nn.recurrent import length_mask
from speech.runtime.network import Network
from speech.tensors import upload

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


class Encoding(NamedTuple):
    audio: Pooled  # what the decoder reads, with the clip's own positions first
    layers: list[Tensor]  # the first block's input, then each block's output, (T, D), unpadded


class FrozenWhisper:
    """Get one from `frozen_whisper`. Threads may share it."""

    def __init__(self, folder: Path, device: torch.device, precision: torch.dtype) -> None:
        model = load_whisper(folder)
        self.config, self.folder, self.device = model.config, folder, device
        self.precision, self._kind = precision, str(precision).removeprefix("torch.")
        entry = hub.cache_entry(folder, "encoder")
        self.network = Network(lambda: load_whisper(folder).encoder, entry, device, precision)
        self.encoder_digest = digest(model.encoder)
        self.trusted_unpadded = _TRUSTED_UNPADDED.get(digest(model), math.inf)
        self.spectrogram = whisper_spectrogram(self.config).to(device)
        self.cache_key = f"{hub.fingerprint(folder)}-{self._kind}"
        # Copies, since all of a mapped file that was read counts as memory while a tensor is held.
        norms = [part.get_submodule("norm") for part in (*model.encoder.blocks, model.encoder)]
        self._norms = [
            copy.deepcopy(norm).requires_grad_(False).to(device, self.network.dtype)
            for norm in norms
        ]
        self._encoders: dict[int, Callable[..., Any]] = {}  # by depth

    @cached_property
    def decoder(self) -> FrozenDecoder:
        """Made when first needed, since a front end has no use for it."""
        return self.new_decoder(None)

    def new_decoder(self, adaptation: Adaptation | None) -> FrozenDecoder:
        """Adapted models share the encoder with the stock one, and each has its own decoder."""
        folder, watched = self.folder, alignment_heads(self.folder)

        def load() -> WhisperDecoder:
            decoder = load_whisper(folder).decoder.requires_grad_(False)
            if adaptation:
                adaptation.merge_into(decoder)
            decoder.watched = watched
            return decoder

        entry = adaptation.cache_entry() if adaptation else hub.cache_entry(folder, "decoder")
        entry = entry._replace(version=f"{entry.version}{watched}")
        return FrozenDecoder(
            self.config, Network(load, entry, self.device, self.precision, for_int8)
        )

    @cached_property
    def silence(self) -> Silence:
        def compute() -> Tensor:
            config, sound = self.config, [reference_sound()]
            layers = self._run(sound, [config.max_source_positions], config.encoder_layers)[0]
            return torch.cat([norm(it) for norm, it in zip(self._norms, layers, strict=True)])

        entry = hub.cache_entry(self.folder, f"silence-{self._kind}")
        return Silence(entry, compute, self.config.d_model, self.device, self.network.dtype)

    def encode(
        self, clips: Sequence[Tensor], *, skip_padding: bool, depth: int | None = None
    ) -> Iterator[Encoding]:
        """Clips of at most a window. With a `depth`, only that many blocks and `layers` count."""
        window = self.config.max_source_positions
        for batch in self.network.batches(len(clips)):
            sizes = [len(clip) // POSITION_SAMPLES for clip in clips[batch]]
            lengths = [size + _MARGIN_POSITIONS if skip_padding else window for size in sizes]
            lengths = [min(window, length + -length % _LENGTH_STEP) for length in lengths]
            layers, rest = self._run(
                clips[batch], lengths, len(self._norms) - 1 if depth is None else depth
            )
            hidden = self._norms[-1](layers[-1])
            for index, (size, length) in enumerate(zip(sizes, lengths, strict=True)):
                vectors = torch.cat([hidden[index, :length], rest.vectors[index]])
                counts = nn.functional.pad(rest.counts[index], (length, 0), value=1)
                yield Encoding(
                    Pooled(vectors, counts), [it[index, : max(1, size)] for it in layers]
                )

    def _run(
        self, clips: Sequence[Tensor], lengths: list[int], depth: int
    ) -> tuple[list[Tensor], Pooled]:
        """The layers over each clip's length, and what stands in for the rest of its window."""
        config, width = self.config, max(lengths)
        if min(lengths) < config.max_source_positions:
            after = {length: self.silence.after(length) for length in set(lengths)}
            vectors = torch.stack([after[length].vectors for length in lengths], 1)
            counts = torch.stack([after[length].counts for length in lengths], 1)
        else:
            counts = torch.zeros(len(self._norms), len(clips), 0, device=self.device)
            vectors = counts.new_zeros(*counts.shape, config.d_model, dtype=self.network.dtype)
        valid = length_mask(upload(lengths, self.device), width)
        features = (
            log_mel(self.spectrogram, clips, width) * valid.repeat_interleave(2, 1)[..., None]
        )
        every = torch.cat([valid.expand(len(counts), -1, -1), counts], 2)
        if depth not in self._encoders:
            self._encoders.setdefault(depth, self._wrapped(depth))
        layers = self._encoders[depth](features, Pooled(vectors, every))
        layers = [layers] if isinstance(layers, Tensor) else layers
        return layers, Pooled(vectors[-1], counts[-1])

    def _wrapped(self, depth: int) -> Callable[..., Any]:
        def layers(encoder: WhisperEncoder, features: Tensor, silence: Pooled) -> list[Tensor]:
            each = [Pooled(silence.vectors[at], silence.counts[at]) for at in range(depth)]
            return list(islice(encoder.layers(features, each), depth + 1))

        def example(size: int) -> list[Any]:
            config, rows = self.config, (len(self._norms), 1)
            silence = Pooled(torch.zeros(*rows, size, config.d_model), torch.ones(*rows, 2 * size))
            return [torch.zeros(1, 2 * size, config.num_mel_bins), silence]

        return self.network.wrap(str(depth), layers, example)


_in_use: weakref.WeakValueDictionary[object, FrozenWhisper] = weakref.WeakValueDictionary()
_loading = threading.Lock()


def frozen_whisper(
    folder: Path, device: torch.device, dtype: torch.dtype = torch.float32
) -> FrozenWhisper:
    """The checkpoint in `folder`. One that is still in use is not loaded again."""
    key = folder.resolve(), hub.fingerprint(folder), device, dtype
    with _loading:
        return _in_use.get(key) or _in_use.setdefault(key, FrozenWhisper(folder, device, dtype))
