"""Loading Parakeet from a folder in Hugging Face's format."""

import re
from pathlib import Path

import torch
from torch import Tensor

from speech.models import hub
from speech.models.checkpoint import load_weights
from speech.models.parakeet.config import ParakeetConfig
from speech.models.parakeet.model import Parakeet
from speech.settings import validated

REPOSITORIES = {"parakeet": "nvidia/parakeet-tdt-0.6b-v3"}
_BATCH_NORM_EPSILON = 1e-5
_POINTWISE = re.compile(r"convolution\.(expand|output)\.weight")  # linear layers here

# Applied in order to the checkpoint's names.
_RENAMES = {
    # The checkpoint numbers its convolutions and their activations in one list.
    **{rf"subsampling\.layers\.{n}\b": f"subsampling.strided.{(n + 1) // 3}" for n in (0, 2, 5, 8)},
    **{rf"subsampling\.layers\.{n}\b": f"subsampling.pointwise.{n // 3}" for n in (3, 6, 9)},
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


def is_parakeet(folder: Path) -> bool:
    return str(hub.read_json(folder / "config.json").get("model_type")).startswith("parakeet")


def read_config(folder: Path) -> ParakeetConfig:
    path = folder / "config.json"
    return validated(ParakeetConfig, hub.read_json(path), path)


def load_parakeet(folder: Path) -> Parakeet:
    """The model, on the CPU. Its large tensors are mapped from the file, and read when used."""
    with torch.device("meta"):
        model = Parakeet(read_config(folder))
    weights = hub.read_weights(folder, _RENAMES)
    for name in filter(_POINTWISE.search, weights):
        weights[name] = weights[name].squeeze(-1)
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
