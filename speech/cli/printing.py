"""Standard output as the destination of a batch, which shows text as soon as it is found."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from speech.audio.container import STANDARD_INPUT
from speech.batch.jobs import Job
from speech.batch.summary import Summary
from speech.cli.console import report, show
from speech.formats.cues import Layout
from speech.formats.transcript import Transcript, render
from speech.formats.writers import STREAMED, one_line, render_stream

if TYPE_CHECKING:
    from speech.transcribe.pipeline import Transcription


class StandardOutput:
    def __init__(self, kind: str, layout: Layout, *, headed: bool) -> None:
        self.layout, self._kind = layout, kind
        self._headed = headed and kind not in ("json", "rttm")  # which name their recording

    def begin(self, jobs: Sequence[Job]) -> Sequence[Job]:
        return jobs

    def follow(self, job: Job, transcription: "Transcription") -> None:
        if not (first := list(itertools.islice(transcription, 1))):
            transcription.result()  # raises, so that nothing is printed for an unreadable file
        if self._headed:
            show(f"==> {one_line(job.source)} <==\n")
        if self._kind in STREAMED:
            segments = itertools.chain(first, transcription)
            for piece in render_stream(segments, self._kind, self.layout):
                show(piece)

    def write(self, job: Job, transcript: Transcript, summary: Summary) -> list[str]:
        if self._kind not in STREAMED:
            show(render(transcript, self._kind, self.layout, job.stem))
        if not transcript.segments and self._kind != "json":
            name = "standard input" if job.source == STANDARD_INPUT else job.source
            report(f"{name}: no speech was found")
        return []
