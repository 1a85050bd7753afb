"""Turns in NIST's Rich Transcription Time Marked format, which diarisation is scored in."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

from speech.errors import SpeechError
from speech.files import numbered_lines
from speech.formats.segments import Turn
from speech.formats.writers import one_line

_UNUSED = "<NA>"
_LATEST_S = 1e8  # over a year


def rttm_lines(turns: Iterable[Turn], recording: str) -> Iterator[str]:
    for turn in turns:
        times = f"{turn.start:.3f} {turn.end - turn.start:.3f}"
        rest = f"{_UNUSED} {_UNUSED} {field(turn.speaker)} {_UNUSED} {_UNUSED}"
        yield f"SPEAKER {field(recording)} {turn.channel or 1} {times} {rest}\n"


def field(text: str) -> str:
    return "_".join(one_line(text).split()) or _UNUSED


def read_rttm(path: Path) -> dict[str, list[Turn]]:
    """The turns of each recording. Comments and the other kinds of line are passed over."""
    recordings: dict[str, list[Turn]] = {}
    for place, line in numbered_lines(path):
        kind, *fields = line.split()
        if kind.upper() != "SPEAKER":
            continue
        try:
            start, length = float(fields[2]), float(fields[3])
            speaker = fields[6]
        except (IndexError, ValueError):
            start = length = math.nan
        if not (0 <= start <= start + length <= _LATEST_S) or len(fields) > 9:
            raise SpeechError(
                f"{place}: expected SPEAKER FILE 1 START DURATION <NA> <NA> NAME <NA> <NA>, "
                "with times in seconds and no space in a name"
            )
        recordings.setdefault(fields[0], []).append(Turn(start, start + length, speaker))
    if not recordings:
        raise SpeechError(f"{path} has no SPEAKER line")
    return recordings
