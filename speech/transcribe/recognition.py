"""From chunks to checked words, decoding again in halves what the model got lost in."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from speech.engines.scheduled import EncodedClip, ScheduledEngine
from speech.engines.settings import Decoding
from speech.formats.segments import Word
from speech.text.chinese import in_script
from speech.transcribe import checking
from speech.transcribe.chunking import Chunk
from speech.transcribe.languages import Examined, Spoken
from speech.transcribe.pauses import without_pauses
from speech.transcribe.stitching import stitch

_MIN_RETRY_S = 3.0  # the halves of a shorter chunk have too little context to do better


class Checked(NamedTuple):
    words: list[Word]
    dropped: list[Word]


def examine(
    model: ScheduledEngine,
    chunks: Sequence[Chunk],
    decoding: Decoding,
    encoded: Sequence[EncodedClip] = (),
) -> list[Examined]:
    """Encode the chunks and detect their language, unless either has been done."""
    encoded = encoded or model.encode([chunk.samples for chunk in chunks], decoding)
    language = decoding.language
    odds = [{language: 1.0}] * len(chunks) if language else model.detect_language(encoded)
    return list(map(Examined, chunks, encoded, odds))


def recognize(
    model: ScheduledEngine, spoken: Sequence[Spoken], decoding: Decoding
) -> list[Checked]:
    """The words of each clip, on the recording's clock."""
    if not spoken:
        return []
    settings = {
        language: replace(decoding, language=language, detected=not decoding.language)
        for language in {language for _, language in spoken}
    }
    found = model.decode([it.encoded for it, _ in spoken], [settings[it] for _, it in spoken])
    chunks = [clip.chunk for clip, _ in spoken]
    results: list[Checked] = []
    doubtful: dict[int, bool] = {}  # whether the first result is worth keeping
    for chunk, result in zip(chunks, found, strict=True):
        if checking.is_invented(result, chunk):
            words, dropped = [], result.words
            lost = not dropped and checking.sure_speech_s(chunk) >= checking.SURELY_SPEECH_S
        else:
            words, dropped = checking.without_loops(result.words), []
            lost = not result.ended or checking.has_skipped(words, chunk)
        if lost and chunk.duration_s >= _MIN_RETRY_S:
            doubtful[len(results)] = result.ended
        if not result.trimmed:
            words = without_pauses(words, chunk)
        if decoding.script:
            spellings = in_script([word.word for word in words], decoding.script)
            words = [replace(word, word=new) for word, new in zip(words, spellings, strict=True)]
        results.append(Checked(_on_the_clock(words, chunk), _on_the_clock(dropped, chunk)))

    halves = [half for index in doubtful for half in chunks[index].halves()]
    languages = [spoken[index].language for index in doubtful for _ in range(2)]
    clips = map(Examined, halves, model.encode([half.samples for half in halves], decoding))
    again = recognize(model, list(map(Spoken, clips, languages)), replace(decoding, prefix=""))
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
    start_s, duration_s = chunk.start_s, chunk.duration_s

    def moved(time_s: float) -> float:
        return round(start_s + min(time_s, duration_s), 3)

    return [Word(it.word, moved(it.start), moved(it.end), it.probability) for it in words]


def _evidence(words: list[Word]) -> float:
    """How many of the words can be expected to be right."""
    return sum(word.probability for word in words)
