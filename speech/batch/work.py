"""Transcribing jobs in this process, which may be the only one or a worker of a cluster."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

from speech import __version__
from speech.batch.jobs import Job, Outcome
from speech.batch.summary import Summary, summarize
from speech.errors import AudioError
from speech.formats.cues import Layout
from speech.formats.transcript import Transcript
from speech.formats.writers import hasty_cues
from speech.text.words import bare

if TYPE_CHECKING:
    from speech.engines.engine import Engine
    from speech.transcribe.pipeline import Transcription

_AT_ONCE = 1000  # recordings that are marked together, and may then share batches

Load = Callable[[], "Engine[Any]"]  # the same one each time
OnProgress = Callable[[Job, float, float | None], object]  # with its seconds done, and in all


class Destination(Protocol):
    """`Folder` is one, and says what the methods do."""

    @property
    def layout(self) -> Layout: ...

    def begin(self, jobs: Sequence[Job]) -> Sequence[Job | Outcome]: ...

    def follow(self, job: Job, transcription: "Transcription") -> None: ...

    def write(self, job: Job, transcript: Transcript, summary: Summary) -> list[str]: ...


@dataclass(frozen=True)
class Batch:
    destination: Destination
    keywords: Mapping[str, Any]  # for `Recognizer`
    options: Mapping[str, Any]  # as JSON records them

    def run(
        self, load: Load, jobs: Sequence[Job], progress: OnProgress | None = None
    ) -> Iterator[Outcome]:
        """Each job's outcome, once it is written."""
        for first in range(0, len(jobs), _AT_ONCE):
            begun = self.destination.begin(jobs[first : first + _AT_ONCE])
            yield from (it for it in begun if isinstance(it, Outcome))
            if left := [it for it in begun if isinstance(it, Job)]:
                yield from self._transcribe(load(), left, progress)

    def _transcribe(
        self, engine: "Engine[Any]", jobs: Sequence[Job], progress: OnProgress | None
    ) -> Iterator[Outcome]:
        from speech.audio.reading import Recording
        from speech.transcribe.recognizer import Recognizer

        recordings = [Recording(job.source) for job in jobs]
        keywords: dict[str, Any] = {**self.keywords}
        job = jobs[0]
        if progress:
            keywords["progress"] = lambda done_s, total_s: progress(job, done_s, total_s)
        transcriptions = Recognizer(engine).stream_many(recordings, **keywords)
        for job, recording in zip(jobs, recordings, strict=True):
            began_s = time.monotonic()
            transcription = next(transcriptions)
            try:
                self.destination.follow(job, transcription)
                transcript = transcription.result()
            except AudioError as error:
                yield job.outcome(None, [str(error)], ())
                continue
            transcript = replace(
                transcript, file=str(job.source), version=__version__, options=self.options
            )
            summary = summarize(transcript, time.monotonic() - began_s)
            problems = self.destination.write(job, transcript, summary)
            remarks = [f"{recording.name}: {it}" for it in self._remarks(job, transcript) if it]
            yield job.outcome(summary, problems, remarks)

    def _remarks(self, job: Job, transcript: Transcript) -> Iterator[str]:
        dropped = transcript.dropped
        if count := sum(bool(bare(word.word)) for segment in dropped for word in segment.words):
            yield (
                f"left out {count} word{'s' * (count > 1)} where nobody seems to speak, from "
                f"{dropped[0].start:.1f} s; JSON lists them under 'dropped'"
            )
        yield hasty_cues(transcript.segments, job.formats, self.destination.layout)
        yield from (f"warning: {warning}" for warning in transcript.warnings)
