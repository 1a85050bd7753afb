"""Times for the words of a text of which only the start and the end are known."""

import itertools
import re

from speech.formats.segments import Word
from speech.text.words import is_unspaced, unbreakable_parts


def spread(text: str, start: float, end: float) -> tuple[Word, ...]:
    """Each word's share of the time is its share of the characters. They join to give `text`."""
    parts = unbreakable_parts(text) if is_unspaced(text) else re.split(r"(?<=\S)(?=\s+\S)", text)
    stops = itertools.accumulate(map(len, parts[:-1]))
    inner = (round(start + (end - start) * stop / len(text), 3) for stop in stops)
    edges = [start, *(min(max(edge, start), end) for edge in inner), end]
    return tuple(map(Word, parts, edges, edges[1:], itertools.repeat(1.0)))
