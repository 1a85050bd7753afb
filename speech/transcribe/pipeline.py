"""Streaming many recordings through one model, with chunks batched across all of them."""

import itertools
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from speech.audio.reading import Recording
from speech.engines.engine import Engine
from speech.engines.options import Options
from speech.errors import AudioError
from speech.formats.segments import Segment
from speech.formats.transcript import Transcript
from speech.transcribe.assembly import Assembler, sentences
from speech.transcribe.chunking import Chunk, Chunker
from speech.transcribe.reader import encode_chunks, read_chunks

# Speech gathered before the model runs. The first round is short so that text appears soon;
# the later ones are long so that clips of like length can share a batch.
_FIRST_ROUND_S, _ROUND_S = 30, 240
_ROUND_CHUNKS = 64
# Input that arrives slowly, from a pipe, is not kept waiting for a full round.
_PATIENCE_S = 3
_LANGUAGE_SAMPLE_S = 30


@dataclass(eq=False)
class Job:
    """One recording on its way through. Its fields are final once its segments have run out."""

    recording: Recording
    language: str | None
    error: AudioError | None = None
    ended: bool = False
    done_s: float = 0
    speech_s: float = 0
    segments: list[Segment] = field(default_factory=list)
    dropped: list[Segment] = field(default_factory=list)
    assembler: Assembler = field(default_factory=Assembler)

    def finish(self, segments: Iterator[Segment]) -> Transcript:
        """Run through what is left of this job's `segments`. Raises its error, if it has one."""
        for _ in segments:
            pass
        if self.error:
            raise self.error
        duration_s, warnings = round(self.recording.duration_s, 3), tuple(self.recording.warnings)
        kept, dropped = tuple(self.segments), tuple(self.dropped)
        return Transcript(kept, self.language, duration_s, warnings, dropped)


_Event = tuple[Job, list[Segment]]


@dataclass
class _Step:
    """The chunks, each with its channel, that one more block of a recording completed."""

    job: Job
    chunks: list[tuple[int | None, Chunk]]
    settled_s: float  # infinite at the end of the recording


def run(
    engine: Engine[Any],
    recordings: Iterable[Recording],
    options: Options,
    on_progress: Callable[[Job], None] = lambda job: None,
    wanted: Callable[[], bool] = lambda: True,
) -> Iterator[tuple[Job, Iterator[Segment]]]:
    """Each recording's job, in order, with its segments as they finish.

    Use up one job's segments before asking for the next job. Once the results are not `wanted`,
    they end early.
    """
    steps = (
        step
        for recording in recordings
        for step in _cut(Job(recording, options.language), engine, options)
    )

    def events() -> Iterator[_Event]:
        for batch in itertools.takewhile(lambda _: wanted(), _rounds(steps)):
            for job, segments in _read(batch, engine, options):
                on_progress(job)
                yield job, segments

    def segments_of(first: _Event, rest: Iterator[_Event]) -> Iterator[Segment]:
        # This stops at the job's own last event: looking at the next could mean a round's wait.
        for job, segments in itertools.chain([first], rest):
            yield from segments
            if job.ended:
                return

    stream = events()
    for event in stream:
        yield event[0], segments_of(event, stream)


def _cut(job: Job, engine: Engine[Any], options: Options) -> Iterator[_Step]:
    mono, rate = options.channels == "mix", engine.sample_rate
    chunkers: list[Chunker] = []
    position = 0

    def feed(block: np.ndarray[Any, Any], last: bool) -> list[tuple[int | None, Chunk]]:
        # A broadcast may gain or lose channels part-way; those absent are silent.
        block = np.pad(block, ((0, 0), (0, len(chunkers) - block.shape[1])))
        return [
            (None if mono else index + 1, chunk)
            for index, chunker in enumerate(chunkers)
            for chunk in chunker.feed(block[:, index], last=last)
        ]

    try:
        for block in job.recording.blocks(rate, mono=mono):
            chunkers += [
                Chunker(rate, engine.longest_clip_s, position / rate, keep_all=not options.vad)
                for _ in range(len(chunkers), block.shape[1])
            ]
            position += len(block)
            chunks = feed(block, last=False)
            yield _Step(job, chunks, min(chunker.settled_s for chunker in chunkers))
    except AudioError as error:
        job.error = error
    yield _Step(job, feed(np.zeros((0, 0), np.float32), last=True), math.inf)


def _rounds(steps: Iterable[_Step]) -> Iterator[list[_Step]]:
    """Group steps into rounds with enough speech to keep the model's batches full."""
    batch: list[_Step] = []
    durations_s: list[float] = []
    enough_s, deadline = _FIRST_ROUND_S, time.monotonic() + _PATIENCE_S
    for step in steps:
        batch.append(step)
        new_s = [chunk.duration_s for _, chunk in step.chunks]
        durations_s += new_s
        job = step.job
        job.speech_s += sum(new_s)
        full = sum(durations_s) >= enough_s or len(durations_s) >= _ROUND_CHUNKS
        sampled = job.language or job.speech_s >= _LANGUAGE_SAMPLE_S or step.settled_s == math.inf
        if (full and sampled) or not durations_s or time.monotonic() > deadline:
            yield batch
            enough_s = _ROUND_S if durations_s else enough_s
            batch, durations_s, deadline = [], [], time.monotonic() + _PATIENCE_S
    yield batch


def _read(steps: list[_Step], engine: Engine[Any], options: Options) -> Iterator[_Event]:
    jobs = [step.job for step in steps for _ in step.chunks]
    chunks = [chunk for step in steps for _, chunk in step.chunks]
    encoded = encode_chunks(engine, chunks)
    languages = _languages(jobs, chunks, encoded, engine)
    results = read_chunks(engine, chunks, encoded, languages, options)
    del encoded
    readings = zip(results, languages, strict=True)
    for step in steps:
        job = step.job
        for channel, chunk in step.chunks:
            (words, dropped), language = next(readings)
            job.dropped += sentences(dropped, channel)
            if words:  # a language guessed from noise must not bind the speech that follows
                job.language = language
            job.assembler.add(channel, chunk, words)
        job.ended = step.settled_s == math.inf
        job.done_s = min(step.settled_s, job.recording.duration_s)
        segments = job.assembler.take(step.settled_s)
        job.segments += segments
        yield job, segments


def _languages(
    jobs: list[Job], chunks: list[Chunk], encoded: list[Any], engine: Engine[Any]
) -> list[str]:
    """Each chunk's language: its job's, or a vote of the job's first chunks by their speech."""
    sampled_s = dict.fromkeys(jobs, 0.0)
    voters = []
    for index, (job, chunk) in enumerate(zip(jobs, chunks, strict=True)):
        if job.language is None and sampled_s[job] < _LANGUAGE_SAMPLE_S:
            sampled_s[job] += chunk.duration_s if chunk.speech.any() else 0
            voters.append(index)
    votes: dict[Job, Counter[str]] = {job: Counter() for job in jobs}
    for index, odds in zip(
        voters, engine.detect_language([encoded[i] for i in voters]), strict=True
    ):
        weight = float(chunks[index].probabilities.sum())
        votes[jobs[index]].update({code: weight * share for code, share in odds.items()})
    return [job.language or votes[job].most_common(1)[0][0] for job in jobs]
