"""Files that list recordings with their text: tables, JSON Lines and Parquet."""

import json
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from data_tools import spans
from data_tools.corpus import split_of
from data_tools.tables import NoHeaderError, header_key, read_table, seconds
from speech.data.channels import channel_numbers
from speech.data.manifest import Utterance, default_id, local_path
from speech.data.probing import probe
from speech.errors import AudioError, SpeechError
from speech.files import numbered_lines, read_text
from speech.text.json_lines import read_rows

_AUDIO = """audio_filepath audio_path audio_file wav_filename file_path filepath file_name filename
    path file audio wav audio_filename audio_file_name"""
_TEXT = "text transcript transcription sentence raw_text normalized_text"
REQUIRED = {"audio": _AUDIO.split(), "text": _TEXT.split()}
_OPTIONAL = {
    "id": ["id", "utterance_id"],
    "speaker": ["speaker", "speaker_id", "client_id"],
    "split": ["split"],
    "channel": ["channel", "channel_id", "audio_channel"],
    "labelled_by": ["labelled_by"],
    **spans.HEADERS,
}
Rows = list[tuple[str, dict[str, str]]]  # each after its place for a message


class Listing(NamedTuple):
    path: Path
    rows: Rows
    exact: bool = False  # a program wrote it to a known form, so its other columns mean nothing


def table_listing(table: Path) -> Listing:
    try:
        return Listing(table, list(read_table(table, REQUIRED, _OPTIONAL)))
    except NoHeaderError:
        if rows := _lj_speech_rows(table):
            return Listing(table, rows)
        raise


def json_records(path: Path) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """The objects of JSON Lines or of one array, each after its place."""
    if ".jsonl" in path.suffixes or not (text := read_text(path).lstrip()).startswith("["):
        yield from read_rows(path)
        return
    try:
        items = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SpeechError(f"{path} is not valid JSON: {error}") from error
    for number, item in enumerate(items, 1):
        if not isinstance(item, dict):
            raise SpeechError(f"{path}, item {number}: expected an object")
        yield f"{path}, item {number}", item


def record_listing(path: Path, records: Iterable[tuple[str, Mapping[str, Any]]]) -> Listing:
    """From objects whose keys are a table's headers, as NeMo and Hugging Face write them."""
    rows, seen = Rows(), set[str]()
    for place, record in records:
        values = {header_key(name): value for name, value in record.items() if value is not None}
        seen |= set(map(header_key, record))
        row = {name: str(value) for name, value in values.items() if isinstance(value, int | float)}
        for column, names in (REQUIRED | _OPTIONAL).items():
            if name := next((name for name in names if name in values), None):
                row.pop(name, None)
                row[column] = _cell(values[name], name, place)
        if not row.get("text") and (named := values.get("text_filepath")):  # NeMo's
            row["text"] = _text_in(_cell(named, "text_filepath", place), path.parent, place)
            seen.add("text")
        rows.append((place, dict.fromkeys(REQUIRED, "") | row))
    for names in REQUIRED.values():
        if seen.isdisjoint(names):
            raise NoHeaderError(f"{path}: its keys must include one of {', '.join(names)}")
    if len({row.get("id") for _, row in rows}) < len(rows):  # FLEURS numbers its sentences
        rows = [(place, row | {"id": ""}) for place, row in rows]
    return Listing(path, rows, exact="audio_filepath" in seen)


def _cell(value: object, name: str, place: str) -> str:
    if isinstance(value, dict) and name in REQUIRED["audio"]:  # Hugging Face's `Audio`
        value = value.get("path") or ""
    if not isinstance(value, str | int | float):
        shown = json.dumps(value, default=str)[:80]
        raise SpeechError(f"{place}: {name!r} must be text or a number, not {shown}")
    return str(value).strip()


def _text_in(written: str, folder: Path, place: str) -> str:
    if not os.path.isfile(path := locate(written, folder, place)):
        raise SpeechError(f"{place}: its text, {written[:200]!r}, is not a file")
    return read_text(path)


def _lj_speech_rows(table: Path) -> Rows:
    """The rows of `NAME|text|normalised text`, with no header, if that is what `table` holds."""
    lines = [(place, line.split("|")) for place, line in numbered_lines(table) if line.strip("| ")]

    def audio(name: str) -> str:
        places = (
            f"{folder}{name}{end}" for folder in ("wavs/", "wav/", "") for end in (".wav", "")
        )
        with suppress(SpeechError):  # it is named with its line, if this is such a table
            return next((p for p in places if os.path.isfile(locate(p, table.parent, ""))), "")
        return ""

    if not any(len(cells) > 1 and audio(cells[0].strip()) for _, cells in lines):
        return []
    # Its imitators put a speaker before or after the text, so the text is the last full column.
    sizes = Counter[int]()
    for _, cells in lines:
        sizes.update(dict(enumerate(map(len, cells[1:]), 1)))
    text = max(column for column, size in sizes.items() if 2 * size >= max(sizes.values()))
    named = ((place, cells[0].strip(), "".join(cells[text : text + 1])) for place, cells in lines)
    return [(place, {"audio": audio(n) or n, "text": said.strip()}) for place, n, said in named]


def utterances(
    listing: Listing, prefix: str, usual: str, channels: Collection[str]
) -> Iterator[tuple[str, Utterance]]:
    """Each after its split. `channels` are that column's cells, in all of the source's listings."""
    folder, numbers = listing.path.parent, channel_numbers(channels)
    if not listing.exact:
        rows = [row for _, row in listing.rows]
        spans.check_other_columns(listing.path, rows, {*REQUIRED, *_OPTIONAL})
        if not any(re.fullmatch(r"[02-9](\.0)?", cell) for cell in channels):
            numbers = {cell: number for cell, number in numbers.items() if cell[:1] != "1"}
    counted = cache(_channel_count)
    for place, row in listing.rows:
        if not row["audio"]:
            raise SpeechError(f"{place}: the row names no audio file")
        path = locate(row["audio"], folder, place)
        offset_s, duration_s = spans.span(row, place)
        if listing.exact and offset_s is None and row.get("duration"):  # it shows a cut-off file
            duration_s = seconds(row["duration"], place)
        if (cell := row.get("channel", "")) not in numbers and counted(path) > 1:
            raise SpeechError(
                f"{place}: it is not clear which channel {cell!r} is; write left or right, or "
                "number the channels, of which at least two must then be used"
            )
        channel = numbers.get(cell)
        name = (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()
        name = prefix + (row.get("id") or default_id(name, offset_s, channel))
        text, model = " ".join(row["text"].split()), row.get("labelled_by") or None
        speaker = unicodedata.normalize("NFC", row.get("speaker", "")) or None
        yield (
            split_of(row.get("split", ""), place, usual),
            Utterance(name, path, duration_s, text, offset_s, speaker, model, channel),
        )


def _channel_count(path: Path) -> int:
    with suppress(AudioError):  # it is named when the corpus is screened
        return probe(path).channels
    return 0


def locate(written: str, folder: Path, place: str) -> Path:
    """The file, or for a full path from another machine, its longest tail that is in `folder`.

    A relative path may also start above `folder`, where the program that wrote it was run.
    """
    path = local_path(written, folder, place)
    if os.path.isfile(path):
        return path
    if re.match(r"[A-Za-z]:[\\/]|[\\/]", written):
        parts = re.split(r"[\\/]+", written)
        others = [folder.joinpath(*parts[start:]) for start in range(1, len(parts))]
    elif written.startswith("~/"):
        others = [Path.home() / written[2:]]
    elif re.search(r"[\\/]", written):
        others = [local_path(written, base, place) for base in folder.resolve().parents[:2]]
    else:
        return path
    return next(filter(os.path.isfile, others), path)
