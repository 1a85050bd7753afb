"""Turning a loaded module into the fastest form of it for a device."""

from typing import TypeVar

import torch
from torch import nn

from speech.nn.transformer import DecoderBlock, EncoderBlock
from speech.runtime.cpu_attention import FoldedAttention, UnfusedAttention
from speech.runtime.device import cpu_attention_dtype
from speech.runtime.int8 import quantize

Module = TypeVar("Module", bound=nn.Module)


def optimised(
    model: Module, device: torch.device, dtype: torch.dtype, softmax_layer: str = ""
) -> Module:
    """`model`, changed in place, for inference only."""
    model.requires_grad_(False).eval()
    if dtype != torch.int8:
        return model.to(device, dtype)
    attention_dtype = cpu_attention_dtype()
    for block in list(model.modules()):
        if isinstance(block, EncoderBlock) and attention_dtype == torch.bfloat16:
            block.attention = UnfusedAttention(block.attention)
        elif isinstance(block, DecoderBlock) and attention_dtype:
            folded = FoldedAttention(block.cross_attention, attention_dtype)
            block.set_submodule("cross_attention", folded)
    quantize(model, softmax_layer)
    # While one tensor still points into the mapped file, all of it counts as memory in use.
    for name, parameter in model.named_parameters():
        stored = torch.float16 if name == "embeddings" else torch.float32
        parameter.data = parameter.to(stored, copy=True)
    return model
