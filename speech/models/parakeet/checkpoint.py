"""Loading Parakeet from a folder in Hugging Face's format."""

import re
from pathlib import Path

import torch

from speech.models import hub
from speech.models.checkpoint import load_weights
from speech.models.conformer_weights import BLOCK_RENAMES, fold_batch_norm
from speech.models.parakeet.config import ParakeetConfig
from speech.models.parakeet.model import Parakeet
from speech.settings import validated

REPOSITORIES = {"parakeet": "nvidia/parakeet-tdt-0.6b-v3"}
_POINTWISE = re.compile(r"convolution\.(expand|output)\.weight")  # linear layers here

# Applied in order to the checkpoint's names.
_RENAMES = {
    # The checkpoint numbers its convolutions and their activations in one list.
    **{rf"subsampling\.layers\.{n}\b": f"subsampling.strided.{(n + 1) // 3}" for n in (0, 2, 5, 8)},
    **{rf"subsampling\.layers\.{n}\b": f"subsampling.pointwise.{n // 3}" for n in (3, 6, 9)},
    r"subsampling\.linear": "subsampling.output",
    **BLOCK_RENAMES,
    r"relative_k_proj": "distances.projection",
    r"bias_u": "content_bias",
    r"bias_v": "distance_bias",
    r"^encoder_projector": "encoder.output",
    r"^decoder\.embedding\.weight": "predictor.embeddings",
    r"^decoder\.lstm\.(weight|bias)_ih_l(\d+)": r"predictor.inputs.\2.\1",
    r"^decoder\.lstm\.(weight|bias)_hh_l(\d+)": r"predictor.recurrents.\2.\1",
    r"^decoder\.decoder_projector": "predictor.output",
    r"^joint\.head": "joint.output",
}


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
        fold_batch_norm(weights, f"encoder.blocks.{index}.convolution")
    load_weights(model, weights, folder, assign=True)
    return model.requires_grad_(False).eval()
