"""Gathering the words of a recording's chunks into segments, in order of time."""

import itertools
from collections.abc import Iterator

from speech.formats.segments import Segment, Word
from speech.text.words import ends_sentence, is_unspaced, unbreakable_parts
from speech.transcribe.chunking import MAX_OVERLAP_S, Chunk
from speech.transcribe.stitching import stitch

SEGMENT_PAUSE_S = 1.0  # ends a segment even inside a sentence
LONGEST_SEGMENT_S = 25.0


class Assembler:
    """Holds words back only while an overlapping chunk, or another channel, could come first."""

    def __init__(self) -> None:
        self._open: dict[int | None, tuple[list[Word], float]] = {}  # and where their chunk ends
        self._ready: list[Segment] = []

    def add(self, channel: int | None, chunk: Chunk, words: list[Word]) -> None:
        if channel in self._open:
            earlier, end_s = self._open.pop(channel)
            words = stitch(earlier, words, chunk.start_s, end_s)
        segments = list(sentences(words, channel))
        if chunk.overlaps_next:
            shared_s = chunk.end_s - MAX_OVERLAP_S
            held = [word for s in segments if s.end > shared_s for word in s.words]
            segments = [s for s in segments if s.end <= shared_s]
            self._open[channel] = held, chunk.end_s
        self._ready += segments

    def take(self, settled_s: float) -> list[Segment]:
        """The segments that nothing can precede, given that no chunk starts before `settled_s`."""
        for channel, (words, end_s) in list(self._open.items()):
            if end_s <= settled_s:  # the chunk that overlapped it held no speech
                self._ready += sentences(words, channel)
                del self._open[channel]
        limit_s = min([settled_s, *(words[0].start for words, _ in self._open.values() if words)])
        self._ready.sort(key=lambda segment: segment.start)
        taken = [segment for segment in self._ready if segment.start <= limit_s]
        del self._ready[: len(taken)]
        return taken


def sentences(words: list[Word], channel: int | None) -> Iterator[Segment]:
    start = 0
    for index in word_breaks(words):
        before, after = words[index - 1 : index + 1]
        if (
            ends_sentence(before.word, after.word)
            or after.start - before.end >= SEGMENT_PAUSE_S
            or before.end - words[start].start >= LONGEST_SEGMENT_S
        ):
            yield Segment(tuple(words[start:index]), channel)
            start = index
    if words:
        yield Segment(tuple(words[start:]), channel)


def word_breaks(words: list[Word]) -> list[int]:
    """The words that a segment may start with. Without spaces, some are only part of a word."""
    text = "".join(word.word for word in words)
    if not is_unspaced(text):
        return list(range(1, len(words)))
    allowed = set(itertools.accumulate(map(len, unbreakable_parts(text))))
    ends = itertools.accumulate(len(word.word) for word in words[:-1])
    return [index for index, end in enumerate(ends, 1) if end in allowed]
