"""A user's own recordings, described by a table or by a text file beside each."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from data_tools import spans
from data_tools.corpus import Corpus, Request, innermost, source_split, split_named, split_of
from data_tools.labelling import label
from data_tools.tables import NoHeaderError, read_table
from speech.audio.container import has_audio
from speech.audio.folders import audio_in
from speech.data.manifest import Utterance, default_id, local_path
from speech.errors import SpeechError
from speech.files import numbered_lines, read_text

_AUDIO = "audio_filepath audio_path audio_file wav_filename file_path filepath file_name filename"
_REQUIRED = {
    "audio": [*_AUDIO.split(), "path", "file", "audio", "wav"],
    "text": ["text", "transcript", "transcription", "sentence"],
}
_OPTIONAL = {
    "id": ["id", "utterance_id"],
    "speaker": ["speaker", "speaker_id", "client_id"],
    "split": ["split"],
    **spans.HEADERS,
}
_Rows = list[tuple[str, dict[str, str]]]  # each after its place for a message


def read(request: Request) -> Corpus:
    corpus: Corpus = {}
    for number, source in enumerate(map(innermost, request.folders()), 1):
        prefix = f"{number}/" if len(request.sources) > 1 else ""  # sources may name clips alike
        usual = source_split(source, request)
        for split, utterance in _read(source, prefix, usual, request):
            corpus.setdefault(split, []).append(utterance)
    return label(corpus, request) if request.label_with else corpus


def _read(
    source: Path, prefix: str, usual: str, request: Request
) -> Iterator[tuple[str, Utterance]]:
    if source.is_file() and request.label_with and has_audio(source):
        yield usual, Utterance(prefix + source.name, source, 0, _text_beside(source))
        return
    tables: dict[Path, _Rows] = {}
    unrelated: dict[Path, NoHeaderError] = {}
    for table in [source] if source.is_file() else _tables_in(source):
        try:
            tables[table] = list(read_table(table, _REQUIRED, _OPTIONAL))
        except NoHeaderError as error:
            if rows := _lj_speech_rows(table):
                tables[table] = rows
            elif table == source or split_named(table.stem):
                raise
            else:
                unrelated[table] = error
    if not tables:
        if unrelated and not (request.label_with or any(map(_text_beside, audio_in(source, [])))):
            raise next(iter(unrelated.values()))
        yield from _sidecars(source, prefix, usual, request)
    for table in unrelated:
        request.rejects.add("tables without columns for a file and its text", str(table))
    for table, rows in tables.items():
        below = "" if source in (table, table.parent) else table.parent.name
        split = split_named(table.stem, below) or usual
        spans.check_other_columns(table, [row for _, row in rows], {*_REQUIRED, *_OPTIONAL})
        yield from _utterances(table, rows, prefix + (below and f"{below}/"), split, request)


def _tables_in(folder: Path) -> list[Path]:
    tables = (
        path
        for path in (*folder.iterdir(), *_in_splits(folder))
        if path.suffix.lower() in (".csv", ".tsv")
    )
    return sorted(path for path in tables if not path.name.startswith((".", "~")))


def _in_splits(folder: Path) -> Iterator[Path]:
    return (path for path in folder.glob("*/*") if split_named(path.parent.name))


def _lj_speech_rows(table: Path) -> _Rows:
    """The rows of `NAME|text|normalised text`, with no header, if that is what `table` holds."""
    lines = [(place, line.split("|")) for place, line in numbered_lines(table) if line.strip("| ")]

    def audio(name: str) -> str:
        places = (
            f"{folder}{name}{end}" for folder in ("wavs/", "wav/", "") for end in (".wav", "")
        )
        return next((p for p in places if os.path.isfile(_locate(p, table.parent))), "")

    if not any(len(cells) > 1 and audio(cells[0].strip()) for _, cells in lines):
        return []
    # Its imitators put a speaker before or after the text, so the text is the last full column.
    sizes = Counter[int]()
    for _, cells in lines:
        sizes.update(dict(enumerate(map(len, cells[1:]), 1)))
    text = max(column for column, size in sizes.items() if 2 * size >= max(sizes.values()))
    named = ((place, cells[0].strip(), "".join(cells[text : text + 1])) for place, cells in lines)
    return [(place, {"audio": audio(n) or n, "text": said.strip()}) for place, n, said in named]


def _utterances(
    table: Path, rows: _Rows, prefix: str, usual: str, request: Request
) -> Iterator[tuple[str, Utterance]]:
    for place, row in rows:
        if not row["audio"]:
            raise SpeechError(f"{place}: the row names no audio file")
        path = _locate(row["audio"], table.parent)
        offset_s, duration_s = spans.span(row, place)
        inside = path.is_relative_to(table.parent)
        name = (path.relative_to(table.parent) if inside else path).as_posix()
        name = prefix + (row.get("id") or default_id(name, offset_s))
        if not (row["text"] or request.label_with):
            request.rejects.add("with no text", f"{name} ({place})")
            continue
        text = " ".join(row["text"].split())
        speaker = unicodedata.normalize("NFC", row.get("speaker", "")) or None
        yield (
            split_of(row.get("split", ""), place, usual),
            Utterance(name, path, duration_s, text, offset_s, speaker),
        )


def _locate(written: str, folder: Path) -> Path:
    """The file, or for a full path from another machine, its longest tail that is in `folder`."""
    path = local_path(written, folder)
    if path.is_file() or not re.match(r"[A-Za-z]:[\\/]|[\\/]", written):
        return path
    parts = re.split(r"[\\/]+", written)
    tails = (folder.joinpath(*parts[start:]) for start in range(1, len(parts)))
    return next((tail for tail in tails if tail.is_file()), path)


def _sidecars(
    folder: Path, prefix: str, usual: str, request: Request
) -> Iterator[tuple[str, Utterance]]:
    """A first folder named for a split is that split, and the next folder down is the speaker."""
    problems: list[str] = []
    for path in audio_in(folder, problems):
        *above, _ = path.relative_to(folder).parts
        name = prefix + path.relative_to(folder).as_posix()
        if not ((text := _text_beside(path)) or request.label_with):
            request.rejects.add("with no text", name)
            continue
        split = split_named(*above[:1])
        speaker = next(iter(above[1:] if split else above), None)
        yield split or usual, Utterance(name, path, 0, text, speaker=speaker)
    if problems:
        raise SpeechError(problems[0])


def _text_beside(audio: Path) -> str:
    beside = (audio.with_suffix(end) for end in (".txt", ".TXT", ".lab", f"{audio.suffix}.txt"))
    return " ".join(next((read_text(path) for path in beside if path.is_file()), "").split())
