"""The one queue before a device: it gathers all callers' work into batches, and runs them.

A batch is of one kind of work and one urgency. It starts from the longest item of the oldest call,
and takes the items nearest to that in length, from any call. No clock is read, so a lone caller's
items always give the same batches.

A GPU has one worker, which takes the most urgent work first. A CPU's batch can last seconds, so
there each urgency has workers of its own, and the system's priorities hold back the background's.
"""

import atexit
import enum
import functools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import CancelledError, Future, wait
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import torch

from speech.decoding.stepping import Abandoned
from speech.runtime.device import in_halves
from speech.runtime.workers import mark_urgent, take_share

Result = TypeVar("Result")

_LEAST_TO_SHARE = 8  # items that would fit one batch; each worker reads all the weights for its own
_BACKGROUND_NICENESS = 10
_POLL_S = 0.1


class Urgency(enum.IntEnum):
    LIVE = 0  # someone is speaking
    ORDINARY = 1
    BACKGROUND = 2


class Item(NamedTuple):
    value: Any
    seconds: float
    batch_size: int  # the most items that a batch with this one may have


@dataclass(eq=False)
class Call(Generic[Result]):
    """One caller's items. Calls of an equal `kind` do the same `work`, and may share batches."""

    kind: Hashable
    work: Callable[[Sequence[Any], Abandoned], list[Result]]
    urgency: Urgency = Urgency.ORDINARY
    cancel: threading.Event | None = None
    threads: int = field(default_factory=torch.get_num_threads)
    workers: int = 1  # among which its batches share the threads
    awaited: bool = False  # until then, it runs only on a worker that would be idle
    closed: bool = False
    futures: list[Future[Result]] = field(default_factory=list)

    @property
    def abandoned(self) -> bool:
        return self.closed or (self.cancel is not None and self.cancel.is_set())

    def results(self) -> list[Result]:
        self.awaited = True
        try:
            while not self.abandoned and wait(self.futures, _POLL_S).not_done:
                pass
            if self.abandoned:
                raise CancelledError
            return [future.result() for future in self.futures]
        finally:
            self.close()

    def close(self) -> None:
        """What is waiting is withdrawn, and a search that nobody else shares stops."""
        self.closed, self.futures = True, []


class _Waiting(NamedTuple):
    call: Call[Any]
    item: Item
    future: Future[Any]


class Scheduler:
    """Get one from `scheduler_for`."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._on_cpu = device, device.type == "cpu"
        self._changed = threading.Condition()
        # Oldest first, and each with its longest item first. A finished call keeps no model alive.
        self._calls = weakref.WeakKeyDictionary[Call[Any], list[_Waiting]]()
        self._workers: set[tuple[Urgency | None, int]] = set()
        self._running, self._process = 0, os.getpid()
        atexit.register(self._close)  # a thread that is stopped inside torch aborts the process

    def submit(self, call: Call[Result], items: Sequence[Item]) -> Call[Result]:
        if not items:
            return call
        # More than two workers would mostly wait for Python's lock, and hold more memory.
        workers = 2 if self._on_cpu and call.threads % 2 == 0 else 1
        if len(items) >= _LEAST_TO_SHARE:
            share = -(-len(items) // workers)
            items = [item._replace(batch_size=min(item.batch_size, share)) for item in items]
        call.futures = [Future() for _ in items]
        waiting = [_Waiting(call, *pair) for pair in zip(items, call.futures, strict=True)]
        lane = call.urgency if self._on_cpu else None
        with self._changed:
            self._forget_closed()
            crowded = any(other.urgency <= call.urgency for other in self._calls)
            if crowded or any(item.batch_size < len(items) for item in items):
                call.workers = workers
            self._calls[call] = sorted(waiting, key=lambda each: -each.item.seconds)
            for worker in {(lane, number) for number in range(workers)} - self._workers:
                threading.Thread(None, self._work, "speech-worker", worker, daemon=True).start()
                self._workers.add(worker)
            self._changed.notify_all()
        return call

    def _work(self, lane: Urgency | None, number: int) -> None:
        if lane == Urgency.BACKGROUND:
            lower_priority()
        elif lane == Urgency.LIVE:
            mark_urgent()
        if self._device.type == "cuda":
            torch.cuda.set_device(self._device)
        while True:
            with self._changed:
                batch = self._changed.wait_for(lambda: self._take(lane, number))
                self._running += 1
            _run(batch)
            del batch
            with self._changed:
                self._running -= 1
                self._forget_closed()
                self._changed.notify_all()

    def _take(self, lane: Urgency | None, number: int) -> list[_Waiting]:
        calls = [
            call
            for call, waiting in self._calls.items()
            if waiting and not call.abandoned and lane in (None, call.urgency)
            if number < call.workers
        ]
        if not calls:
            return []
        first = min(calls, key=lambda call: (call.urgency, not call.awaited))
        alike = [it for it in calls if (it.kind, it.urgency) == (first.kind, first.urgency)]
        # Whether work that was sent ahead could join another's would depend on the clock.
        alike = [it for it in alike if it is first or (it.awaited and first.awaited)]
        longest = self._calls[first][0]
        others = (each for call in alike for each in self._calls[call] if each is not longest)
        batch, most = [longest], longest.item.batch_size
        for each in sorted(others, key=lambda each: abs(each.item.seconds - longest.item.seconds)):
            if len(batch) >= (most := min(most, each.item.batch_size)):
                break
            batch.append(each)
        taken = {each.future for each in batch}
        for call in alike:
            self._calls[call] = [each for each in self._calls[call] if each.future not in taken]
        return batch

    def _forget_closed(self) -> None:
        for call in [call for call in self._calls if call.closed]:
            del self._calls[call]

    def _close(self) -> None:
        with self._changed:
            for call in self._calls:
                call.close()
            self._changed.wait_for(lambda: not self._running or os.getpid() != self._process)


def _run(batch: list[_Waiting]) -> None:
    first = batch[0].call

    def work(part: Sequence[_Waiting]) -> list[Any]:
        values = [each.item.value for each in part]
        return first.work(values, lambda: all(each.call.abandoned for each in batch))

    try:
        take_share(first.threads, first.workers)
        results = list(zip(batch, in_halves(work, batch), strict=True))
    except BaseException as error:  # the worker must outlive any one batch
        for each in batch:
            each.future.set_exception(error)
    else:
        for each, result in results:
            each.future.set_result(result)


def lower_priority() -> None:
    """Of the calling thread, for good. Only on Linux does a thread have its own."""
    if sys.platform == "linux":
        os.nice(max(0, _BACKGROUND_NICENESS - os.nice(0)))


def scheduler_for(device: torch.device) -> Scheduler:
    return _scheduler(torch.device(device.type, device.index or 0), os.getpid())


@functools.cache
def _scheduler(device: torch.device, process: int) -> Scheduler:
    """A forked process has none of its parent's workers, so it gets a scheduler of its own."""
    return Scheduler(device)
