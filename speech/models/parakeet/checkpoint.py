"""Loading Parakeet from a folder in Hugging Face's format."""

import re
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from speech.models.checkpoint import load_weights
from speech.models.parakeet.config import ParakeetConfig
from speech.models.parakeet.model import Parakeet
from speech.models.whisper.checkpoint import read_json
from speech.settings import validated

_BATCH_NORM_EPSILON = 1e-5

# Applied in order to the checkpoint's names.
_RENAMES = {
    r"subsampling\.layers\.(\d+)": lambda match: _subsampling_layer(int(match[1])),
    r"subsampling\.linear": "subsampling.output",
    r"^encoder\.layers": "encoder.blocks",
    r"norm_(feed_forward\d)": r"\1.norm",
    r"linear1": "expand",
    r"linear2": "contract",
    r"norm_self_att": "attention_norm",
    r"self_attn": "attention",
    r"relative_k_proj": "distances.projection",
    r"q_proj": "query",
    r"k_proj": "key",
    r"v_proj": "value",
    r"\.o_proj": ".output",
    r"bias_u": "content_bias",
    r"bias_v": "distance_bias",
    r"\.conv\.norm": ".convolution.batch_norm",
    r"norm_conv": "convolution.norm",
    r"conv\.pointwise_conv1": "convolution.expand",
    r"conv\.depthwise_conv": "convolution.depthwise",
    r"conv\.pointwise_conv2": "convolution.output",
    r"norm_out": "norm",
    r"^encoder_projector": "encoder.output",
    r"^decoder\.embedding\.weight": "predictor.embeddings",
    r"^decoder\.lstm\.(weight|bias)_ih_l(\d+)": r"predictor.inputs.\2.\1",
    r"^decoder\.lstm\.(weight|bias)_hh_l(\d+)": r"predictor.recurrents.\2.\1",
    r"^decoder\.decoder_projector": "predictor.output",
    r"^joint\.head": "joint.output",
}


def _subsampling_layer(index: int) -> str:
    """The checkpoint numbers its convolutions and their activations in one list."""
    kind = "pointwise" if index and index % 3 == 0 else "strided"
    return f"subsampling.{kind}.{(index + 1) // 3}"


def read_config(folder: Path) -> ParakeetConfig:
    path = folder / "config.json"
    return validated(ParakeetConfig, read_json(path), path)


def load_parakeet(folder: Path) -> Parakeet:
    """The model, on the CPU. Its large tensors are mapped from the file, and read when used."""
    with torch.device("meta"):
        model = Parakeet(read_config(folder))
    weights = {}
    for name, tensor in load_file(folder / "model.safetensors").items():
        for pattern, replacement in _RENAMES.items():
            name = re.sub(pattern, replacement, name)
        pointwise = re.search(r"convolution\.(expand|output)\.weight", name)
        weights[name] = tensor.squeeze(-1) if pointwise else tensor
    for index in range(len(model.encoder.blocks)):
        _fold_batch_norm(weights, f"encoder.blocks.{index}.convolution")
    load_weights(model, weights, folder, assign=True)
    return model.requires_grad_(False).eval()


def _fold_batch_norm(weights: dict[str, Tensor], module: str) -> None:
    """Move it into the depthwise layer. If parts are missing, loading will name the fault."""
    names = [f"batch_norm.{part}" for part in ("weight", "bias", "running_mean", "running_var")]
    names = [f"{module}.{name}" for name in (*names, "depthwise.weight")]
    if not all(name in weights for name in names):
        return
    gain, shift, mean, variance, kernel = (weights.pop(name).float() for name in names)
    weights.pop(f"{module}.batch_norm.num_batches_tracked", None)
    bias = weights.get(f"{module}.depthwise.bias", 0)
    gain = gain * (variance + _BATCH_NORM_EPSILON).rsqrt()
    weights[f"{module}.depthwise.weight"] = kernel * gain[:, None, None]
    weights[f"{module}.depthwise.bias"] = (bias - mean) * gain + shift
