"""A client's audio, in a file that has no name and so cannot be left behind."""

import os
import weakref
from collections.abc import Iterator
from typing import IO, Any

from speech.audio.reading import Recording
from speech.audio.resampling import Samples
from speech.errors import AudioError
from speech.serve.limits import Limits


class Upload(Recording):
    """Its samples stop once it has turned out longer than the limit."""

    def __init__(self, file: IO[bytes], limits: Limits) -> None:
        # A descriptor of its own, since a thread may still be reading when the request ends.
        descriptor = os.dup(file.fileno())
        file.flush()
        weakref.finalize(self, os.close, descriptor)
        super().__init__(descriptor)
        self.name, self._limits = "the upload", limits

    def blocks(self, rate: int, **how: Any) -> Iterator[Samples]:
        for block in super().blocks(rate, **how):
            if self.duration_s > self._limits.duration_s:
                raise AudioError(f"{self.name}: it was not read to its end")
            yield block
