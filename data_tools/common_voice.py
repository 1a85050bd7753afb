"""Mozilla's Common Voice (Ardila et al., 2020), in today's layout and in that of version 1."""

from pathlib import Path

from data_tools.corpus import SPLITS, Corpus, Request, find
from data_tools.tables import read_table
from speech.data.manifest import Utterance, local_path
from speech.data.screening import Rejects
from speech.errors import SpeechError
from speech.text.normalizers import basic

_REQUIRED = {"path": ["path", "filename"], "text": ["sentence", "text"]}
_OPTIONAL = {"speaker": ["client_id"]}


def read(request: Request) -> Corpus:
    """The official splits if there are any, and else all validated clips."""
    folders = request.folders()
    for patterns in (
        {split: f"{split}.tsv" for split in SPLITS},
        {"train": "validated.tsv"},
        {split: f"cv-valid-{split}.csv" for split in SPLITS},
    ):
        tables = {s: found for s, pattern in patterns.items() if (found := find(folders, pattern))}
        if any(len(found) > len(folders) for found in tables.values()):
            names = sorted({path.parent.name for found in tables.values() for path in found})
            raise SpeechError(f"choose a language's folder as --source: {', '.join(names)}")
        corpus = {
            s: [u for path in found for u in _rows(path, request.rejects)]
            for s, found in tables.items()
        }
        corpus = {split: utterances for split, utterances in corpus.items() if utterances}
        if list(corpus) == ["dev"]:  # one table alone is divided like any other
            corpus = {"train": corpus["dev"]}
        if corpus:
            return corpus
    raise SpeechError("the sources have no train.tsv, validated.tsv or cv-valid-*.csv with clips")


def _rows(table: Path, rejects: Rejects) -> list[Utterance]:
    clips = next(iter(sorted(table.parent.glob("*clips"))), table.parent)
    utterances = []
    for _, row in read_table(table, _REQUIRED, _OPTIONAL):
        if not row["text"]:
            rejects.add("with no text", row["path"])
            continue
        path = local_path(row["path"], clips if table.suffix == ".tsv" else table.parent)
        path = path if path.suffix else path.with_name(f"{path.name}.mp3")
        # Version 1 names no speakers, and repeats its sentences, so those are kept apart instead.
        speaker = row.get("speaker") or f"sentence: {basic(row['text'])}"
        utterances.append(Utterance(row["path"], path, 0, row["text"], speaker=speaker))
    return utterances
