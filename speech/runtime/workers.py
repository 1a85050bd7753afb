"""Separate pieces of work at once, each in a worker: a thread with a share of the processor.

Threads that share one small operation spend much of their time waiting for each other.
"""

import contextlib
import ctypes
import functools
import sys
import threading
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, pairwise
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

_own = threading.local()


def worker_count(device: torch.device) -> int:
    """For inference. More than two would mostly wait for Python's lock, and hold more memory."""
    return 2 if device.type == "cpu" and graph_threads() % 2 == 0 else 1


def shares(items: Sequence[Item], costs: Sequence[float], workers: int) -> list[list[Item]]:
    """`items` in their order, cut into a run for each worker, of about equal cost."""
    starts = [0, *accumulate(costs)]
    cuts = [bisect_left(starts, starts[-1] * worker / workers) for worker in range(workers)]
    return [list(items[start:end]) for start, end in pairwise([*cuts, len(items)])]


def in_workers(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    workers: int,
    abandoned: threading.Event | None = None,
) -> list[Result]:
    """`work` on each item. An error or Ctrl-C sets `abandoned`, and waits for the work begun."""
    if min(workers, len(items)) < 2:
        return list(map(work, items))
    pool = ThreadPoolExecutor(workers, "speech-worker", take_share, (graph_threads(), workers))
    try:
        return list(pool.map(work, items))
    except BaseException:
        if abandoned:
            abandoned.set()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def take_share(threads: int, workers: int) -> None:
    """From now on, the calling thread is one of `workers` that have `threads` between them."""
    _set_own_threads(max(1, threads // workers))
    # Workers share a graph's threads, and each of them also works on its own call.
    _own.graph_threads = max(1, threads - workers + 1)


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
