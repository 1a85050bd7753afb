"""The columns of a table that say which part of a recording a row is about."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from data_tools.tables import seconds
from speech.cli.console import report
from speech.errors import SpeechError

_WORDS = {
    "start": ("start", "offset", "begin", "onset"),
    "end": ("end", "stop"),
    "duration": ("duration", "dur"),
}
_UNITS = {
    "": ("", "_s", "_sec", "_secs", "_seconds"),
    "_ms": ("_ms", "_msec", "_milliseconds"),
}
_LIKE_A_TIME = re.compile(r"\.?\d[\d:;.,]* ?[a-z]{0,3}")
# The headers of "start", "start_ms" and so on. "Start Time (s)" is read as start_time_s.
HEADERS = {
    column + unit: [
        word + time + spelling
        for spelling in spellings
        for time in ("", "_time", "time")
        for word in words
    ]
    for column, words in _WORDS.items()
    for unit, spellings in _UNITS.items()
}


def span(row: Mapping[str, str], place: str) -> tuple[float | None, float]:
    """The offset, which is None for a whole file, and the duration, which is 0 for all the rest."""

    def time_s(column: str) -> float | None:
        if cell := row.get(column):
            return seconds(cell, place)
        if not (cell := row.get(f"{column}_ms")):
            return None
        if not re.fullmatch(r"\d{1,11}(\.\d*)?", cell):  # 1,500 could be read in two ways
            raise SpeechError(f"{place}: {cell!r} is not a plain number of milliseconds")
        return float(cell) / 1000

    start_s, end_s = time_s("start"), time_s("end")
    if end_s is None:
        return (None, 0) if start_s is None else (start_s, time_s("duration") or 0)
    start_s = start_s or 0.0
    if end_s <= start_s:
        raise SpeechError(f"{place}: the end is not after the start")
    return start_s, end_s - start_s


def check_other_columns(
    table: Path, rows: Sequence[Mapping[str, str]], understood: Collection[str]
) -> None:
    """Name the columns that may be a span, since without it the text would not fit the audio."""
    filled = {name: None for row in rows for name, cell in row.items() if cell}
    present = {name.removesuffix("_ms") for name in filled if name in HEADERS}
    if "start" in present and present & {"end", "duration"}:
        return
    numbers = [
        name
        for name in filled
        if name not in understood and any(_LIKE_A_TIME.fullmatch(row.get(name, "")) for row in rows)
    ]
    advice = "for a span, the headers are start and end, or start_ms and end_ms"
    for name in numbers:
        if {*re.findall("[a-z]+", name)} & {*_WORDS["start"], *_WORDS["end"]}:
            raise SpeechError(f"{table}: the column {name} is not understood; {advice}")
    if numbers:
        report(f"warning: {table}: not reading the numbers under {', '.join(numbers)}; {advice}")
