"""Choosing where a model runs, and in what precision."""

import contextlib
import functools
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import torch

from speech import ranks
from speech.errors import SpeechError
from speech.notices import Notice
from speech.runtime.sessions import import_onnxruntime

Item = TypeVar("Item")
Result = TypeVar("Result")


def choose_device(name: str) -> torch.device:
    """The device called `name`; for "auto", CUDA when there is a card that this torch can use.

    Under `torchrun`, "cuda" is the GPU of this process's rank.
    """
    if name == "auto":
        return _best_device()
    if name == "cuda" and ranks.count() > 1:
        name = f"cuda:{ranks.local_rank()}"
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name):
        raise SpeechError(f"the device must be auto, cpu, cuda or cuda:N, not {name!r}")
    device = torch.device(name)
    if device.type == "cuda" and (cause := _fault(device)):
        raise SpeechError(f"the CUDA device {name!r} is not available: {cause}")
    # Each thread has its own current card, so the scheduler's must be told the number.
    return torch.device("cuda", torch.cuda.current_device()) if name == "cuda" else device


@functools.cache  # so that a process that loads several models says it once
def _best_device() -> torch.device:
    # This asks the driver, and so counts a card that `is_available` would pass over in silence.
    if torch.cuda.device_count():
        try:
            return choose_device("cuda")
        except SpeechError as error:
            if ranks.count() > 1:  # the other ranks would wait for this one on their GPUs
                raise
            Notice("no_gpu", f"{error}; using the CPU").log()
    return torch.device("cpu")


def _fault(device: torch.device) -> str:
    """Why the card cannot be used, or nothing."""
    if (device.index or 0) >= (count := torch.cuda.device_count()):
        return f"{count} GPUs are visible" if torch.version.cuda else "torch was built without it"
    try:
        with warnings.catch_warnings(action="ignore"):  # torch's run to many lines
            _try_kernels(device)
    except RuntimeError as error:
        cause = re.split(r"\n|\. ", str(error).strip())[0]
        return f"torch {torch.__version__} cannot use it ({cause})"
    return ""


def _try_kernels(device: torch.device) -> None:
    """torch only warns of a card that it has no code for, and fails at the first kernel."""
    ones = torch.ones(1, 2, 2, device=device)
    torch.conv1d(ones @ ones, ones).sum().item()


def free_bytes(device: torch.device) -> int | None:
    """Of a GPU's memory, with what torch holds and is not using. A CPU has None."""
    if device.type == "cpu":
        return None
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + unused


@contextlib.contextmanager
def explaining_gpu_memory(need: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise SpeechError(
            f"the GPU has too little free memory for {need}; use a smaller model, or the CPU"
        ) from error


def in_halves(
    work: Callable[[Sequence[Item]], list[Result]], clips: Sequence[Item]
) -> list[Result]:
    """`work` on all the clips, or on each half of them if the GPU's memory does not hold that."""
    if len(clips) < 2:
        with explaining_gpu_memory("even one clip"):
            return work(clips)
    # The halves are tried only once the error is gone, since its traceback holds the memory.
    with contextlib.suppress(torch.OutOfMemoryError):
        return work(clips)
    half = len(clips) // 2
    return in_halves(work, clips[:half]) + in_halves(work, clips[half:])


def choose_precision(name: str, device: torch.device) -> torch.dtype:
    """The type called `name`; for "auto", the fastest that the device has."""
    fastest = "int8" if device.type == "cpu" else "float16"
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
            Notice("no_int8", f"{cause}; using float32, which is slower").log()
            return torch.float32
    return dtype


def cpu_has_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 itself. Emulating it is slower than float32."""
    if not hasattr(torch.cpu, "get_capabilities"):  # older versions cannot say
        return False
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
