"""The report: a table with a row for each input, which outlives the run that began it.

Rows are appended as they come, so a kill loses none. At each end of a run, an input's later row is
folded into its earlier one. A person's own columns, rows and order stay as they are.
"""

import contextlib
import csv
import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from speech.batch.jobs import Outcome
from speech.batch.summary import Summary
from speech.errors import SpeechError
from speech.files import atomic_path, read_text
from speech.formats.writers import one_line

COLUMNS = ("file", "status", *Summary._fields)
_UNFINISHED = ("failed", "kept", "skipped")


class Report:
    def __init__(self, path: Path) -> None:
        if path.suffix.lower() != ".csv":
            raise SpeechError(f"the report's name must end in .csv, and {path} does not")
        self._path, self._titles, self._delimiter = path, list(COLUMNS), ","
        self._header = self._titles  # whatever their case and spaces
        self._unsaved: list[dict[str, str]] = []
        rows = self._fold()
        at_name, at_status = self._header.index("file"), self._header.index("status")
        self._finished = {row[at_name] for row in rows if row[at_status] not in _UNFINISHED}

    def add(self, outcomes: Iterable[Outcome]) -> None:
        """Rows that cannot be saved wait for the next call. A spreadsheet may lock the file."""
        self._unsaved += (
            _cells(outcome)
            for outcome in outcomes
            if outcome.status != "skipped" or _as_text(outcome.source) not in self._finished
        )
        rows = ([cells.get(name, "") for name in self._header] for cells in self._unsaved)
        with contextlib.suppress(OSError), open(self._path, "ab", buffering=0) as file:
            size, content = file.tell(), self._encoded(rows)
            if size and file.write(content) == len(content):
                self._unsaved = []
            else:  # the disk is full, or the file has been taken away
                os.ftruncate(file.fileno(), size)

    def close(self) -> None:
        self._fold()

    def _fold(self) -> list[list[str]]:
        try:
            rows = self._read()
            rows += ([cells.get(name, "") for name in self._header] for cells in self._unsaved)
            at_name, own = self._header.index("file"), list(map(self._header.index, COLUMNS))
            folded: dict[str | int, list[str]] = {}
            for number, row in enumerate(rows):
                first = folded.setdefault(row[at_name] or number, row)
                if first is not row:
                    for at, cell in enumerate(row[: len(first)]):
                        first[at] = cell if cell or at in own else first[at]
            rows = list(folded.values())
            with atomic_path(self._path) as partial:
                partial.write_bytes(self._encoded([self._titles, *rows]))
        except OSError as error:
            raise SpeechError(f"cannot write {self._path}: {error.strerror}") from error
        return rows

    def _read(self) -> list[list[str]]:
        if not (self._path.exists() and self._path.stat().st_size):
            return []
        text = read_text(self._path)
        for delimiter in ",;\t":  # as spreadsheets save it
            lines = csv.reader(
                io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True
            )
            with contextlib.suppress(csv.Error):
                titles = next(lines, [])
                header = ["_".join(title.lower().split()) for title in titles]
                if set(COLUMNS) <= set(header):
                    break
        else:
            raise SpeechError(
                f"{self._path} is kept, since its first line lacks a report's columns "
                f"({', '.join(COLUMNS)}); choose another name"
            )
        self._titles, self._header, self._delimiter = titles, header, delimiter
        try:
            return [row + [""] * (len(header) - len(row)) for row in lines if any(row)]
        except csv.Error as error:
            raise SpeechError(f"{self._path}, line {lines.line_num}: {error}") from error

    def _encoded(self, rows: Iterable[Sequence[str]]) -> bytes:
        text = io.StringIO()
        csv.writer(text, delimiter=self._delimiter).writerows(rows)
        return text.getvalue().encode()


def _cells(outcome: Outcome) -> dict[str, str]:
    source, status, summary, clashes, problems, _ = outcome
    values = summary._asdict() if summary else {}
    values |= {
        "file": source,
        "status": "done" if status == "skipped" and summary else status,
        "warnings": "; ".join([*problems, *clashes, *values.get("warnings", ())]),
    }
    if status == "failed":  # with no transcript, it belongs among the worst
        values["confidence"] = 0.0
    return {name: _as_text(str(value)) for name, value in values.items() if value is not None}


def _as_text(text: str) -> str:
    """A spreadsheet would run some as formulas. A file's name may have bytes that are not UTF-8."""
    text = one_line(text).encode(errors="backslashreplace").decode()
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
