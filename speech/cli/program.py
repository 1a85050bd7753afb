"""Running the user's program for each command, in order, without holding up the listener."""

import os
import queue
import shlex
import shutil
import subprocess
import sys
import threading

from speech.cli.console import report
from speech.errors import SpeechError

_MOST_WAITING = 16
_STANDARD_ERROR = 2


def split_command(line: str, windows: bool) -> list[str]:
    """On Windows a backslash is part of a path, and only double quotes group words."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if windows:
        lexer.escape, lexer.quotes = "", '"'
    return list(lexer)


class Program:
    """What was heard reaches it as data: on standard input, and never in its command line."""

    def __init__(self, line: str) -> None:
        try:
            words = [line] if shutil.which(line) else split_command(line, sys.platform == "win32")
        except ValueError as error:
            raise SpeechError(f"--exec {line!r}: {error}") from error
        path = shutil.which(os.path.expanduser(words[0])) if words else None
        if not path:
            raise SpeechError(
                f"--exec: {words[0] if words else line!r} is not a program that can be run"
            )
        self._arguments, self._failed = [path, *words[1:]], False
        self._waiting: queue.Queue[tuple[str, str]] = queue.Queue(_MOST_WAITING)
        threading.Thread(target=self._work, daemon=True).start()

    def submit(self, text: str, phrase: str, *, wait: bool) -> None:
        try:
            self._waiting.put((text, phrase), block=wait)
        except queue.Full:
            self._fail(f"is {_MOST_WAITING} commands behind, and was not given {text!r}")

    def finish(self) -> bool:
        """Wait for every run, and say whether all went well."""
        self._waiting.join()
        return not self._failed

    def _work(self) -> None:
        while True:
            text, phrase = self._waiting.get()
            try:
                status = subprocess.run(
                    self._arguments,
                    input=f"{text}\n".encode(errors="replace"),
                    stdout=_STANDARD_ERROR,  # standard output is for events
                    env=os.environ | {"SPEECH_WAKE": phrase},
                ).returncode
                if status:
                    self._fail(f"ended with status {status}")
            except (OSError, ValueError) as error:
                self._fail(f"could not be run: {error}")
            finally:
                self._waiting.task_done()

    def _fail(self, cause: str) -> None:
        self._failed = True
        report(f"{self._arguments[0]} {cause}")
