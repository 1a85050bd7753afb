"""From chunks to checked words, decoding again in halves what the model got lost in."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from speech.engines.engine import Engine, Recognition
from speech.engines.options import Options
from speech.formats.segments import Word
from speech.runtime.device import explaining_gpu_memory, in_halves
from speech.runtime.workers import in_workers, worker_count
from speech.text.chinese import in_script
from speech.transcribe import checking
from speech.transcribe.chunking import Chunk
from speech.transcribe.pauses import without_pauses
from speech.transcribe.stitching import stitch

_MIN_RETRY_S = 3.0  # the halves of a shorter chunk have too little context to do better


class Checked(NamedTuple):
    words: list[Word]
    dropped: list[Word]


def encode_chunks(engine: Engine[Any], chunks: Sequence[Chunk], options: Options) -> list[Any]:
    def encode(chunk: Chunk) -> Any:
        options.check_cancel()
        with explaining_gpu_memory("even one clip"):
            return engine.encode(chunk.samples)

    # An engine loads parts of itself on first use, which two workers would both do.
    first = list(map(encode, chunks[:1]))
    return first + in_workers(encode, chunks[1:], worker_count(engine.device))


def recognize_chunks(
    engine: Engine[Any],
    chunks: Sequence[Chunk],
    encoded: Sequence[Any],
    languages: Sequence[str],
    options: Options,
) -> list[Checked]:
    """The words of each chunk, on the recording's clock."""
    if not chunks:
        return []

    def decode(batch: Sequence[int]) -> list[Recognition]:
        return engine.decode([encoded[i] for i in batch], [languages[i] for i in batch], options)

    results: list[Checked] = []
    doubtful: dict[int, bool] = {}  # whether the first result is worth keeping
    for chunk, result in zip(chunks, in_halves(decode, range(len(chunks))), strict=True):
        if checking.is_invented(result, chunk):
            words, dropped = [], result.words
            lost = not dropped and checking.sure_speech_s(chunk) >= checking.SURELY_SPEECH_S
        else:
            words, dropped = checking.without_loops(result.words), []
            lost = not result.ended or checking.has_skipped(words, chunk)
        if lost and chunk.duration_s >= _MIN_RETRY_S:
            doubtful[len(results)] = result.ended
        if not result.exact_times:
            words = without_pauses(words, chunk)
        if options.script:
            spellings = in_script([word.word for word in words], options.script)
            words = [replace(word, word=new) for word, new in zip(words, spellings, strict=True)]
        results.append(Checked(_on_the_clock(words, chunk), _on_the_clock(dropped, chunk)))

    options.check_cancel()  # which stops a decoder in the middle of its text
    halves = [half for index in doubtful for half in chunks[index].halves()]
    again = recognize_chunks(
        engine,
        halves,
        encode_chunks(engine, halves, options),
        [languages[index] for index in doubtful for _ in range(2)],
        replace(options, prefix=""),
    )
    for place, (index, ended) in enumerate(doubtful.items()):
        first, second = halves[2 * place : 2 * place + 2]
        left, right = again[2 * place : 2 * place + 2]
        words = left.words + right.words
        if first.overlaps_next:
            words = stitch(left.words, right.words, second.start_s, first.end_s)
        if not ended or _evidence(words) > _evidence(results[index].words):
            results[index] = Checked(words, left.dropped + right.dropped)
    return results


def _on_the_clock(words: list[Word], chunk: Chunk) -> list[Word]:
    def moved(time_s: float) -> float:
        return round(chunk.start_s + min(time_s, chunk.duration_s), 3)

    return [replace(word, start=moved(word.start), end=moved(word.end)) for word in words]


def _evidence(words: list[Word]) -> float:
    """How many of the words can be expected to be right."""
    return sum(word.probability for word in words)
