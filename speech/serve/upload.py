"""A client's audio, in a file that has no name and so cannot be left behind."""

import os
import weakref
from collections.abc import Iterator
from typing import IO, Any

from speech.audio.reading import Recording
from speech.audio.resampling import Samples
from speech.errors import AudioError
from speech.serve.limits import Limits

_SHORT_S = 30
_PROBE_RATE = 8000


class Upload(Recording):
    """Its samples stop once it is `abandoned`, or has turned out longer than the limit."""

    def __init__(self, file: IO[bytes], limits: Limits) -> None:
        # A descriptor of its own, since a thread may still be reading when the request ends.
        descriptor = os.dup(file.fileno())
        file.flush()
        weakref.finalize(self, os.close, descriptor)
        super().__init__(descriptor)
        self.name, self.abandoned, self._limits = "the upload", False, limits
        self.stated_s = 0.0

    def blocks(self, rate: int, **how: Any) -> Iterator[Samples]:
        for block in super().blocks(rate, **how):
            if self.abandoned or self.duration_s > self._limits.duration_s:
                raise AudioError(f"{self.name}: it was not read to its end")
            yield block

    def is_short(self) -> bool:
        """Refuses one that says it is too long. One that says it is short is held to it."""
        self.stated_s = self.measure()
        self._limits.check_duration(self.stated_s)
        if self.stated_s > _SHORT_S:
            return False
        return all(self.duration_s <= _SHORT_S for _ in self.blocks(_PROBE_RATE))
