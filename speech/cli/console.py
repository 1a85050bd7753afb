"""Results on standard output; messages and progress on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from speech import ranks
from speech.formats.writers import one_line

if TYPE_CHECKING:
    from tqdm import tqdm


def report(message: str) -> None:
    """One line on standard error."""
    with _clear_of_bars():
        print(f"speech: {one_line(message)}", file=sys.stderr, flush=True)


def show(text: str) -> None:
    """Part of the result, at once."""
    with _clear_of_bars():
        print(text, end="", flush=True)


def progress_bar(total: float | None, **settings: Any) -> "tqdm[Any]":
    """A bar that is drawn only on a terminal, and is gone when it closes."""
    from tqdm import tqdm

    return tqdm(
        total=total,
        disable=True if ranks.rank() else None,
        leave=False,
        dynamic_ncols=True,
        **settings,
    )


@contextmanager
def _clear_of_bars() -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from tqdm import tqdm

    with tqdm.external_write_mode():
        yield
