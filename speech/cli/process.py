"""Settings for the whole process, which a program may choose and a library must not."""

import ctypes
import gc
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h


def start_torch(threads: int, *, training: bool = False) -> None:
    """Import torch, with memory set up for large tensors that come and go.

    Zero `threads` leave the choice to torch. More than there are processors would only swamp them.
    """
    if platform.system() == "Linux":
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
        libc = ctypes.CDLL(None)
        if hasattr(libc, "gnu_get_libc_version"):
            # By default every large tensor is mapped afresh, and pays a fault for each page.
            # Training needs the same large buffers at every step, so it keeps more of them.
            libc.mallopt(_M_MMAP_THRESHOLD, (1024 if training else 16) << 20)
            libc.mallopt(_M_TRIM_THRESHOLD, (1024 if training else 64) << 20)
            libc.mallopt(_M_ARENA_MAX, 1)
    if not training:
        # oneDNN and torch each keep the kernels of 1024 shapes, which fill slowly, and pin the
        # freed memory between them.
        for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
            os.environ.setdefault(name, "32")
    # The import makes hundreds of thousands of lasting objects, which the collector would scan
    # again and again.
    gc.disable()
    import torch

    gc.freeze()
    gc.enable()
    if training:  # vanishing gradients are otherwise many times slower to compute with
        torch.set_flush_denormal(True)
    if threads:
        torch.set_num_threads(min(threads, _processors()))


def _processors() -> int:
    import loky

    return loky.cpu_count()  # heeds the affinity mask and a container's quota
