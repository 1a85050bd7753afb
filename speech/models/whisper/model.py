"""A whole Whisper model, loaded and ready for inference."""

from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor, nn

from speech.errors import SpeechError
from speech.files import cache_dir
from speech.models.whisper import checkpoint
from speech.models.whisper.config import POSITION_SAMPLES
from speech.models.whisper.decoder import WhisperDecoder
from speech.models.whisper.encoder import Pooled, WhisperEncoder, log_mel, whisper_spectrogram
from speech.models.whisper.silence import Silence, reference_sound
from speech.nn.linear import quantize

# Zeros that are still computed after a clip, since the first silent positions do depend on it.
_MARGIN_POSITIONS = 25
# Lengths are rounded up to this, because the CPU kernels are compiled and kept for each shape.
_LENGTH_STEP = 16


class Whisper(nn.Module):
    def __init__(
        self, folder: Path, device: torch.device, dtype: torch.dtype = torch.float32
    ) -> None:
        super().__init__()
        self.config = checkpoint.read_config(folder)
        self.device = device
        self.dtype = torch.float32 if dtype == torch.int8 else dtype  # of the activations
        self.encoder = WhisperEncoder(self.config)
        self.decoder = WhisperDecoder(self.config)
        try:
            self.load_state_dict(checkpoint.read_weights(folder), assign=True)
        except RuntimeError as error:
            cause = str(error).splitlines()[1].strip()[:200]
            raise SpeechError(f"{folder}: the weights do not fit config.json: {cause}") from error
        self.requires_grad_(False).eval()
        if dtype == torch.int8:
            quantize(self, softmax_layer="decoder.output")
            # While one tensor still points into the mapped file, all of it counts as memory in use.
            for name, parameter in self.named_parameters():
                stored = torch.float16 if name == "decoder.embeddings" else self.dtype
                parameter.data = parameter.to(stored, copy=True)
        else:
            self.to(device, dtype)
        self.spectrogram = whisper_spectrogram(self.config).to(device)
        key = f"{checkpoint.fingerprint(folder)}-{str(dtype).removeprefix('torch.')}"
        self._silence_path = cache_dir() / f"silence-1-{key}.safetensors"

    @cached_property
    def silence(self) -> Silence:
        silence = Silence.load(self._silence_path, self.device)
        if silence is None:
            sound = reference_sound().to(self.device)
            features = log_mel(self.spectrogram, sound, self.config.max_source_positions)
            silence = Silence.compute(self.encoder, features)
            silence.save(self._silence_path)
        return silence

    def encode(self, samples: Tensor, *, skip_padding: bool) -> Pooled:
        """Encode one clip, (samples,), of at most a window. Its own positions come first."""
        window = self.config.max_source_positions
        positions = len(samples) // POSITION_SAMPLES + _MARGIN_POSITIONS
        positions += -positions % _LENGTH_STEP
        if not skip_padding or positions >= window:
            hidden = self.encoder(log_mel(self.spectrogram, samples, window))[0]
            return Pooled(hidden, torch.ones(window, device=self.device))
        *inner, last = self.silence.after(positions, self.dtype)
        hidden = self.encoder(log_mel(self.spectrogram, samples, positions), inner)[0]
        return Pooled(torch.cat([hidden, last.vectors]), last.counts_after(positions))
