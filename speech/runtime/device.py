"""Choosing where a model runs, and in what precision."""

import re

import torch

from speech import ranks
from speech.errors import SpeechError
from speech.runtime.int8 import int8_works


def choose_device(name: str) -> torch.device:
    """The device called `name`; for "auto", CUDA when there is one.

    Under `torchrun`, "cuda" is the GPU of this process's rank.
    """
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and ranks.count() > 1:
        name = f"cuda:{ranks.local_rank()}"
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name):
        raise SpeechError(f"the device must be auto, cpu, cuda or cuda:N, not {name!r}")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        cause = f"{count} GPUs are visible" if torch.version.cuda else "torch was built without it"
        raise SpeechError(f"the CUDA device {name!r} is not available: {cause}")
    return device


def choose_precision(name: str, device: torch.device) -> torch.dtype:
    """The type called `name`; for "auto", the fastest that the device has."""
    if device.type == "cuda":
        usable = {"float16": torch.float16, "float32": torch.float32}
    else:
        usable = {"int8": torch.int8} if int8_works() else {}
        usable["float32"] = torch.float32
    if name == "auto":
        return next(iter(usable.values()))
    if name not in usable:
        raise SpeechError(
            f"on this {device.type} the precision must be auto or {' or '.join(usable)}, "
            f"not {name!r}"
        )
    return usable[name]


def cpu_has_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 itself. Emulating it is slower than float32."""
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def cpu_attention_dtype() -> torch.dtype | None:
    """The type for `cpu_attention`'s layers, or None where they are not known to pay."""
    capabilities = torch.cpu.get_capabilities()
    # Only AMD has SSE4a. A Xeon's vector units multiply bfloat16 at half the speed of float32.
    if capabilities.get("avx512_bf16") and capabilities.get("sse4a"):
        return torch.bfloat16
    return torch.float32 if capabilities.get("avx512_f") else None
