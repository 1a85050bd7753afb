"""Waiting for a source that gives audio in its own time, such as a pipe."""

import queue
import threading
from collections.abc import Generator, Iterable
from typing import TypeVar

Item = TypeVar("Item")
_POLL_S = 0.1


def arrivals(
    items: Iterable[Item], most: int, stop: threading.Event | None = None
) -> Generator[list[Item], None, None]:
    """Each time, all the items that have come since the last. They end when `stop` is set.

    A thread reads at most `most` ahead. The caller thus never waits inside the source, where
    `stop` would go unseen and FFmpeg would swallow a `KeyboardInterrupt`.
    """
    ready: queue.SimpleQueue[tuple[Item] | BaseException | None] = queue.SimpleQueue()
    room, left = threading.Semaphore(most), threading.Event()

    def read() -> None:
        try:
            for item in items:
                room.acquire()
                if left.is_set():
                    break
                ready.put((item,))
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    threading.Thread(target=read, name="speech-reader", daemon=True).start()
    try:
        stopped = False
        while not stopped:
            stopped = stop is not None and stop.is_set()  # what has come by then is not lost
            try:
                entries = [ready.get(timeout=_POLL_S)]
            except queue.Empty:
                continue
            entries += [ready.get() for _ in range(ready.qsize())]
            if come := [entry[0] for entry in entries if isinstance(entry, tuple)]:
                room.release(len(come))
                yield come
            if isinstance(entries[-1], BaseException):
                raise entries[-1]
            if entries[-1] is None:
                return
    finally:
        left.set()
        room.release()
