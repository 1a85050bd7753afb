"""How many of the processor's threads the calling thread's work may use.

Threads that share one small operation spend much of their time waiting for each other, so separate
batches go to separate workers, each with a share of them.
"""

import contextlib
import ctypes
import functools
import sys
import threading
from collections.abc import Callable, Iterator

import torch

_own = threading.local()


def take_share(threads: int, workers: int) -> None:
    """From now on, the calling thread is one of `workers` that have `threads` between them."""
    _set_own_threads(max(1, threads // workers))
    # Workers share a graph's threads, and each of them also works on its own call.
    _own.graph_threads, _own.all_threads = max(1, threads - workers + 1), threads


def mark_urgent() -> None:
    """From now on, the calling thread does not wait for its turn at a large graph."""
    _own.urgent = True


def is_urgent() -> bool:
    return getattr(_own, "urgent", False)


def all_threads() -> int:
    """Those of all the workers, if the calling thread is one."""
    return getattr(_own, "all_threads", 0) or graph_threads()


def graph_threads() -> int:
    """How many threads a graph that is called from this one may use."""
    return getattr(_own, "graph_threads", 0) or torch.get_num_threads()


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Keep torch to the calling thread. Graphs keep theirs.

    torch's other threads spin after each operation. Between small steps that wastes a core, and
    between calls of a graph it takes one from the graph.
    """
    before, own = torch.get_num_threads(), getattr(_own, "graph_threads", 0)
    _own.graph_threads = own or before
    _set_own_threads(1)
    try:
        yield
    finally:
        _own.graph_threads = own
        _set_own_threads(before)


def _set_own_threads(count: int) -> None:
    """`torch.set_num_threads` would also set the count of every thread that starts later."""
    torch.get_num_threads()  # torch sets up a thread when it is first asked, undoing what follows
    for setter in _thread_setters():
        setter(count)


@functools.cache
def _thread_setters() -> list[Callable[[int], object]]:
    """Those of torch's own OpenMP and MKL, which act on the calling thread alone."""
    try:
        library = ctypes.CDLL("libiomp5md" if sys.platform == "win32" else torch._C.__file__)
    except OSError:
        return []
    names = ("omp_set_num_threads", "MKL_Set_Num_Threads_Local")
    return [getattr(library, name) for name in names if hasattr(library, name)]
