"""One recording's state: it is fed audio and gives chunks, and is given their words."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from speech.audio.reading import Recording
from speech.engines.engine import Engine, describe
from speech.engines.scheduled import ScheduledEngine
from speech.errors import AudioError
from speech.formats.corrections import Corrector
from speech.formats.segments import Segment
from speech.formats.transcript import Transcript
from speech.transcribe.assembly import Assembler, sentences
from speech.transcribe.chunking import Chunk, Chunker
from speech.transcribe.languages import LanguageFollower
from speech.transcribe.options import Options
from speech.transcribe.reading import Block
from speech.transcribe.recognition import Checked
from speech.transcribe.speakers.labelling import Labeller
from speech.transcribe.unclear import UnclearSpeech
from speech.transcribe.untranscribed import Untranscribed


class Stream:
    def __init__(
        self, recording: Recording, model: ScheduledEngine, options: Options, *, keep: bool
    ) -> None:
        engine = model.engine
        self.recording, self.follower = recording, LanguageFollower(options.decoding.language)
        self._rate, self._longest_s = engine.sample_rate, engine.longest_clip_s
        self._selection, self._keep = options.selection, keep
        self._labeller = Labeller(options.speakers, model, apart=not options.selection.mono)
        self._engine, self._decoding = engine, options.decoding
        self._unclear = UnclearSpeech(engine.foreign_advice)
        self._assembler, self._corrector = Assembler(), Corrector(options.corrections)
        self._writers: dict[str | None, Engine[Any]] = {}  # of each language
        self._untranscribed = Untranscribed()
        self._chunkers: list[Chunker] = []
        self._error: AudioError | None = None
        self._ready, self._kept, self._dropped = list[Segment](), list[Segment](), list[Segment]()
        self._position, self.speech_s = 0, 0.0
        # No later chunk starts before the first time, and all before the second have their words.
        # Both are infinite at the end.
        self.cut_s = self.settled_s = 0.0

    def feed(self, block: Block, *, last: bool = False) -> list[Chunk]:
        """The chunks that it completes."""
        start_s, chunkers, selection = self._position / self._rate, self._chunkers, self._selection
        chunkers += [
            Chunker(
                self._rate,
                self._longest_s,
                start_s,
                None if selection.mono else index + 1,
                keep_all=not selection.vad,
            )
            for index in range(len(chunkers), block.samples.shape[1])
        ]
        samples = block.samples
        if absent := len(chunkers) - samples.shape[1]:  # a broadcast may lose channels part-way
            samples = np.pad(samples, ((0, 0), (0, absent)))
        self._position += len(samples)
        self._labeller.feed(samples)
        chunks = []
        for index, chunker in enumerate(chunkers):
            if block.scores:
                chunks += chunker.add(samples[:, index], *block.scores[index])
            else:
                chunks += chunker.feed(samples[:, index], last=last)
        self.speech_s += sum(chunk.duration_s for chunk in chunks)
        self.cut_s = math.inf if last else min(chunker.settled_s for chunker in chunkers)
        return chunks

    def finish(self, error: AudioError | None) -> list[Chunk]:
        self._error = error
        return self.feed(Block(np.zeros((0, 0), np.float32)), last=True)

    def add(self, chunk: Chunk, language: str, result: Checked) -> None:
        self._dropped += sentences(result.dropped, chunk.channel) if self._keep else ()
        if language not in self._writers:
            decoding = replace(self._decoding, language=language)
            self._writers[language] = self._engine.engine_for(decoding)
        self.follower.note(language, result.words, chunk.channel)
        self._unclear.note(result.words, chunk)
        self._untranscribed.note(result, chunk.channel)
        self._assembler.add(chunk, result.words, language)

    def settle(self, time_s: float) -> None:
        """Every chunk that starts before that time has been added."""
        labelled = self._labeller.take(self._assembler.take(time_s), time_s)
        segments = [
            replace(segment, model=self._writers[segment.language].name)
            for segment in self._corrector.segments(labelled)
        ]
        self._ready += segments
        self._kept += segments if self._keep else ()
        self.settled_s = time_s
        if time_s == math.inf:
            self.recording.warnings += self._unclear.notices + self._untranscribed.notices

    def take(self) -> list[Segment]:
        """The segments that have been finished since the last call."""
        ready, self._ready = self._ready, []
        return ready

    def transcript(self) -> Transcript:
        if self._error:
            raise self._error
        return Transcript(
            tuple(self._kept),
            self.follower.commonest,
            round(self.recording.duration_s, 3),
            tuple(self.recording.warnings),
            tuple(self._dropped),
            self._labeller.turns,
            untranscribed=self._untranscribed.spans,
            model=describe(self._writers.values() or [self._engine]),
        )
