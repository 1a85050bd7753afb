"""A batch's output folder, on a disk or in a store: what it lacks, and writing that.

An output's record has a note of the run that wrote it, and of the transcript's summary. So a job
that is run again writes nothing twice, and a row that never reached the report can be had later.
"""

import contextlib
import errno
import os
import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from speech.audio.container import STANDARD_INPUT
from speech.batch.inputs import Input
from speech.batch.jobs import Job, Outcome, failure
from speech.batch.stores import StoredOutput, Url, each
from speech.batch.summary import Summary
from speech.errors import SpeechError
from speech.formats.cues import Layout
from speech.formats.transcript import Transcript, render
from speech.provenance import RECORDS, Note, Output, RecordedOutput, file_mark, real_path, sort_out

Item = TypeVar("Item", Input, Job)


def at_risk(inputs: Iterable[Input], formats: Sequence[str]) -> frozenset[str]:
    """The real paths of the inputs that are named like an output."""
    suffixes = tuple(f".{kind}" for kind in formats)
    sources = (source for source, _ in inputs)
    return frozenset(
        path
        for source in sources
        if (source.endswith(suffixes) or os.path.islink(source))
        and (path := real_path(source)).endswith(suffixes)
    )


@dataclass(frozen=True)
class Folder:
    place: Path | Url
    formats: Sequence[str]
    layout: Layout
    overwrite: bool = False
    skip_existing: bool = False
    protected: frozenset[str] = frozenset()  # from `at_risk`
    run: str = field(default_factory=lambda: secrets.token_hex(8))

    def plan(self, inputs: Sequence[Input]) -> list[Job | Outcome]:
        """For each, the work to be done, or why there is none."""
        return self._each(self._plan, inputs)

    def begin(self, jobs: Sequence[Job]) -> list[Job | Outcome]:
        """Mark each recording, and leave out what an earlier try in this run has written."""
        return self._each(self._begin, jobs)

    def follow(self, job: Job, transcription: object) -> None:
        """Segments may be read here as they come. A file, though, is written whole."""

    def write(self, job: Job, transcript: Transcript, summary: Summary) -> list[str]:
        """Says what could not be written. A full disk is a `SpeechError`, to end the batch."""
        problems, note = [], {"run": self.run, "summary": summary._asdict()}
        for kind in job.formats:
            output = self._output(job.stem, kind, [job.mark])
            try:
                content = render(transcript, kind, self.layout, job.stem)
                output.write(content.encode() if isinstance(content, str) else content, note)
            except SpeechError as error:
                problems.append(str(error))
            except OSError as error:
                problems.append(f"{job.source}: cannot write {output.path}: {error.strerror}")
                if error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise SpeechError(f"{problems[-1]}; --skip-existing resumes") from error
        return problems

    def _each(
        self, step: Callable[[Item], Job | Outcome], items: Sequence[Item]
    ) -> list[Job | Outcome]:
        def tried(item: Item) -> Job | Outcome:
            try:
                return step(item)
            except OSError as error:
                about = "" if error.filename in (None, item.source) else f"{error.filename}: "
                return failure(item.source, f"{about}{error.strerror}")

        places = (self.place, *(item.source for item in items))
        return each(tried, items, remote=any(isinstance(place, Url) for place in places))

    def _plan(self, item: Input) -> Job | Outcome:
        marks: list[str] = []  # a recording is read only if one of its outputs is there
        outputs = {kind: self._output(item.stem, kind, marks) for kind in self.formats}
        if not (there := [kind for kind, output in outputs.items() if output.exists()]):
            with contextlib.suppress(OSError):  # reading it will name the cause
                return Job(*item, _size(item.source), self.formats)
            return Job(*item, 1, self.formats)
        size = _size(item.source)
        marks.append(_mark(item.source))
        notes = {kind: it for kind in there if (it := outputs[kind].latest_note()) is not None}
        wanted = [kind for kind in outputs if not (self.skip_existing and kind in notes)]
        free, clashes = sort_out([outputs[kind] for kind in wanted], self.protected)
        if free:
            return Job(*item, size, [kind for kind in wanted if outputs[kind] in free], clashes)
        summary = _summary_in(notes.values())
        return Outcome(item.source, "kept" if clashes else "skipped", summary, clashes)

    def _begin(self, job: Job) -> Job | Outcome:
        marks = [_mark(job.source)]
        notes = {kind: self._output(job.stem, kind, marks).present_note() for kind in job.formats}
        if left := [kind for kind, note in notes.items() if note.get("run") != self.run]:
            return job._replace(formats=left, mark=marks[0])
        summary = _summary_in(notes.values())
        warnings = [f"{job.source}: warning: {it}" for it in (summary.warnings if summary else ())]
        return job.outcome(summary, (), warnings)

    def _output(self, stem: str, kind: str, marks: Sequence[str]) -> RecordedOutput[Any]:
        if isinstance(self.place, Url):  # a key must be UTF-8, and a file's name need not be
            name = f"{stem}.{kind}".encode(errors="backslashreplace").decode()
            return StoredOutput(self.place.joined(name), marks, self.overwrite)
        return Output(self.place / f"{stem}.{kind}", marks, self.overwrite)


def label_of(place: Path | Url) -> bytes | None:
    """A random name that is kept in a folder, by which machines know that they see the same one."""
    if isinstance(place, Url):
        return place.joined(f"{RECORDS}/label").read()
    with contextlib.suppress(FileNotFoundError):
        return (place / RECORDS / "label").read_bytes()
    return None


def give_label(place: Path | Url) -> bytes:
    """It keeps any that it has. For a store, this shows that it can be written to."""
    try:
        label = label_of(place) or secrets.token_hex(16).encode()
        if isinstance(place, Url):
            place.joined(f"{RECORDS}/label").write(label)
        elif not label_of(place):
            (place / RECORDS).mkdir(exist_ok=True)
            (place / RECORDS / "label").write_bytes(label)
    except OSError as error:
        raise SpeechError(f"cannot write in {place}: {error.strerror}") from error
    return label


def _size(source: str) -> int:
    if source == STANDARD_INPUT:
        return 1
    return max(1, source.size() if isinstance(source, Url) else os.path.getsize(source))


def _mark(source: str) -> str:
    return source.mark() if isinstance(source, Url) else file_mark(source)


def _summary_in(notes: Iterable[Note]) -> Summary | None:
    for note in notes:
        with contextlib.suppress(KeyError, TypeError):  # as for an output of another command
            return Summary(*(note["summary"][name] for name in Summary._fields))
    return None
