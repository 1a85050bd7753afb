"""A whole Whisper model, loaded and ready for inference."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor, nn

from speech.files import cache_dir
from speech.models import hub
from speech.models.checkpoint import load_weights
from speech.models.whisper import checkpoint
from speech.models.whisper.config import POSITION_SAMPLES
from speech.models.whisper.decoder import WhisperDecoder
from speech.models.whisper.encoder import Pooled, WhisperEncoder, log_mel, whisper_spectrogram
from speech.models.whisper.silence import Silence, reference_sound
from speech.nn.transformer import DecoderBlock, EncoderBlock
from speech.runtime.cpu_attention import FoldedAttention, UnfusedAttention
from speech.runtime.device import cpu_attention_dtype
from speech.runtime.int8 import quantize

# Zeros that are still computed after a clip, since the first silent positions do depend on it.
_MARGIN_POSITIONS = 25
# Lengths are rounded up to this, because the CPU kernels are compiled and kept for each shape.
_LENGTH_STEP = 16


class Whisper(nn.Module):
    def __init__(
        self,
        folder: Path,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
        *,
        decoder: bool = True,
    ) -> None:
        super().__init__()
        self.config = checkpoint.read_config(folder)
        self.folder, self.device = folder, device
        self.dtype = torch.float32 if dtype == torch.int8 else dtype  # of the activations
        self.encoder = WhisperEncoder(self.config)
        self.decoder = WhisperDecoder(self.config)
        load_weights(self, checkpoint.read_weights(folder), folder, assign=True)
        self.requires_grad_(False).eval()
        if not decoder:
            del self.decoder
        if dtype == torch.int8:
            if attention_dtype := cpu_attention_dtype():
                self._rearrange_attention(attention_dtype)
            quantize(self, softmax_layer="decoder.output")
            # While one tensor still points into the mapped file, all of it counts as memory in use.
            for name, parameter in self.named_parameters():
                stored = torch.float16 if name == "decoder.embeddings" else self.dtype
                parameter.data = parameter.to(stored, copy=True)
        else:
            self.to(device, dtype)
        self.spectrogram = whisper_spectrogram(self.config).to(device)
        self.cache_key = f"{hub.fingerprint(folder)}-{str(dtype).removeprefix('torch.')}"
        self._silence_path = cache_dir() / f"silence-1-{self.cache_key}.safetensors"

    def _rearrange_attention(self, dtype: torch.dtype) -> None:
        for block in list(self.modules()):
            if isinstance(block, EncoderBlock) and dtype == torch.bfloat16:
                block.attention = UnfusedAttention(block.attention)
            elif isinstance(block, DecoderBlock):
                folded = FoldedAttention(block.cross_attention, dtype)
                block.set_submodule("cross_attention", folded)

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

    def layers(self, samples: Tensor, *, skip_padding: bool) -> Iterator[Tensor]:
        """The first block's input, then each block's output, (T, D), without the padding."""
        for hidden in self.encoder.layers(*self._window(samples, skip_padding)):
            yield hidden[0, : len(samples) // POSITION_SAMPLES]

    def _window(self, samples: Tensor, skip_padding: bool) -> tuple[Tensor, list[Pooled] | None]:
        """The features to compute on, and what stands in for the rest of the window."""
        window = self.config.max_source_positions
        positions = len(samples) // POSITION_SAMPLES + _MARGIN_POSITIONS
        positions += -positions % _LENGTH_STEP
        if not skip_padding or positions >= window:
            return log_mel(self.spectrogram, samples, window), None
        silence = self.silence.after(positions, self.dtype)
        return log_mel(self.spectrogram, samples, positions), silence
