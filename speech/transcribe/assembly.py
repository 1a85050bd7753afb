"""Gathering the words of a recording's chunks into segments, in order of time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from speech.formats.segments import Segment, Word
from speech.text.words import bare, ends_sentence, word_breaks
from speech.transcribe.chunking import MAX_OVERLAP_S, Chunk
from speech.transcribe.stitching import stitch

SEGMENT_PAUSE_S = 1.0  # ends a segment even inside a sentence
LONGEST_SEGMENT_S = 25.0


@dataclass(frozen=True)
class _Open:
    """The last words of a chunk, whose sentence the next may continue."""

    words: list[Word]
    language: str
    until_s: float  # a chunk that starts later does not continue them
    overlapped: bool


class Assembler:
    """Holds words back only while the next chunk could join them, or another channel come first."""

    def __init__(self) -> None:
        self._open: dict[int | None, _Open] = {}
        self._ready: list[Segment] = []

    def add(self, chunk: Chunk, words: list[Word], language: str) -> None:
        channel = chunk.channel
        if earlier := self._open.get(channel):
            if earlier.overlapped:
                words = stitch(earlier.words, words, chunk.start_s, earlier.until_s)
            elif earlier.language == language:
                words = _joined(earlier.words, words)
            else:
                self._ready += sentences(earlier.words, channel, earlier.language)
            del self._open[channel]
        segments = list(sentences(words, channel, language))
        if chunk.overlaps_next:
            done = [s for s in segments if s.end <= chunk.end_s - MAX_OVERLAP_S]
            until_s = chunk.end_s
        elif words:
            done, until_s = segments[:-1], words[-1].end + SEGMENT_PAUSE_S
        else:
            return
        self._ready += done
        held = [word for segment in segments[len(done) :] for word in segment.words]
        self._open[channel] = _Open(held, language, until_s, chunk.overlaps_next)

    def take(self, settled_s: float) -> list[Segment]:
        """The segments that nothing can precede, given that no chunk starts before `settled_s`."""
        for channel, held in list(self._open.items()):
            if held.until_s <= settled_s:
                self._ready += sentences(held.words, channel, held.language)
                del self._open[channel]
        limit_s = min([settled_s, *(it.words[0].start for it in self._open.values() if it.words)])
        self._ready.sort(key=lambda segment: segment.start)
        taken = [segment for segment in self._ready if segment.start <= limit_s]
        del self._ready[: len(taken)]
        return taken


def _joined(before: list[Word], after: list[Word]) -> list[Word]:
    """A model tends to write each chunk as whole sentences. Either side may show that it is not."""
    if not after or after[0].start - before[-1].end >= SEGMENT_PAUSE_S:
        return before + after
    last, first = before[-1], after[0]
    if first.word.lstrip()[:1].islower():
        last = replace(last, word=re.sub(r"(?<=[^\W\d_]{3})\.+$", "", last.word))
    elif last.word[-1].isalpha() or last.word.endswith(","):
        # A word that is also written small nearby is no name.
        small = {bare(word.word) for word in before + after if word.word.islower()}
        first = replace(first, word=first.word.lower()) if bare(first.word) in small else first
    return [*before[:-1], last, first, *after[1:]]


def sentences(
    words: list[Word], channel: int | None, language: str | None = None
) -> Iterator[Segment]:
    start = 0
    for index in word_breaks([word.word for word in words]):
        before, after = words[index - 1 : index + 1]
        if (
            ends_sentence(before.word, after.word, language)
            or after.start - before.end >= SEGMENT_PAUSE_S
            or before.end - words[start].start >= LONGEST_SEGMENT_S
        ):
            yield Segment(tuple(words[start:index]), channel, language)
            start = index
    if words:
        yield Segment(tuple(words[start:]), channel, language)
