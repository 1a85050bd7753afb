"""Cutting a recording into utterances, given the times of its words or its cues."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from speech.data.manifest import TOLERANCE_S, Utterance, default_id
from speech.data.screening import Rejects
from speech.formats.segments import AlignedWord, Word
from speech.text.words import ends_clause, ends_sentence

LONGEST_WHOLE_S = 30  # training takes no more by default
# Longer pieces teach more context, and more is lost with each that is in doubt.
_SHORTEST_S, _LONGEST_S = 3, 15
_LONGEST_PAUSE_S = 2
_MARGIN_S = 0.3  # round the words, whose times are not exact

_Pieces = Iterator[tuple[Utterance, Sequence[Word]]]


def cut(whole: Utterance, words: Sequence[Word], speakers: Sequence[str | None] = ()) -> _Pieces:
    """Pieces that hold every word once, each with its words. They overlap only where words do.

    If each word has one of `speakers`, a piece has one too.
    """
    speakers = [speaker or whole.speaker for speaker in speakers or [None] * len(words)]
    is_one = len(set(speakers)) == 1 and whole.duration_s <= _LONGEST_S
    if is_one and words[-1].end <= whole.duration_s + TOLERANCE_S:
        yield replace(whole, text=_text(words), speaker=speakers[0]), words
        return
    first = 0
    while first < len(words):
        stop = _next_cut(words, speakers, first)
        own = words[first:stop]
        from_s, until_s = own[0].start, max(word.end for word in own)
        before_s = (words[first - 1].end + from_s) / 2 if first else 0
        after_s = (until_s + words[stop].start) / 2 if stop < len(words) else whole.duration_s
        start_s = min(from_s, max(before_s, from_s - _MARGIN_S))
        end_s = max(until_s, min(after_s, until_s + _MARGIN_S))
        offset_s = round((whole.offset_s or 0) + start_s, 3)
        # A duration of zero would mean the rest of the file.
        piece = replace(whole, offset_s=offset_s, duration_s=max(0.001, end_s - start_s))
        name = default_id(whole.id, offset_s)
        yield replace(piece, id=name, text=_text(own), speaker=speakers[first]), own
        first = stop


def heard(pieces: _Pieces, rejects: Rejects) -> Iterator[Utterance]:
    """Those in which aligning missed no word."""
    for piece, words in pieces:
        if any(isinstance(word, AlignedWord) and word.missing for word in words):
            rejects.add("with words that were not heard", f"{piece.id} ({piece.text})")
        else:
            yield piece


def _next_cut(words: Sequence[Word], speakers: Sequence[str | None], first: int) -> int:
    """The index of the next piece's first word: after a sentence or a pause, if there is one."""
    merits = {}
    for stop in range(first + 1, len(words)):
        last, following = words[stop - 1], words[stop]
        pause_s = following.start - last.end
        if pause_s > _LONGEST_PAUSE_S or speakers[stop] != speakers[first]:
            return stop
        ending = sum(ends(last.word, following.word) for ends in (ends_clause, ends_sentence))
        merits[stop] = last.end - words[first].start >= _SHORTEST_S, pause_s + ending / 4, stop
        if following.end - words[first].start > _LONGEST_S:
            return max(merits, key=merits.__getitem__)
    return len(words)


def _text(words: Sequence[Word]) -> str:
    return " ".join("".join(word.word for word in words).split())
