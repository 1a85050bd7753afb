"""From chunks to checked words, decoding again what the model got lost in or passed over."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from speech.audio.vad import FRAME_S
from speech.engines.engine import Recognition
from speech.engines.scheduled import EncodedClip, ScheduledEngine
from speech.engines.settings import Decoding
from speech.formats.segments import Span, Word
from speech.text.chinese import in_script
from speech.transcribe import checking
from speech.transcribe.chunking import Chunk
from speech.transcribe.languages import Examined, Spoken
from speech.transcribe.pauses import without_pauses
from speech.transcribe.stitching import stitch

_MIN_RETRY_S = 3.0  # the halves of a shorter chunk have too little context to do better
_REPORTED_S = 1.5  # between words, less is nearly always a filler that the model does not write


class Checked(NamedTuple):
    words: list[Word]
    dropped: list[Word]
    untranscribed: Sequence[Span] = ()  # clear speech that has no words even so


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


def recognize_followed(
    model: ScheduledEngine, spoken: Sequence[Spoken], decoding: Decoding
) -> list[tuple[str, Checked]]:
    """Each clip's language and words.

    A model is unsure of what it writes for a language that it lacks. Where such a language was
    likely too, the clip is taken to be in that one, and so goes to a model that has it.
    """
    found = list(
        zip((it.language for it in spoken), recognize(model, spoken, decoding), strict=True)
    )
    others: dict[int, Spoken] = {}
    for index, ((clip, _), (language, result)) in enumerate(zip(spoken, found, strict=True)):
        if not decoding.language and checking.is_unsure(result.words):
            known = model.engine.engine_for(replace(decoding, language=language)).capabilities
            if rivals := [it for it in clip.likely if it not in known.languages]:
                others[index] = Spoken(clip, rivals[0])
    again = recognize(model, list(others.values()), decoding)
    for (index, other), result in zip(others.items(), again, strict=True):
        found[index] = other.language, result
    return found


def recognize(
    model: ScheduledEngine, spoken: Sequence[Spoken], decoding: Decoding
) -> list[Checked]:
    """The words of each clip, on the recording's clock."""
    settings = {
        language: replace(decoding, language=language, detected=not decoding.language)
        for language in {language for _, language in spoken}
    }
    chunks, own = [clip.chunk for clip, _ in spoken], [settings[it] for _, it in spoken]
    results = _decoded(model, chunks, own, [clip.encoded for clip, _ in spoken])

    # Speech that was passed over is decoded alone, where the model has nothing else to attend to.
    gaps = [
        (index, chunks[index].before(gap.stop).after(gap.start))
        for index, result in enumerate(results)
        for gap in _wordless(result.words, chunks[index], decoding)
    ]
    alone = [replace(own[index], prefix="", beam_size=1) for index, _ in gaps]
    again = _decoded(model, [part for _, part in gaps], alone, in_halves=False)
    for (index, part), found in zip(gaps, again, strict=True):
        words, dropped, spans = results[index]
        if checking.is_passage(found.words, own[index].language) or not words:
            words = sorted(words + found.words, key=lambda word: word.start)
        elif found.words:
            continue
        left = [_span(gap, part) for gap in _wordless(found.words, part, decoding)]
        left = [span for span in left if span.end - span.start >= _REPORTED_S or not words]
        results[index] = Checked(words, dropped, [*spans, *left])
    return results


def _decoded(
    model: ScheduledEngine,
    chunks: Sequence[Chunk],
    settings: Sequence[Decoding],
    encoded: Sequence[EncodedClip] = (),
    *,
    in_halves: bool = True,
) -> list[Checked]:
    """A chunk in which the model got lost is decoded again `in_halves`, and so on down."""
    if not chunks:
        return []
    samples = [chunk.samples for chunk in chunks]
    found = model.decode(encoded or samples, settings)
    checked = list(map(_checked, found, chunks, settings))
    results = [result for result, _ in checked]
    lost = [
        index
        for index, (_, is_lost) in enumerate(checked)
        if in_halves and is_lost and chunks[index].duration_s >= _MIN_RETRY_S
    ]
    halves = [half for index in lost for half in chunks[index].halves()]
    again = _decoded(model, halves, [replace(settings[at], prefix="") for at in lost for _ in "ab"])
    for place, index in enumerate(lost):
        first, second = halves[2 * place : 2 * place + 2]
        left, right = again[2 * place : 2 * place + 2]
        words = left.words + right.words
        if first.overlaps_next:
            words = stitch(left.words, right.words, second.start_s, first.end_s)
        if not found[index].ended or _evidence(words) > _evidence(results[index].words):
            results[index] = Checked(words, left.dropped + right.dropped)
    return results


def _checked(result: Recognition, chunk: Chunk, decoding: Decoding) -> tuple[Checked, bool]:
    """And whether the model got lost."""
    if checking.is_invented(result, chunk):
        words, dropped = [], result.words
        lost = not dropped and checking.sure_speech_s(chunk) >= checking.SURELY_SPEECH_S
    else:
        words, dropped = checking.without_loops(result.words), []
        # Times that take in pauses take in skipped speech too, so it leaves no gap between words.
        lost = not result.ended or (not result.trimmed and checking.has_skipped(words, chunk))
    if not result.trimmed:
        words = without_pauses(words, chunk)
    if decoding.script:
        spellings = in_script([word.word for word in words], decoding.script)
        words = [replace(word, word=new) for word, new in zip(words, spellings, strict=True)]
    return Checked(_on_the_clock(words, chunk), _on_the_clock(dropped, chunk)), lost


def _wordless(words: list[Word], chunk: Chunk, decoding: Decoding) -> list[range]:
    """A translation's words do not lie where their speech does."""
    return [] if words and decoding.task == "translate" else checking.wordless(words, chunk)


def _span(frames: range, chunk: Chunk) -> Span:
    return Span(*(round(chunk.start_s + at * FRAME_S, 3) for at in (frames.start, frames.stop)))


def _on_the_clock(words: list[Word], chunk: Chunk) -> list[Word]:
    start_s, duration_s = chunk.start_s, chunk.duration_s

    def moved(time_s: float) -> float:
        return round(start_s + min(time_s, duration_s), 3)

    return [Word(it.word, moved(it.start), moved(it.end), it.probability) for it in words]


def _evidence(words: list[Word]) -> float:
    """How many of the words can be expected to be right."""
    return sum(word.probability for word in words)
