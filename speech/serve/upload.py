"""A client's audio, in a file that has no name and so cannot be left behind."""

import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from typing import IO, Any

from speech.audio.reading import Recording
from speech.audio.resampling import Samples
from speech.errors import AudioError
from speech.notices import Notice
from speech.serve.limits import Limits

_ANY_RATE = 16_000


class Upload(Recording):
    """Its samples stop once it has turned out longer than the limit."""

    def __init__(self, file: IO[bytes], limits: Limits) -> None:
        # A descriptor of its own, since a thread may still be reading when the request ends.
        descriptor = os.dup(file.fileno())
        file.flush()
        weakref.finalize(self, os.close, descriptor)
        super().__init__(descriptor)
        self.name, self._descriptor, self._limits = "the upload", descriptor, limits

    def blocks(self, rate: int, **how: Any) -> Iterator[Samples]:
        for block in super().blocks(rate, **how):
            if self._limits.is_too_long(self.duration_s):
                raise AudioError(f"{self.name}: it was not read to its end")
            yield block

    def read_through(self, cancel: threading.Event) -> list[Notice]:
        """The warnings or the error that reading it ends in.

        It reads a copy, so as not to move the position of a transcription that is under way.
        """
        with (
            mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ) as content,
            tempfile.TemporaryFile() as copy,
        ):
            copy.write(content)
            reader = Upload(copy, self._limits)
        try:
            for _ in reader.blocks(_ANY_RATE):
                if cancel.is_set():
                    break
        finally:
            self._limits.check_duration(reader.duration_s)
        return reader.warnings
