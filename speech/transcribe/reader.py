"""From chunks to checked words, reading again in halves what the model got lost in."""

from collections.abc import Sequence
from typing import Any

from speech.transcribe import checking
from speech.transcribe.chunking import Chunk
from speech.transcribe.engine import Engine
from speech.transcribe.options import Options
from speech.transcribe.stitching import stitch
from speech.transcribe.transcript import Word

_MIN_RETRY_S = 3.0  # the halves of a shorter chunk have too little context to do better


def read_chunks(
    engine: Engine[Any],
    chunks: Sequence[Chunk],
    encoded: Sequence[Any],
    languages: Sequence[str],
    options: Options,
) -> list[list[Word]]:
    """The words of each chunk, on the recording's clock."""
    if not chunks:
        return []
    results: list[list[Word]] = []
    doubtful: dict[int, bool] = {}  # whether the first reading is worth keeping
    for chunk, reading in zip(chunks, engine.read(encoded, languages, options), strict=True):
        if checking.is_invented(reading, chunk):
            results.append([])
            continue
        words = checking.without_loops(reading.words)
        lost = not reading.ended or checking.has_skipped(words, chunk)
        if lost and chunk.duration_s >= _MIN_RETRY_S:
            doubtful[len(results)] = reading.ended
        results.append(checking.placed(words, chunk))

    halves = [half for index in doubtful for half in chunks[index].halves()]
    again = read_chunks(
        engine,
        halves,
        [engine.encode(half.samples) for half in halves],
        [languages[index] for index in doubtful for _ in range(2)],
        options,
    )
    for place, (index, ended) in enumerate(doubtful.items()):
        first, second = halves[2 * place : 2 * place + 2]
        left, right = again[2 * place : 2 * place + 2]
        words = left + right
        if first.overlaps_next:
            words = stitch(left, right, second.start_s, first.end_s)
        if not ended or _evidence(words) > _evidence(results[index]):
            results[index] = words
    return results


def _evidence(words: list[Word]) -> float:
    """How many of the words can be expected to be right."""
    return sum(word.probability for word in words)
