"""Waiting for a source that gives audio in its own time, such as a pipe."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

Item = TypeVar("Item")
_POLL_S = 0.1
_AT_ONCE_S = 60  # of a backlog, since the caller makes several copies of what it is given


def arrivals(
    items: Iterable[Item],
    ahead_s: float,
    stop: threading.Event | None = None,
    duration_s: Callable[[Item], float] = lambda _: 1,
) -> Generator[list[Item], None, None]:
    """Each time, the items that have come since the last. They end when `stop` is set.

    A thread reads up to `ahead_s` ahead. The caller thus never waits inside the source, where
    `stop` would go unseen and FFmpeg would swallow a `KeyboardInterrupt`.
    """
    ready: queue.SimpleQueue[tuple[Item] | BaseException | None] = queue.SimpleQueue()
    room, waiting_s, reading = threading.Condition(), 0.0, True

    def read() -> None:
        nonlocal waiting_s
        try:
            for item in items:
                with room:
                    while reading and waiting_s >= ahead_s:
                        room.wait()
                    if not reading:
                        return
                    waiting_s += duration_s(item)
                    ready.put((item,))
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    threading.Thread(target=read, name="speech-reader", daemon=True).start()
    try:
        while reading or not ready.empty():  # what has come before a stop is not lost
            with room:
                reading = reading and not (stop and stop.is_set())
            try:
                entry = ready.get(timeout=_POLL_S)
            except queue.Empty:
                continue
            come, taken_s = [], 0.0
            while isinstance(entry, tuple):
                come.append(entry[0])
                taken_s += duration_s(entry[0])
                if taken_s >= _AT_ONCE_S or ready.empty():
                    break
                entry = ready.get()
            with room:
                waiting_s -= taken_s
                room.notify()
            if come:
                yield come
            if isinstance(entry, BaseException):
                raise entry
            if entry is None:
                return
    finally:
        with room:
            reading = False
            room.notify()
