"""Mozilla's Common Voice (Ardila et al., 2020), read or spontaneous, and its version 1."""

from collections.abc import Sequence
from pathlib import Path

from data_tools.corpus import SPLITS, Corpus, Request, find, split_named
from data_tools.tables import read_table
from data_tools.turns import without_notes
from speech.data.manifest import Utterance, local_path
from speech.data.screening import Rejects
from speech.errors import SpeechError
from speech.text.normalizers import basic

_REQUIRED = {"path": ["path", "filename"], "text": ["sentence", "text"]}
_OPTIONAL = {"speaker": ["client_id"]}
_SPONTANEOUS = {"path": ["audio_file"], "text": ["transcription"], "split": ["split"]}


def read(request: Request) -> Corpus:
    """The official splits if there are any, and else all validated clips."""
    folders = request.folders()
    if answers := _in_one_language(folders, "ss-corpus-*.tsv"):
        return _spontaneous(answers, request.rejects)
    for patterns in (
        {split: f"{split}.tsv" for split in SPLITS},
        {"train": "validated.tsv"},
        {split: f"cv-valid-{split}.csv" for split in SPLITS},
    ):
        tables = {split: _in_one_language(folders, name) for split, name in patterns.items()}
        corpus = {
            s: [u for path in found for u in _rows(path, request.rejects)]
            for s, found in tables.items()
        }
        corpus = {split: utterances for split, utterances in corpus.items() if utterances}
        if list(corpus) == ["dev"]:  # one table alone is divided like any other
            corpus = {"train": corpus["dev"]}
        if corpus:
            return corpus
    raise SpeechError(
        "the sources have no train.tsv, validated.tsv, ss-corpus-*.tsv or cv-valid-*.csv with clips"
    )


def _in_one_language(folders: Sequence[Path], pattern: str) -> list[Path]:
    if len(found := find(folders, pattern)) > len(folders):
        names = sorted({path.parent.name for path in found})
        raise SpeechError(f"choose a language's folder as --source: {', '.join(names)}")
    return found


def _spontaneous(tables: Sequence[Path], rejects: Rejects) -> Corpus:
    """Only validated answers have a split. If it is "unassigned" for all, they are all used."""
    rows = [
        (table.parent / "audios", place, row)
        for table in tables
        for place, row in read_table(table, _SPONTANEOUS, _OPTIONAL)
    ]
    has_train = any(split_named(row["split"]) == "train" for *_, row in rows)
    corpus: Corpus = {}
    for audios, place, row in rows:
        name, split = row["path"], split_named(row["split"])
        if not (text := without_notes(row["text"])):
            rejects.add("with no text", name)
        elif not row["split"]:
            rejects.add("whose text is not validated", name)
        elif has_train and not split:
            rejects.add("not assigned to a split", name)
        else:
            path, speaker = local_path(name, audios, place), row.get("speaker") or None
            utterance = Utterance(name, path, 0, text, speaker=speaker)
            corpus.setdefault(split or "train", []).append(utterance)
    return corpus


def _rows(table: Path, rejects: Rejects) -> list[Utterance]:
    clips = next(iter(sorted(table.parent.glob("*clips"))), table.parent)
    utterances = []
    for place, row in read_table(table, _REQUIRED, _OPTIONAL):
        if not row["text"]:
            rejects.add("with no text", row["path"])
            continue
        path = local_path(row["path"], clips if table.suffix == ".tsv" else table.parent, place)
        path = path if path.suffix else path.with_name(f"{path.name}.mp3")
        # Version 1 names no speakers, and repeats its sentences, so those are kept apart instead.
        speaker = row.get("speaker") or f"sentence: {basic(row['text'])}"
        utterances.append(Utterance(row["path"], path, 0, row["text"], speaker=speaker))
    return utterances
