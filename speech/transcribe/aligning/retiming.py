"""New times for the cues of existing subtitles, from the times of their words."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from speech.formats.segments import AlignedWord
from speech.formats.subtitles import SourceCue, Subtitles, retimed
from speech.text.words import bare

_LINGER_S = 1.0  # the most that a cue outlasts its speech, to stay up for as long as it did
_BRIEFEST_S = 0.001  # a cue must end after it starts
_NUDGE_S = 0.1  # the most that a cue waits for such brief ones before it

_Span = tuple[float, float]


def retime(
    subtitles: Subtitles, words: Sequence[Sequence[AlignedWord]], *, omit_missing: bool
) -> Subtitles:
    """`words` are those of each cue. One with none that was heard moves with its neighbours."""
    cues = subtitles.cues
    heard = [index for index, own in enumerate(words) if any(map(_was_heard, own))]
    spans = {index: _speech_span(words[index]) for index in heard}
    for before, after in itertools.pairwise([None, *heard, None]):
        between = range(0 if before is None else before + 1, len(cues) if after is None else after)
        if before is not None:
            (start_s, end_s), old = spans[before], cues[before]
            wished_s = min(start_s + old.end - old.start, end_s + _LINGER_S)
            room_s = math.inf if after is None else spans[after][0]
            # Leave the cues between these two a share of the pause.
            room_s = (end_s + room_s) / 2 if any(words[index] for index in between) else room_s
            spans[before] = start_s, max(end_s, min(wished_s, room_s))
        left = None if before is None else (cues[before].end, spans[before][1])
        right = None if after is None else (cues[after].start, spans[after][0])
        spans.update(zip(between, _carried([cues[i] for i in between], left, right), strict=True))
    kept: list[SourceCue] = []
    for index, (cue, own) in enumerate(zip(cues, words, strict=True)):
        start_s, end_s = spans[index]
        if omit_missing and any(w.missing for w in own) and not any(map(_was_heard, own)):
            continue
        if kept and 0 < kept[-1].end - start_s < _NUDGE_S:
            start_s = kept[-1].end
        end_s = max(end_s, round(start_s, 3) + _BRIEFEST_S)
        letters_s = [word.start for word in own for _ in bare(word.word)]
        kept.append(retimed(cue, start_s, end_s, letters_s))
    return replace(subtitles, cues=tuple(kept))


def _was_heard(word: AlignedWord) -> bool:
    return word.probability > 0 and not word.missing


def _speech_span(words: Sequence[AlignedWord]) -> _Span:
    placed = [word for word in words if word.probability > 0]
    return placed[0].start, placed[-1].end


def _carried(cues: list[SourceCue], left: _Span | None, right: _Span | None) -> Iterator[_Span]:
    """`left` is the old and new end of the heard cue before these, and `right` the next start."""
    (old_from, new_from), (old_until, new_until) = left or right or (0, 0), right or left or (0, 0)

    def moved(old_s: float) -> float:
        if old_s <= old_from:
            new_s = old_s + new_from - old_from
        elif old_s >= old_until:
            new_s = old_s + new_until - old_until
        else:
            new_s = new_from + (old_s - old_from) * (new_until - new_from) / (old_until - old_from)
        return max(0, new_s)

    for cue in cues:
        start_s = moved(cue.start)
        if left and right and old_until < old_from:  # the old times say nothing
            start_s = new_from
        end_s = min(moved(cue.end), start_s + cue.end - cue.start + _LINGER_S)
        yield start_s, end_s
