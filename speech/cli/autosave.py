"""Keeping a live session on disk as it goes."""

import itertools
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import TracebackType
from typing import Self

from speech.cli.console import report
from speech.cli.outputs import save
from speech.errors import SpeechError
from speech.provenance import Output

_PAUSE_S = 0.5  # between savings, so that a long session's take little of the processor


class Autosave:
    """A thread saves after each change, so that a slow disk never holds up the words.

    `render` gives the content for a file's format, or None if there is nothing to save.
    """

    def __init__(
        self, outputs: Sequence[Output], render: Callable[[str], str | bytes | None]
    ) -> None:
        self._outputs, self._render = list(outputs), render
        self._changed, self._ended = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._follow, name="speech-autosave", daemon=True)

    def changed(self) -> None:
        self._changed.set()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self._ended.set()
        self._changed.set()
        self._thread.join()
        for output in self._save():
            report(f"saved {output.path}")

    def _follow(self) -> None:
        said = False
        while self._changed.wait() and not self._ended.is_set():
            self._changed.clear()
            try:
                self._save()
            except SpeechError as error:  # the words are still in memory, and the disk may recover
                if not said:
                    report(f"{error}; trying again after each sentence")
                said = True
            if self._ended.wait(_PAUSE_S):
                return

    def _save(self) -> list[Output]:
        for index, output in enumerate(self._outputs):
            if (content := self._render(output.path.suffix[1:])) is None:
                return []
            # If the user has edited the file meanwhile, both it and the session are kept.
            names = (output.path.with_stem(f"{output.path.stem}-{n}") for n in itertools.count(2))
            while output.clash():
                output = replace(output, path=next(names))
            save(output, content, "the session")
            self._outputs[index] = replace(output, overwrite=False)
        return self._outputs
