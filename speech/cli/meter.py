"""A level meter with the listener's state, on a terminal."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from speech.cli.console import progress_bar

if TYPE_CHECKING:
    from speech.wake.listener import Listener

_RANGE_DB = 70
_REDRAW_S = 0.12


@contextmanager
def meter(listener: "Listener") -> Iterator[None]:
    from tqdm.contrib.logging import logging_redirect_tqdm

    with progress_bar(_RANGE_DB, bar_format="|{bar:30}| {desc}") as bar:
        if bar.disable:
            yield
            return
        done = threading.Event()

        def redraw() -> None:
            while not done.wait(_REDRAW_S):
                level_db = min(max(listener.level_db, -_RANGE_DB), 0)
                bar.n = _RANGE_DB + level_db
                bar.set_description_str(f"{level_db:3.0f} dB  {listener.state}")

        thread = threading.Thread(target=redraw, daemon=True)
        thread.start()
        try:
            with logging_redirect_tqdm([logging.root]):
                yield
        finally:
            done.set()
            thread.join()
