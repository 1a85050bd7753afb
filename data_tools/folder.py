"""A user's own recordings, described by a table or by a text file beside each."""

import re
from collections.abc import Iterator
from pathlib import Path

from data_tools.corpus import Corpus, Request, innermost, source_split, split_named, split_of
from data_tools.tables import read_table, seconds
from speech.audio.folders import audio_in
from speech.data.manifest import Utterance, default_id, local_path
from speech.data.screening import Rejects
from speech.errors import SpeechError
from speech.files import read_text

_AUDIO = "audio_filepath audio_path audio_file wav_filename file_path filepath file_name filename"
_REQUIRED = {
    "audio": [*_AUDIO.split(), "path", "file", "audio", "wav"],
    "text": ["text", "transcript", "transcription", "sentence"],
}
_OPTIONAL = {
    "id": ["id", "utterance_id"],
    "speaker": ["speaker", "speaker_id", "client_id"],
    "start": ["start", "offset", "start_time", "start_s"],
    "end": ["end", "end_time", "end_s"],
    "duration": ["duration", "duration_s"],
    "split": ["split"],
}


def read(request: Request) -> Corpus:
    corpus: Corpus = {}
    for number, source in enumerate(map(innermost, request.folders()), 1):
        prefix = f"{number}/" if len(request.sources) > 1 else ""  # sources may name clips alike
        usual = source_split(source, request)
        for split, utterance in _read(source, prefix, usual, request.rejects):
            corpus.setdefault(split, []).append(utterance)
    return corpus


def _read(
    source: Path, prefix: str, usual: str, rejects: Rejects
) -> Iterator[tuple[str, Utterance]]:
    tables = [source] if source.is_file() else _tables_in(source)
    if not tables:
        yield from _sidecars(source, prefix, usual, rejects)
    for table in tables:
        below = "" if source in (table, table.parent) else table.parent.name
        split = split_named(table.stem, below) or usual
        yield from _rows(table, prefix + (below and f"{below}/"), split, rejects)


def _tables_in(folder: Path) -> list[Path]:
    tables = (
        path
        for path in (*folder.iterdir(), *_in_splits(folder))
        if path.suffix.lower() in (".csv", ".tsv")
    )
    return sorted(path for path in tables if not path.name.startswith((".", "~")))


def _in_splits(folder: Path) -> Iterator[Path]:
    return (path for path in folder.glob("*/*") if split_named(path.parent.name))


def _rows(
    table: Path, prefix: str, usual: str, rejects: Rejects
) -> Iterator[tuple[str, Utterance]]:
    for place, row in read_table(table, _REQUIRED, _OPTIONAL):
        if not row["audio"]:
            raise SpeechError(f"{place}: the row names no audio file")
        path = _locate(row["audio"], table.parent)
        offset_s, duration_s = _span(row, place)
        inside = path.is_relative_to(table.parent)
        name = (path.relative_to(table.parent) if inside else path).as_posix()
        name = prefix + (row.get("id") or default_id(name, offset_s))
        if not row["text"]:
            rejects.add("with no text", f"{name} ({place})")
            continue
        text, speaker = " ".join(row["text"].split()), row.get("speaker") or None
        yield (
            split_of(row.get("split", ""), place, usual),
            Utterance(name, path, duration_s, text, offset_s, speaker),
        )


def _span(row: dict[str, str], place: str) -> tuple[float | None, float]:
    if not row.get("start") and not row.get("end"):
        return None, 0
    start_s = seconds(row.get("start") or "0", place)
    if not row.get("end"):
        return start_s, seconds(row.get("duration") or "0", place)
    if (end_s := seconds(row["end"], place)) <= start_s:
        raise SpeechError(f"{place}: the end is not after the start")
    return start_s, end_s - start_s


def _locate(written: str, folder: Path) -> Path:
    """The file, or for a full path from another machine, its longest tail that is in `folder`."""
    path = local_path(written, folder)
    if path.is_file() or not re.match(r"[A-Za-z]:[\\/]|[\\/]", written):
        return path
    parts = re.split(r"[\\/]+", written)
    tails = (folder.joinpath(*parts[start:]) for start in range(1, len(parts)))
    return next((tail for tail in tails if tail.is_file()), path)


def _sidecars(
    folder: Path, prefix: str, usual: str, rejects: Rejects
) -> Iterator[tuple[str, Utterance]]:
    """A first folder named for a split is that split, and the next folder down is the speaker."""
    problems: list[str] = []
    for path in audio_in(folder, problems):
        *above, _ = path.relative_to(folder).parts
        name = prefix + path.relative_to(folder).as_posix()
        beside = (path.with_suffix(s) for s in (".txt", ".TXT", ".lab", f"{path.suffix}.txt"))
        text = " ".join(next((read_text(p) for p in beside if p.is_file()), "").split())
        if not text:
            rejects.add("with no text", name)
            continue
        split = split_named(*above[:1])
        speaker = next(iter(above[1:] if split else above), None)
        yield split or usual, Utterance(name, path, 0, text, speaker=speaker)
    if problems:
        raise SpeechError(problems[0])
