"""Choosing where a model runs, and in what precision."""

import logging
import re

import torch

from speech import ranks
from speech.errors import SpeechError
from speech.runtime.sessions import import_onnxruntime

_log = logging.getLogger(__name__)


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
    fastest = "float16" if device.type == "cuda" else "int8"
    if name not in ("auto", fastest, "float32"):
        raise SpeechError(
            f"on this {device.type} the precision must be auto or {fastest} or float32, "
            f"not {name!r}"
        )
    dtype: torch.dtype = getattr(torch, fastest if name == "auto" else name)
    if dtype == torch.int8:
        try:
            import_onnxruntime()
        except ImportError as error:
            cause = f"int8 needs ONNX Runtime, which does not load ({error})"
            if name != "auto":
                raise SpeechError(cause) from error
            _log.warning("%s; using float32, which is slower", cause)
            return torch.float32
    return dtype


def cpu_has_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 itself. Emulating it is slower than float32."""
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
