"""Granite's dimensions, features and network, and the loading of its weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

import torch
from pydantic import ConfigDict, model_validator
from torch import Tensor, nn

from speech.audio.spectrogram import htk_mel_filters
from speech.models import hub
from speech.models.checkpoint import load_weights
from speech.models.conformer_weights import BLOCK_RENAMES, fold_batch_norm
from speech.nn.batches import stacked
from speech.nn.conformer import BlockAttention, ConformerBlock, Convolution
from speech.nn.linear import PretrainedLinear
from speech.nn.recurrent import length_mask
from speech.settings import Count, Natural, Settings, validated
from speech.tensors import upload

REPOSITORIES = {"granite": "ibm-granite/granite-speech-5.0-470m-turboctc"}
LANGUAGES = ("de", "en", "es", "fr", "it", "ja", "pt")
SAMPLE_RATE = 16_000
_HOP_SAMPLES, _WINDOW_SAMPLES, _FFT_SIZE = 160, 400, 512
_DECADES = 8  # of power below a clip's peak, where its features are floored

RENAMES = {
    **BLOCK_RENAMES,
    r"rel_pos_emb\.weight": "distances",
    r"^encoder\.input_linear": "input",
    r"^encoder\.out_mid": "feedback",
    r"^(encoder\.out|ctc_head)": "head",
    r"^encoder\.": "",
}


class GraniteConfig(Settings):
    """The `encoder_config` of its `config.json`."""

    model_config = ConfigDict(extra="ignore")

    num_mel_bins: Count
    hidden_size: Count
    intermediate_size: Count
    num_hidden_layers: Count
    num_attention_heads: Count
    context_size: Count
    max_position_embeddings: Count
    conv_kernel_size: Count
    conv_expansion_factor: Count
    subsample_layers: frozenset[Natural]
    vocab_size: Count
    attention_bias: bool = True
    hidden_act: Literal["silu"] = "silu"

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.hidden_size % self.num_attention_heads:
            raise ValueError("hidden_size must be a multiple of num_attention_heads")
        if self.context_size > self.max_position_embeddings:
            raise ValueError("context_size must be at most max_position_embeddings")
        return self

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / "config.json"
        return validated(cls, hub.read_json(path).get("encoder_config", {}), path)

    @property
    def frame_samples(self) -> int:
        """From one of the head's outputs to the next."""
        return 2 * _HOP_SAMPLES << len(self.subsample_layers)

    def example_frames(self, size: int) -> int:
        """Input lengths to trace with, for sizes 2 and 3. No layer has as many blocks at both."""
        return int(2 * self.context_size ** (size - 2)) << len(self.subsample_layers)


class Features:
    """Log-mel power and its change over time, with each two frames side by side."""

    def __init__(self, config: GraniteConfig, device: torch.device) -> None:
        self._frame_samples = config.frame_samples
        self._window = torch.hann_window(_WINDOW_SAMPLES).to(device)
        self._filters = htk_mel_filters(SAMPLE_RATE, _FFT_SIZE, config.num_mel_bins).to(device)

    def __call__(self, clips: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Clips, each a whole number of the head's frames, to (B, T, 4 * bands) and lengths."""
        pad, edge = nn.functional.pad, _FFT_SIZE // 2
        longest = max(map(len, clips))
        # A batch is padded to one of few widths, since cuDNN and cuFFT plan each new shape.
        width = longest + (-longest % (16 * self._frame_samples) if clips[1:] else 0)
        mirrored = [pad(clip[None], (edge, edge), "reflect")[0] for clip in clips]
        samples = stacked(mirrored, width + 2 * edge, self._window.device)
        lengths = upload([len(clip) // _HOP_SAMPLES for clip in clips], samples.device)
        spectrum = torch.stft(
            samples,
            _FFT_SIZE,
            _HOP_SAMPLES,
            _WINDOW_SAMPLES,
            self._window,
            False,
            return_complex=True,
        ).mT[:, :-1]
        power = (spectrum.real.square() + spectrum.imag.square()) @ self._filters.T
        # Each clip's first and last frames are repeated outward, over any padding.
        steps = torch.arange(-1, power.shape[1] + 1, device=power.device).clamp(min=0)
        steps = steps.minimum(lengths[:, None] - 1)
        levels = power.take_along_dim(steps[..., None], 1).clamp(min=1e-10).log10()
        levels = levels.maximum(levels.amax((1, 2), keepdim=True) - _DECADES) / 4 + 1
        features = torch.cat([levels[:, 1:-1], (levels[:, 2:] - levels[:, :-2]) / 2], 2)
        return features.unflatten(1, (-1, 2)).flatten(2), lengths // 2


class Granite(nn.Module):
    """Half way up, the head's opinion is fed back in (Nozaki and Komatsu, 2021)."""

    def __init__(self, config: GraniteConfig) -> None:
        super().__init__()
        size, heads = config.hidden_size, config.num_attention_heads
        self.input = PretrainedLinear(4 * config.num_mel_bins, size)
        self.blocks = nn.ModuleList(
            ConformerBlock(
                size,
                config.intermediate_size,
                BlockAttention(size, heads, config.context_size, config.max_position_embeddings),
                Convolution(
                    size,
                    config.conv_kernel_size,
                    bias=True,
                    expansion=config.conv_expansion_factor,
                    stride=1 + (index in config.subsample_layers),
                ),
                bias=config.attention_bias,
            )
            for index in range(config.num_hidden_layers)
        )
        self.head = PretrainedLinear(size, config.vocab_size)
        self.feedback = PretrainedLinear(config.vocab_size, size)

    def forward(self, features: Tensor, lengths: Tensor | None = None) -> Tensor:
        """(B, frames, 4 * bands) to logits, (B, T, V). A padded batch needs its `lengths`, (B,)."""
        return self.head(self.encode(features, lengths))

    def encode(
        self, inputs: Tensor, lengths: Tensor | None, first: int = 0, stop: int | None = None
    ) -> Tensor:
        """Through `blocks[first:stop]`, from the features or from what the lower blocks gave."""
        hidden = inputs if first else self.input(inputs)
        mask = None if lengths is None else length_mask(lengths, hidden.shape[1])
        for number, block in enumerate(self.blocks[first:stop], first + 1):
            hidden = block(hidden, mask)
            mask = None if mask is None else mask[:, :: block.get_submodule("convolution").stride]
            if number == len(self.blocks) // 2:
                hidden = hidden + self.feedback(self.head(hidden).softmax(-1))
        return hidden


def load_granite(folder: Path) -> Granite:
    """On the CPU. Its large tensors are mapped from the file, and read when used."""
    with torch.device("meta"):
        model = Granite(GraniteConfig.read(folder))
    weights = hub.read_weights(folder, RENAMES)
    for index in range(len(model.blocks)):
        fold_batch_norm(weights, f"blocks.{index}.convolution")
    load_weights(model, weights, folder, assign=True)
    return model.requires_grad_(False).eval()
