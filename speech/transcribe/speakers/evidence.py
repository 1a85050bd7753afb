"""How much each piece tells of who the speakers are, judged by the words in it.

A laugh or an "um" sounds like nobody. One word said again and again sounds more like itself than
like its speaker, so a heap of "okay" would pass for another person.
"""

from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from speech.formats.segments import Segment
from speech.text.fillers import cleaned
from speech.text.words import bare
from speech.transcribe.speakers.diarizer import Piece


def weighed(pieces: Sequence[Piece], segments: Iterable[Segment]) -> list[Piece]:
    """One channel's pieces, each with its `evidence`."""
    said = sorted(
        ((word.start + word.end) / 2, bare(text))
        for segment in segments
        for word, text in zip(
            segment.words, cleaned([w.word for w in segment.words], segment.language), strict=True
        )
        if text
    )
    middles, words = [middle for middle, _ in said], [word for _, word in said]
    contents = [
        frozenset(words[bisect(middles, piece.start_s) : bisect(middles, piece.end_s)])
        for piece in pieces
    ]
    # The root, so that someone who only ever answers "yes" or "no" is still found.
    counts = Counter(contents)
    return [
        replace(piece, evidence=counts[content] ** -0.5 if content else 0)
        for piece, content in zip(pieces, contents, strict=True)
    ]
