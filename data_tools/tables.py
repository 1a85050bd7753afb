"""Reading CSV and TSV files as spreadsheets and people save them."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from speech.data.manifest import LONGEST_S
from speech.errors import SpeechError
from speech.files import read_text

_TIME = re.compile(r"(\d+:){0,2}(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d\d?)?")
_DELIMITERS = "\t,;|"
_HEADER_WITHIN = 20  # lines


class NoHeaderError(SpeechError):
    pass


def read_table(
    path: Path,
    required: Mapping[str, Sequence[str]],
    optional: Mapping[str, Sequence[str]],
    *,
    bare: bool = False,
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's cells by column, after its place for a message.

    A column is given with the headers that may name it, of which the first present counts. The
    header is the first line with all that are `required`, and that also settles the delimiter.
    If `bare`, a table of just the required columns, between tabs, needs no header.
    Other columns come under their own headers, in lower case and with `_` between words.
    """
    lines = read_text(path).split("\n")
    start, delimiter, header = _find_header(path, lines, required, bare)
    columns = _columns(header, {**required, **optional})
    for index in columns.values():
        if header.count(header[index]) > 1:
            raise SpeechError(f"{path}, line {start}: there are two columns named {header[index]}")
    columns = {
        name: index for index, name in enumerate(header) if name and index not in columns.values()
    } | columns
    named = max(index for index, name in enumerate(header) if name) + 1
    for number, cells in _records(path, lines, start, delimiter, len(header)):
        place, cells = f"{path}, line {number}", [cell.strip() for cell in cells]
        if (
            not any(cells) or list(map(header_key, cells)) == header
        ):  # joined files repeat the header
            continue
        if any(cells[named:]):
            raise SpeechError(
                f"{place}: there are more cells than the header's {named}; "
                f"put quotes round text that holds {delimiter!r}"
            )
        if absent := [name for name in required if columns[name] >= len(cells)]:
            raise SpeechError(f"{place}: the row ends before its {header[columns[absent[0]]]}")
        yield place, {name: cells[index] for name, index in columns.items() if index < len(cells)}


def header_key(header: str) -> str:
    return re.sub(r"[\W_]+", "_", header.casefold()).strip("_")


def _columns(header: list[str], wanted: Mapping[str, Sequence[str]]) -> dict[str, int]:
    present = {column: [n for n in names if n in header] for column, names in wanted.items()}
    return {column: header.index(names[0]) for column, names in present.items() if names}


def _find_header(
    path: Path, lines: list[str], required: Mapping[str, Sequence[str]], bare: bool
) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
        for delimiter in _DELIMITERS:
            cells = next(
                csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), []
            )
            header = list(map(header_key, cells))
            if len(_columns(header, required)) == len(required):
                return number, delimiter, header
        if bare and line.count("\t") == len(required) - 1 and all(map(str.strip, line.split("\t"))):
            return number - 1, "\t", [names[0] for names in required.values()]
    needs = " and ".join(f"one of {', '.join(names)}" for names in required.values())
    raise NoHeaderError(f"{path}, line 1: no header was found; the columns must include {needs}")


def _records(
    path: Path, lines: list[str], start: int, delimiter: str, width: int
) -> Iterator[tuple[int, list[str]]]:
    """The cells of each record from line `start` on, after the number of its first line."""
    index = start
    while index < len(lines):
        plain = lines[index].split(delimiter)
        rest = (f"{lines[i]}\n" for i in range(index, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, strict=True, skipinitialspace=True)
        try:
            cells: list[str] | None = next(reader)
        except csv.Error:
            cells = None
        # Programs write tabs and bars without quoting, so there a quote may be just a quote.
        if delimiter in "\t|" and len(plain) == width and (cells is None or reader.line_num > 1):
            following = next(
                filter(str.strip, (lines[i] for i in range(index + 1, len(lines)))), ""
            )
            if cells is None or following.count(delimiter) == width - 1:
                yield index + 1, plain
                index += 1
                continue
        if cells is None:
            raise SpeechError(
                f"{path}, line {index + 1}: a quote opens a cell and does not close it"
            )
        yield index + 1, cells
        index += reader.line_num


def seconds(cell: str, place: str) -> float:
    """A time such as 83.5, 83,5 or 00:01:23.5."""
    if not _TIME.fullmatch(cell):
        raise SpeechError(f"{place}: {cell!r} is not a time in seconds or as H:MM:SS")
    parts = reversed(cell.replace(",", ".").split(":"))
    if (total := sum(float(part) * 60**power for power, part in enumerate(parts))) > LONGEST_S:
        raise SpeechError(f"{place}: {cell!r} seconds is later than any recording ends")
    return total
