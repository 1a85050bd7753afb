"""Reading recordings for a model, in parallel where one thread could not keep up with it.

For a GPU, files are cut into stretches, which other processes decode, resample and score with the
VAD. Threads would not do: a codec gives 20 ms at a time, and each piece needs Python's lock.

A stretch is found by seeking, so it is trusted only if it begins with the sound that the one before
ended on. Otherwise, and on any sign of damage, the file is read in order from there.
"""

import collections
import contextlib
import itertools
import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from speech.audio.bleed import without_bleed
from speech.audio.reading import Recording
from speech.audio.resampling import Samples
from speech.audio.tracks import Track
from speech.audio.vad import Vad, Verdicts, frames_in
from speech.errors import AudioError
from speech.notices import Notice
from speech.runtime.processes import process_count, submit
from speech.transcribe.options import Options

if TYPE_CHECKING:  # the reading processes start sooner without the models
    from speech.engines.scheduled import ScheduledEngine

# Both are multiples of 4 s, which is a whole number of the VAD's frames.
_STRETCH_S, _LEAD_S = 80, 4  # the second is read before a stretch, for the VAD to settle
_SLACK_S = 10  # by which a file may be longer than it says, and its last stretch with it
_VAD_BLOCK_S = 16
_SEAM_TOLERANCE = 0.01  # of the sound's own size; a lossy decoder settles to far less
_LEAST_STRETCHES = 8  # fewer are read sooner than the processes start
_LONGEST_S = 1e6  # a file that says it is longer is not believed


class Block(NamedTuple):
    samples: Samples  # (T, channels)
    scores: Sequence[tuple[Samples, Verdicts]] = ()  # the VAD's for each channel, if it has run


class _Span(NamedTuple):
    path: str
    start_s: int
    length_s: float
    is_last: bool


class _Stretch(NamedTuple):
    block: Block
    before: Samples  # the second before it
    end_s: float
    is_last: bool
    warnings: list[Notice]


_NONE = _Span("", 0, _STRETCH_S, True)
Read = tuple[Recording, Block | AudioError | None]  # a block, or else how the recording ended


def read_blocks(
    recordings: Iterable[Recording], model: "ScheduledEngine", options: Options, ahead_s: float
) -> Iterator[Read]:
    """Each recording's blocks, and then its end. About `ahead_s` are read before their time."""
    rate, mono = model.engine.sample_rate, options.selection.mono
    track = Track(options.selection.track, options.decoding.language)
    # Taking the next item of an iterator may close or delete the one before.
    for group in [recordings] if isinstance(recordings, Sequence) else ([r] for r in recordings):
        spans = (
            (number, span)
            for number, recording in enumerate(group)
            for span in ([] if model.engine.device.type == "cpu" else _spans(recording)) or [_NONE]
        )
        started = _started(spans, (rate, mono, track), ahead_s + _STRETCH_S * process_count())
        for number, own in itertools.groupby(started, lambda each: each[0]):
            recording = group[number]
            try:
                done = yield from _trusted(recording, (future for _, future in own))
                if done is not None:
                    blocks = recording.blocks(rate, mono=mono, stop=model.cancel, track=track)
                    blocks = without_bleed(blocks, rate)
                    yield from ((recording, Block(samples)) for samples in _after(done, blocks))
            except AudioError as error:
                yield recording, error
            else:
                yield recording, None


def _after(skipped: int, blocks: Iterable[Samples]) -> Iterator[Samples]:
    for samples in blocks:
        if len(samples) >= skipped:
            yield samples[skipped:]
        skipped = max(0, skipped - len(samples))


def _spans(recording: Recording) -> list[_Span]:
    """There are none for a recording that must be read in order."""
    if path := recording.whole_file:
        with contextlib.suppress(AudioError):
            recording.expected_s = recording.stated_s()
    if not (path and (length_s := recording.expected_s) and length_s < _LONGEST_S):
        return []
    starts_s = range(0, max(1, math.ceil(length_s - _LEAD_S)), _STRETCH_S)
    return [_Span(path, at, min(_STRETCH_S, length_s - at), at == starts_s[-1]) for at in starts_s]


def _started(
    spans: Iterator[tuple[int, _Span]], how: tuple[int, bool, Track], ahead_s: float
) -> Iterator[tuple[int, Future[_Stretch] | None]]:
    """The reading of each span, if any, after its recording's number. Later ones have begun."""
    first = list(itertools.islice(spans, _LEAST_STRETCHES))
    spans, worthwhile = itertools.chain(first, spans), len(first) == _LEAST_STRETCHES
    begun, held_s = collections.deque[tuple[int, Future[_Stretch] | None, float]](), 0.0
    for number, span in spans:
        future = submit(_read, span, *how) if span.path and worthwhile else None
        begun.append((number, future, span.length_s + 1))
        held_s += span.length_s + 1
        while held_s >= ahead_s and begun:
            held_s -= begun[0][2]
            yield begun.popleft()[:2]
    while begun:
        yield begun.popleft()[:2]


def _trusted(
    recording: Recording, futures: Iterable[Future[_Stretch] | None]
) -> Generator[Read, None, int | None]:
    """The blocks of the sound stretches. It returns their samples, or None if that was all."""
    done, ending = 0, None
    for future in futures:
        if not future or future.exception():  # reading in order will name the cause
            break
        block, before, end_s, is_last, warnings = future.result()
        if any(warning.code != "other_tracks" for warning in warnings):
            break
        if ending is not None and not (
            ending.shape == before.shape
            and _size(ending - before) < _SEAM_TOLERANCE * _size(ending)
        ):
            break
        recording.duration_s, recording.warnings = end_s, warnings
        yield recording, block
        if is_last:
            return None
        done, ending = done + len(block.samples), block.samples[-len(before) :]
    return done


def _size(samples: Samples) -> float:
    return float(np.abs(samples).sum())


def _read(span: _Span, rate: int, mono: bool, track: Track) -> _Stretch:
    """In a reading process. A little is read after the span too, for the resampler to settle."""
    lead_s, length_s = min(_LEAD_S, span.start_s), _STRETCH_S + _SLACK_S * span.is_last
    from_s, wanted_s = span.start_s - lead_s, lead_s + length_s + 1
    recording = Recording(span.path, span_s=(from_s, wanted_s))
    samples = np.concatenate(
        list(without_bleed(recording.blocks(rate, mono=mono, track=track), rate))
    )
    is_last = recording.duration_s < wanted_s - 0.5
    if len(samples) <= lead_s * rate or is_last != span.is_last:
        raise AudioError("it is not as long as it says")
    scores, own = [], slice(frames_in(lead_s), None if is_last else frames_in(lead_s + length_s))
    for channel in samples.T:
        vad, edges = Vad(rate), range(_VAD_BLOCK_S * rate, len(channel), _VAD_BLOCK_S * rate)
        *blocks, last = np.split(channel, edges)
        found = zip(*map(vad.feed, blocks), vad.feed(last, last=True), strict=True)
        probabilities, speech = (np.concatenate(parts)[own] for parts in found)
        scores.append((probabilities, speech))
    block = Block(samples[lead_s * rate : None if is_last else (lead_s + length_s) * rate], scores)
    before = samples[max(0, lead_s - 1) * rate :][:rate]
    end_s = from_s + (recording.duration_s if is_last else lead_s + length_s)
    return _Stretch(block, before, end_s, is_last, recording.warnings)
