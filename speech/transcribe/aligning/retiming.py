"""New times for the cues of existing subtitles, from the times of their words."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from speech.formats.segments import AlignedWord
from speech.formats.source_cues import SourceCue, Subtitles
from speech.text.words import bare

_LINGER_S = 1.0  # the most that a cue outlasts its speech, to stay up for as long as it did
_NUDGE_S = 0.1  # the most that a cue waits for squeezed ones before it

Span = tuple[float, float]


def retime(
    subtitles: Subtitles, by_cue: Mapping[int, Sequence[AlignedWord]], *, omit_missing: bool
) -> Subtitles:
    """`by_cue` has the words of each cue, by its place in the file, in the order of speaking."""
    cues, words = [subtitles.cues[place] for place in by_cue], list(by_cue.values())
    heard = [index for index, own in enumerate(words) if any(map(_was_heard, own))]
    spans = {index: _speech_span(words[index]) for index in heard}
    for before, after in itertools.pairwise([*heard, len(cues)]):
        (start_s, end_s), old = spans[before], cues[before]
        wished_s = min(start_s + old.end - old.start, end_s + _LINGER_S)
        room_s = spans[after][0] if after in spans else math.inf
        # Leave the cues between these two a share of the pause.
        room_s = (end_s + room_s) / 2 if any(words[before + 1 : after]) else room_s
        spans[before] = start_s, max(end_s, min(wished_s, room_s))
    letters_s = {
        place: [word.start for word in own for _ in bare(word.word)]
        for place, own in by_cue.items()
    }
    absent = {
        place
        for place, own in by_cue.items()
        if omit_missing and any(word.missing for word in own) and not any(map(_was_heard, own))
    }
    return moved(subtitles, list(by_cue), spans, letters_s).without(absent)


def moved(
    subtitles: Subtitles,
    order: Sequence[int],
    spans: Mapping[int, Span],
    letters_s: Mapping[int, Sequence[float]],
) -> Subtitles:
    """`spans` has new times by a cue's rank in `order`. The others move with their neighbours."""
    cues, spans = [subtitles.cues[place] for place in order], dict(spans)
    for before, after in itertools.pairwise([None, *sorted(spans), None]):
        between = range(0 if before is None else before + 1, len(cues) if after is None else after)
        left = None if before is None else (cues[before].end, spans[before][1])
        right = None if after is None else (cues[after].start, spans[after][0])
        spans.update(zip(between, _carried([cues[i] for i in between], left, right), strict=True))
    new, last_s = list(subtitles.cues), 0.0
    tick_s = 0.01 if subtitles.kind == "ass" else 0.001  # a cue must end after it starts
    for rank, (place, cue) in enumerate(zip(order, cues, strict=True)):
        start_s, end_s = spans[rank]
        start_s = last_s if 0 < last_s - start_s < _NUDGE_S else start_s
        last_s = max(end_s, round(start_s / tick_s) * tick_s + tick_s)
        new[place] = subtitles.retimed(cue, start_s, last_s, letters_s.get(place, ()))
    # The layers of one line in ASS are shown together.
    pairs = list(zip(subtitles.cues, new, strict=True))
    firsts = {(old.start, old.end): cue for old, cue in pairs if old.said}
    for place, old in enumerate(subtitles.cues):
        if not old.said and (first := firsts.get((old.start, old.end))):
            new[place] = subtitles.retimed(old, first.start, first.end)
    return replace(subtitles, cues=tuple(new))


def _was_heard(word: AlignedWord) -> bool:
    return word.probability > 0 and not word.missing


def _speech_span(words: Sequence[AlignedWord]) -> Span:
    placed = [word for word in words if word.probability > 0]
    return placed[0].start, placed[-1].end


def _carried(cues: list[SourceCue], left: Span | None, right: Span | None) -> Iterator[Span]:
    """`left` is the old and new end of the heard cue before these, and `right` the next start."""
    (old_from, new_from), (old_until, new_until) = left or right or (0, 0), right or left or (0, 0)

    def shifted(old_s: float) -> float:
        if old_s <= old_from:
            new_s = old_s + new_from - old_from
        elif old_s >= old_until:
            new_s = old_s + new_until - old_until
        else:
            new_s = new_from + (old_s - old_from) * (new_until - new_from) / (old_until - old_from)
        return max(0, new_s)

    for cue in cues:
        start_s = shifted(cue.start)
        if left and right and old_until < old_from:  # the old times say nothing
            start_s = new_from
        end_s = min(shifted(cue.end), start_s + cue.end - cue.start + _LINGER_S)
        yield start_s, end_s
