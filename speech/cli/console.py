"""Results on standard output; messages and progress on standard error."""

import errno
import io
import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from speech import ranks
from speech.errors import SpeechError
from speech.formats.writers import one_line

if TYPE_CHECKING:
    from tqdm import tqdm


def set_up_streams() -> None:
    """Make the standard streams UTF-8, and send the library's warnings to standard error."""
    # Python has None for a closed stream. Its number is taken here, in order, or a file that is
    # opened later would get it, and with it whatever a library prints. `show` refuses to lose
    # results, so standard output stays None.
    if sys.stdin is None:
        sys.stdin = open(os.devnull)  # noqa: SIM115
    if sys.stdout is None:
        os.open(os.devnull, os.O_WRONLY)
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("speech: %(message)s"))
    logging.basicConfig(handlers=[handler])


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _escaped(super().format(record))


def _escaped(text: str) -> str:
    """Spell out the characters that command a terminal, in a way that JSON reads back."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda c: f"\\u{ord(c[0]):04x}", text)


def report(message: str) -> None:
    """One line on standard error. The work goes on even if nobody can be told."""
    with suppress(OSError), _clear_of_bars():
        print(f"speech: {one_line(message)}", file=sys.stderr, flush=True)


def show(text: str | bytes) -> None:
    """Part of the result, at once."""
    if sys.stdout is None:
        raise SpeechError("standard output is closed")
    try:
        with _clear_of_bars():
            if isinstance(text, bytes):
                sys.stdout.buffer.write(text)
            print(_escaped(text) if isinstance(text, str) else "", end="", flush=True)
    except OSError as error:
        # Windows says EINVAL of a closed pipe. OSError makes a BrokenPipeError of EPIPE.
        closed = sys.platform == "win32" and error.errno == errno.EINVAL
        code = errno.EPIPE if closed else error.errno
        raise OSError(code, error.strerror, "standard output") from error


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
