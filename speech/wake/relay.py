"""Running the first stage on a thread of its own, so that the second never holds it up."""

import queue
import threading
from collections.abc import Generator, Iterator
from typing import TypeVar

import torch

Item = TypeVar("Item")
_POLL_S = 0.2


def ahead(items: Iterator[Item], most: int, stop: threading.Event) -> Generator[Item, None, None]:
    """`items`, drawn at most `most` early. Once `stop` is set, they end."""
    ready: queue.Queue[tuple[Item] | BaseException | None] = queue.Queue(most)
    started, threads = threading.Event(), torch.get_num_threads()

    def hand_over(entry: tuple[Item] | BaseException | None) -> bool:
        while not stop.is_set():
            try:
                ready.put(entry, timeout=_POLL_S)
            except queue.Full:
                continue
            return True
        return False

    def draw() -> None:
        # The steps are too small to share, and idle helpers would spin between them.
        torch.get_num_threads()  # which fixes this thread's count, apart from the others'
        torch.set_num_threads(1)
        started.set()
        try:
            if all(hand_over((item,)) for item in items):
                hand_over(None)
        except BaseException as error:
            hand_over(error)
        finally:
            if isinstance(items, Generator):
                items.close()

    thread = threading.Thread(target=draw, name="speech-trigger", daemon=True)
    thread.start()
    started.wait()
    torch.set_num_threads(threads)  # for threads that start later
    try:
        while not stop.is_set():
            try:
                entry = ready.get(timeout=_POLL_S)
            except queue.Empty:
                continue
            if entry is None:
                return
            if isinstance(entry, BaseException):
                raise entry
            yield entry[0]
    finally:
        stop.set()
        thread.join(1)  # it may be waiting on a pipe for ever
