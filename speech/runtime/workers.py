"""Separate pieces of work at once, each with a share of torch's threads.

Threads that share one small operation spend much of their time waiting for each other.
"""

import threading
from bisect import bisect_left
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, pairwise
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


def lane_count(device: torch.device) -> int:
    """For inference. More than two would mostly wait for Python's lock, and hold more memory."""
    return 2 if device.type == "cpu" and torch.get_num_threads() % 2 == 0 else 1


def shares(items: Sequence[Item], costs: Sequence[float], lanes: int) -> list[list[Item]]:
    """`items` in their order, cut into a run for each lane, of about equal cost."""
    starts = [0, *accumulate(costs)]
    cuts = [bisect_left(starts, starts[-1] * lane / lanes) for lane in range(lanes)]
    return [list(items[start:end]) for start, end in pairwise([*cuts, len(items)])]


def in_lanes(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    lanes: int,
    abandoned: threading.Event | None = None,
) -> list[Result]:
    """`work` on each item. An error or Ctrl-C sets `abandoned`, and waits for the work begun."""
    if min(lanes, len(items)) < 2:
        return list(map(work, items))
    threads = torch.get_num_threads()

    def take_share() -> None:
        torch.get_num_threads()  # which fixes this thread's count, apart from the others'
        torch.set_num_threads(threads // lanes)

    pool = ThreadPoolExecutor(lanes, "speech-lane", take_share)
    try:
        return list(pool.map(work, items))
    except BaseException:
        if abandoned:
            abandoned.set()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # for threads that start later
