"""Transcribing recordings, with their chunks gathered into rounds across all of them.

A round is what goes to the scheduler at once. Rounds are counted in seconds of audio, so how fast
the audio arrives changes nothing.
"""

import collections
import itertools
import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from speech.audio.reading import Recording
from speech.engines.scheduled import EncodedClip, ScheduledEngine
from speech.engines.settings import Decoding
from speech.errors import AudioError
from speech.formats.segments import Segment
from speech.formats.transcript import Transcript
from speech.runtime.scheduler import Call
from speech.transcribe.chunking import MAX_CHUNK_S, Chunk
from speech.transcribe.languages import Spoken
from speech.transcribe.options import OnProgress, Options
from speech.transcribe.reading import Block, read_blocks
from speech.transcribe.recognition import examine, recognize_followed
from speech.transcribe.stream import Stream

# A short round brings text soon. A long one is faster, since clips of like length share a batch.
_SHORT_ROUND_S, _LONG_ROUND_S = 30, 160
_SHORT_CHUNK_S = 3.75  # a round of shorter chunks ends at as many as it would have of these
_LANGUAGE_SAMPLE_S = 30


@dataclass
class _Round:
    chunks: dict[Stream, list[Chunk]] = field(default_factory=dict)
    # For each stream, the time before which no later chunk starts; infinite at its end.
    settled_s: dict[Stream, float] = field(default_factory=dict)
    encoding: Call[EncodedClip] | None = None
    short: bool = False


class Transcription:
    """One recording on its way through. Iterate for its segments, and then ask for the `result`."""

    def __init__(
        self, stream: Stream, rounds: Iterator[object], progress: OnProgress | None
    ) -> None:
        self._stream, self._segments = stream, _segments(stream, rounds, progress)

    def __iter__(self) -> Iterator[Segment]:
        return self._segments

    def result(self) -> Transcript:
        """Runs through the rest of the recording. Raises `AudioError` if it cannot be read."""
        collections.deque(self._segments, 0)
        return self._stream.transcript()


def _segments(
    stream: Stream, rounds: Iterator[object], progress: OnProgress | None
) -> Iterator[Segment]:
    while True:
        recording, settled_s = stream.recording, stream.settled_s
        if progress:
            total_s = recording.duration_s if settled_s == math.inf else recording.expected_s
            progress(min(settled_s, total_s or math.inf, recording.duration_s), total_s)
        yield from stream.take()
        if settled_s == math.inf:
            return
        next(rounds)


def run(
    model: ScheduledEngine,
    recordings: Iterable[Recording],
    options: Options,
    progress: OnProgress | None = None,
    *,
    prompt: bool = False,
    keep: bool = True,
) -> Iterator[Transcription]:
    """Each recording's transcription, in order.

    If the text should be `prompt`, every round is short. Unless segments are to `keep`, the result
    has none, so that a recording may be endless.
    """
    engine, opened = model.engine, collections.deque[Stream]()
    round_s: float = _LONG_ROUND_S
    if engine.device.type != "cpu" or engine.fixed_batch_size:  # enough to fill a search's batch
        round_s = max(round_s, model.batch_size(MAX_CHUNK_S, options.decoding) * MAX_CHUNK_S)

    def fed() -> Iterator[tuple[Stream, float, list[Chunk]]]:
        stream = None
        blocks = read_blocks(recordings, model, options, ahead_s=round_s)
        for recording, block in blocks:
            model.check_cancel()
            if not stream:
                opened.append(stream := Stream(recording, model, options, keep=keep))
            if isinstance(block, Block):
                yield stream, len(block.samples) / engine.sample_rate, stream.feed(block)
            else:
                yield stream, 0, stream.finish(block if isinstance(block, AudioError) else None)
                stream = None

    # A later recording may be read only if that cannot mean waiting, or spoil an earlier one.
    overlap = isinstance(recordings, Sequence) and not any(it.arrives for it in recordings)
    rounds = _transcribed(model, _gathered(fed(), round_s, prompt), options.decoding, overlap)
    while opened or any(opened for _ in rounds):
        transcription = Transcription(opened.popleft(), rounds, progress)
        yield transcription
        collections.deque(transcription, 0)


def _gathered(
    fed: Iterable[tuple[Stream, float, list[Chunk]]], round_s: float, prompt: bool
) -> Iterator[_Round]:
    """The first round is short, and so is every round of audio that someone may be waiting for."""
    current, first, waited_s, count = _Round(), True, 0.0, 0
    for stream, block_s, chunks in fed:
        current.chunks.setdefault(stream, []).extend(chunks)
        current.settled_s[stream] = stream.cut_s
        waited_s += block_s if count else sum(chunk.duration_s for chunk in chunks)
        count += len(chunks)
        current.short = first or prompt or stream.recording.arrives
        full = waited_s >= (_SHORT_ROUND_S if current.short else round_s)
        sampled = stream.speech_s >= _LANGUAGE_SAMPLE_S or stream.cut_s == math.inf
        full = full or count * _SHORT_CHUNK_S >= round_s
        if (full and (sampled or stream.follower.commonest)) or not count:
            yield current
            current, first, waited_s, count = _Round(), first and not count, 0, 0
    yield current


def _transcribed(
    model: ScheduledEngine, rounds: Iterable[_Round], decoding: Decoding, overlap: bool
) -> Generator[_Round, None, None]:
    """With `overlap`, the next round is read and encoded while the device would be idle."""
    begun = collections.deque[_Round]()
    try:
        for new in rounds:
            begun.append(new)
            if chunks := list(itertools.chain(*new.chunks.values())):
                new.encoding = model.start_encoding([chunk.samples for chunk in chunks], decoding)
            # Rounds with no chunk are one block long, and are not worth finishing a round for.
            ahead = overlap and not new.short and bool(begun[0].encoding)
            while begun and (not ahead or sum(bool(each.encoding) for each in begun) > 1):
                _transcribe(model, begun[0], decoding)
                yield begun.popleft()
        while begun:
            _transcribe(model, begun[0], decoding)
            yield begun.popleft()
    finally:
        for encoding in filter(None, (each.encoding for each in begun)):
            encoding.close()


def _transcribe(model: ScheduledEngine, current: _Round, decoding: Decoding) -> None:
    spoken = _by_language(model, current, decoding) if current.encoding else {}
    results = iter(recognize_followed(model, list(itertools.chain(*spoken.values())), decoding))
    for stream, settled_s in current.settled_s.items():
        for clip, _ in spoken.get(stream, ()):
            stream.add(clip.chunk, *next(results))
        stream.settle(settled_s)


def _by_language(
    model: ScheduledEngine, current: _Round, decoding: Decoding
) -> dict[Stream, list[Spoken]]:
    """Each stream's chunks, encoded, and cut wherever their language changes."""
    assert current.encoding
    chunks = list(itertools.chain(*current.chunks.values()))
    found = iter(examine(model, chunks, decoding, current.encoding.results()))
    clips = {stream: [next(found) for _ in own] for stream, own in current.chunks.items()}
    parts = {stream: stream.follower.parts_to_examine(own) for stream, own in clips.items()}
    chunks = [part for own in parts.values() for each in own for part in each]
    found = iter(examine(model, chunks, decoding))
    return {
        stream: stream.follower.assign(own, [[next(found) for _ in it] for it in parts[stream]])
        for stream, own in clips.items()
    }
