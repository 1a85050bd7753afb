"""One channel of a recording, such as one side of a call, and the names that people give it."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from speech.audio.conversion import MAX_CHANNELS
from speech.audio.reading import Recording
from speech.audio.resampling import Samples
from speech.errors import AudioError

_SIDES = dict.fromkeys(("left", "l", "a"), 1) | dict.fromkeys(("right", "r", "b"), 2)


class OneChannel(Recording):
    """It reads as a mono file. `channel` counts from 1."""

    def __init__(self, path: Path, channel: int, span_s: tuple[float, float] | None) -> None:
        super().__init__(path, span_s=span_s)
        self._channel = channel

    def blocks(self, rate: int, **how: Any) -> Iterator[Samples]:
        how["mono"] = False
        for block in super().blocks(rate, **how):
            if block.shape[1] < self._channel:
                raise AudioError(f"{self.name}: it has no channel {self._channel}")
            yield block[:, [self._channel - 1]]

    @property
    def whole_file(self) -> None:
        return None


def channel_numbers(names: Iterable[str]) -> dict[str, int | None]:
    """The channel, from 1, that each name means. None is all of them, and other names are absent.

    Numbers count from 1, unless one of them is 0.
    """
    plain = {name: name.strip().casefold().removesuffix(".0") for name in names}
    first = 0 if "0" in plain.values() else 1
    known: dict[str, int | None] = dict.fromkeys(("", "both", "mix", "mixed", "mono", "stereo"))
    known |= _SIDES | {str(first + index): 1 + index for index in range(MAX_CHANNELS)}
    return {name: known[key] for name, key in plain.items() if key in known}
