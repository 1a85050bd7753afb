"""Streaming many recordings through one engine, with chunks batched across all of them.

Blocks are cut into chunks, chunks are gathered into rounds, and the engine takes a round at a
time. Rounds are counted in seconds of audio, so how fast the audio arrives changes nothing.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from speech.audio.reading import Recording
from speech.audio.resampling import Samples
from speech.audio.tracks import Track
from speech.engines.engine import Engine
from speech.engines.options import Options
from speech.errors import AudioError
from speech.formats.segments import Segment
from speech.formats.transcript import Transcript
from speech.transcribe.assembly import Assembler, sentences
from speech.transcribe.chunking import Chunk, Chunker
from speech.transcribe.doubt import Doubt
from speech.transcribe.languages import Follower, Spoken, examine
from speech.transcribe.recognition import recognize_chunks
from speech.transcribe.speakers.labelling import Labeller

# A short round brings text soon. A long one is faster, since clips of like length share a batch.
_SHORT_ROUND_S, _LONG_ROUND_S = 30, 240
_ROUND_CHUNKS = 64
_LANGUAGE_SAMPLE_S = 30

Progress = Callable[[float, float | None], object]  # seconds done, and in all if that is known


@dataclass(eq=False)
class _Job:
    """What the pipeline keeps of one recording."""

    recording: Recording
    follower: Follower
    labeller: Labeller
    doubt: Doubt
    error: AudioError | None = None
    speech_s: float = 0
    assembler: Assembler = field(default_factory=Assembler)


@dataclass(frozen=True)
class _Step:
    """One more block of a recording: the chunks that it completed, each after its channel."""

    job: _Job
    block_s: float
    chunks: list[tuple[int | None, Chunk]]
    settled_s: float  # before which no later chunk starts; infinite at the end of the recording


@dataclass(frozen=True)
class _Update:
    """What came of a step."""

    step: _Step
    segments: list[Segment]
    dropped: list[Segment]


class Transcription:
    """One recording on its way through. Iterate for its segments, and then ask for the `result`."""

    def __init__(
        self, first: _Update, rest: Iterator[_Update], progress: Progress | None, keep: bool
    ) -> None:
        self._job = first.step.job
        self._kept: list[Segment] = []
        self._dropped: list[Segment] = []
        self._segments = self._follow(first, rest, progress, keep)

    def __iter__(self) -> Iterator[Segment]:
        return self._segments

    def result(self) -> Transcript:
        """Runs through the rest of the recording. Raises `AudioError` if it cannot be read."""
        self._drain()
        if self._job.error:
            raise self._job.error
        recording = self._job.recording
        duration_s, warnings = round(recording.duration_s, 3), tuple(recording.warnings)
        kept, dropped, turns = tuple(self._kept), tuple(self._dropped), self._job.labeller.turns
        return Transcript(kept, self._job.follower.commonest, duration_s, warnings, dropped, turns)

    def _drain(self) -> None:
        for _ in self._segments:
            pass

    def _follow(
        self, update: _Update, rest: Iterator[_Update], progress: Progress | None, keep: bool
    ) -> Iterator[Segment]:
        recording = self._job.recording
        while True:
            ended = update.step.settled_s == math.inf
            if keep:
                self._kept += update.segments
                self._dropped += update.dropped
            if progress:
                total_s = recording.duration_s if ended else recording.expected_s
                progress(
                    min(update.step.settled_s, total_s or math.inf, recording.duration_s), total_s
                )
            yield from update.segments
            if ended:  # without looking at the next update, which could mean a round's wait
                return
            update = next(rest)


def run(
    engine: Engine[Any],
    recordings: Iterable[Recording],
    options: Options,
    progress: Progress | None = None,
    *,
    endless: bool = False,
) -> Iterator[Transcription]:
    """Each recording's transcription, in order.

    If they may be `endless`, every round is short, and no segment is kept for the result.
    """
    labeller = functools.partial(Labeller, options, engine.sample_rate)
    advice = engine.capabilities.foreign_advice
    jobs = (_Job(it, Follower(options.language), labeller(), Doubt(advice)) for it in recordings)
    steps = (step for job in jobs for step in _cut(job, engine, options))
    updates = (
        update for batch in _rounds(steps, endless) for update in _read(batch, engine, options)
    )
    for first in updates:
        transcription = Transcription(first, updates, progress, keep=not endless)
        yield transcription
        transcription._drain()


def _cut(job: _Job, engine: Engine[Any], options: Options) -> Iterator[_Step]:
    mono, rate = options.channels == "mix", engine.sample_rate
    chunkers: list[Chunker] = []
    position = 0

    def feed(block: Samples, last: bool) -> list[tuple[int | None, Chunk]]:
        options.check_cancel()
        # A broadcast may gain or lose channels part-way; those absent are silent.
        block = np.pad(block, ((0, 0), (0, len(chunkers) - block.shape[1])))
        job.labeller.feed(block)
        return [
            (None if mono else index + 1, chunk)
            for index, chunker in enumerate(chunkers)
            for chunk in chunker.feed(block[:, index], last=last)
        ]

    try:
        track = Track(options.track, options.language)
        for block in job.recording.blocks(rate, mono=mono, stop=options.cancel, track=track):
            chunkers += [
                Chunker(rate, engine.longest_clip_s, position / rate, keep_all=not options.vad)
                for _ in range(len(chunkers), block.shape[1])
            ]
            position += len(block)
            chunks = feed(block, last=False)
            settled_s = min(chunker.settled_s for chunker in chunkers)
            yield _Step(job, len(block) / rate, chunks, settled_s)
    except AudioError as error:
        job.error = error
    yield _Step(job, 0, feed(np.zeros((0, 0), np.float32), last=True), math.inf)


def _rounds(steps: Iterable[_Step], endless: bool) -> Iterator[list[_Step]]:
    """The first round is short, and so is every round of audio that someone may be waiting for."""
    batch: list[_Step] = []
    first, waited_s, count = True, 0.0, 0
    for step in steps:
        batch.append(step)
        job, new_s = step.job, sum(chunk.duration_s for _, chunk in step.chunks)
        job.speech_s += new_s
        waited_s += step.block_s if count else new_s
        count += len(step.chunks)
        short = first or endless or job.recording.arrives
        full = waited_s >= (_SHORT_ROUND_S if short else _LONG_ROUND_S) or count >= _ROUND_CHUNKS
        enough = job.speech_s >= _LANGUAGE_SAMPLE_S or step.settled_s == math.inf
        sampled = job.follower.commonest or enough
        if (full and sampled) or not count:
            yield batch
            batch, first, waited_s, count = [], first and not count, 0, 0
    yield batch


def _read(steps: list[_Step], engine: Engine[Any], options: Options) -> Iterator[_Update]:
    divided = _by_language(steps, engine, options)
    spoken = [part for parts in divided for part in parts]
    chunks, encoded = [clip.chunk for clip, _ in spoken], [clip.encoded for clip, _ in spoken]
    languages, counts = [language for _, language in spoken], iter([len(p) for p in divided])
    found = recognize_chunks(engine, chunks, encoded, languages, options)
    results = zip(chunks, languages, found, strict=True)
    del divided, spoken, encoded
    for step in steps:
        job, dropped = step.job, list[Segment]()
        for channel, _ in step.chunks:
            for chunk, language, result in itertools.islice(results, next(counts)):
                dropped += sentences(result.dropped, channel)
                job.follower.note(language, result.words, channel)
                job.doubt.note(result.words, chunk)
                job.assembler.add(channel, chunk, result.words, language)
        if step.settled_s == math.inf:
            job.recording.warnings += job.doubt.warnings
        segments = job.labeller.take(job.assembler.take(step.settled_s), step.settled_s)
        yield _Update(step, segments, dropped)


def _by_language(steps: list[_Step], engine: Engine[Any], options: Options) -> list[list[Spoken]]:
    """Each chunk of the round, encoded, and cut wherever its language changes."""
    again = functools.partial(examine, engine, options=options)
    clips = iter(again([chunk for step in steps for _, chunk in step.chunks]))
    divided = []
    for job, run in itertools.groupby(steps, lambda step: step.job):
        channels = [channel for step in run for channel, _ in step.chunks]
        divided += job.follower.divide([next(clips) for _ in channels], channels, again)
    return divided
