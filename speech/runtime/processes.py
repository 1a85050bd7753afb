"""A pool of processes, for work that would hold Python's lock. It starts when it is first used.

They are loky's, which unlike multiprocessing's do not run the user's script again.
"""

import functools
import os
import signal
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import torch

Result = TypeVar("Result")

_MOST = 32
_IDLE_S = 120  # after which one ends, as it must if its parent was killed
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def process_count() -> int:
    return min(torch.get_num_threads(), _MOST)


def submit(work: Callable[..., Result], *arguments: Any) -> Future[Result] | None:
    """None if there are no processes to be had, and the caller must do the work itself."""
    try:
        return _pool(os.getpid()).submit(work, *arguments)
    except (AssertionError, OSError, RuntimeError):  # as in a daemon, or after one has crashed
        stop_processes()
        return None


def stop_processes() -> None:
    if _pool.cache_info().currsize:
        _pool(os.getpid()).shutdown(kill_workers=True)
        _pool.cache_clear()


@functools.cache
def _pool(process: int) -> Any:
    from loky import ProcessPoolExecutor

    return ProcessPoolExecutor(
        process_count(),
        timeout=_IDLE_S,
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),  # Ctrl-C is for the parent to answer
        env=_ONE_THREAD,
    )
