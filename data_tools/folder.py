"""A user's own recordings, described by a table or by a text file beside each."""

import re
from collections.abc import Iterator
from pathlib import Path

from data_tools.corpus import Corpus, Request
from data_tools.tables import read_table, seconds
from speech.audio.folders import audio_in
from speech.errors import SpeechError
from speech.files import read_text
from speech.training.manifest import Utterance, default_id, local_path
from speech.training.screening import Rejects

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
_SPLITS = {
    "train": "train",
    "dev": "dev",
    "valid": "dev",
    "validation": "dev",
    "val": "dev",
    "test": "test",
}


def read(request: Request) -> Corpus:
    corpus: Corpus = {}
    sources = request.folders()
    for source in sources:
        tables = [source] if source.is_file() else _tables_in(source)
        prefix = f"{source.resolve().name}/" if len(sources) > 1 else ""
        rows = (row for table in tables for row in _rows(table, prefix, request.rejects))
        for split, utterance in rows if tables else _sidecars(source, prefix, request.rejects):
            corpus.setdefault(split, []).append(utterance)
    return corpus


def _tables_in(folder: Path) -> list[Path]:
    tables = (path for path in folder.iterdir() if path.suffix.lower() in (".csv", ".tsv"))
    return sorted(path for path in tables if not path.name.startswith((".", "~")))


def _rows(table: Path, prefix: str, rejects: Rejects) -> Iterator[tuple[str, Utterance]]:
    for place, row in read_table(table, _REQUIRED, _OPTIONAL):
        if not row["audio"]:
            raise SpeechError(f"{place}: the row names no audio file")
        path = _locate(row["audio"], table.parent)
        offset_s, duration_s = _span(row, place)
        inside = path.is_relative_to(table.parent)
        name = (path.relative_to(table.parent) if inside else path).as_posix()
        name = prefix + (row.get("id") or default_id(name, offset_s))
        split = row.get("split", "").lower() or (
            table.stem.lower() in _SPLITS and table.stem.lower()
        )
        if split and split not in _SPLITS:
            raise SpeechError(f"{place}: the split must be train, dev or test, not {split!r}")
        if not row["text"]:
            rejects.add("with no text", f"{name} ({place})")
            continue
        text, speaker = " ".join(row["text"].split()), row.get("speaker") or None
        yield _SPLITS[split or "train"], Utterance(name, path, duration_s, text, offset_s, speaker)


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


def _sidecars(folder: Path, prefix: str, rejects: Rejects) -> Iterator[tuple[str, Utterance]]:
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
        split = _SPLITS[above.pop(0).lower()] if above and above[0].lower() in _SPLITS else "train"
        yield split, Utterance(name, path, 0, text, speaker=above[0] if above else None)
    if problems:
        raise SpeechError(problems[0])
