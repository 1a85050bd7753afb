"""Cutting recordings into utterances, with text from a model or from a transcript of the whole."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from data_tools.corpus import Corpus, Request
from speech.cli.console import progress_bar, report
from speech.cli.process import start_torch
from speech.data.manifest import Utterance, default_id
from speech.data.screening import screen
from speech.errors import AudioError, SpeechError
from speech.formats.segments import AlignedWord, Word
from speech.formats.transcript import Transcript
from speech.text.words import ends_clause, ends_sentence

_LONGEST_WHOLE_S = 30  # training takes no more by default
# Longer pieces teach more context, and more is lost with each that is in doubt.
_SHORTEST_S, _LONGEST_S = 3, 15
_LONGEST_PAUSE_S = 2
_MARGIN_S = 0.3  # round the words, whose times are not exact
_SURE = 0.8  # the mean probability of an utterance's words


def label(corpus: Corpus, request: Request) -> Corpus:
    """Utterances that have text and are short enough stay as they are."""
    start_torch(0)
    labeller = _Labeller(request)
    return {split: list(labeller.utterances(found)) for split, found in corpus.items()}


class _Labeller:
    def __init__(self, request: Request) -> None:
        from speech.transcribe.recognizer import load

        self._model, self._language = request.label_with, request.language
        self._recognizer, self._rejects = load(request.label_with), request.rejects

    def utterances(self, found: Sequence[Utterance]) -> Iterator[Utterance]:
        found = screen(found, self._rejects, fill_durations=True)
        yield from (u for u in found if u.text and u.duration_s <= _LONGEST_WHOLE_S)
        for whole in (u for u in found if u.text and u.duration_s > _LONGEST_WHOLE_S):
            yield from self._aligned(whole)
        yield from self._transcribed([u for u in found if not u.text])

    def _aligned(self, whole: Utterance) -> Iterator[Utterance]:
        try:
            timed = self._recognizer.align(whole.recording(), whole.text, language=self._language)
        except SpeechError as error:
            self._rejects.add("that could not be aligned", f"{whole.id} ({error})")
            return
        for piece, words in cut(whole, _words(timed)):
            if any(isinstance(word, AlignedWord) and word.missing for word in words):
                self._rejects.add("with words that were not heard", f"{piece.id} ({piece.text})")
            else:
                yield piece

    def _transcribed(self, wholes: Sequence[Utterance]) -> Iterator[Utterance]:
        recordings = (whole.recording() for whole in wholes)
        results = self._recognizer.stream_many(recordings, language=self._language)
        bar = progress_bar(len(wholes), iterable=results, desc="labelling")
        for whole, transcription in zip(wholes, bar, strict=True):
            try:
                result = transcription.result()
            except AudioError as error:
                self._rejects.add("that could not be decoded", f"{whole.id} ({error})")
                continue
            for warning in result.warnings:
                report(f"warning: {whole.id}: {warning}")
            if not result.segments:
                self._rejects.add("with no speech", whole.id)
            for piece, words in cut(whole, _words(result)):
                if fmean(word.probability for word in words) < _SURE:
                    self._rejects.add("whose label is doubtful", f"{piece.id} ({piece.text})")
                else:
                    yield replace(piece, labelled_by=self._model)


def cut(whole: Utterance, words: Sequence[Word]) -> Iterator[tuple[Utterance, Sequence[Word]]]:
    """Pieces that do not overlap and hold every word once, each with its words."""
    if words and whole.duration_s <= _LONGEST_S:
        yield replace(whole, text=_text(words)), words
        return
    first = 0
    while first < len(words):
        stop = _next_cut(words, first)
        before_s = (words[first - 1].end + words[first].start) / 2 if first else 0
        after_s = (
            (words[stop - 1].end + words[stop].start) / 2 if stop < len(words) else whole.duration_s
        )
        start_s = max(before_s, words[first].start - _MARGIN_S)
        end_s = min(after_s, words[stop - 1].end + _MARGIN_S)
        offset_s, own = round((whole.offset_s or 0) + start_s, 3), words[first:stop]
        name = default_id(whole.id, offset_s)
        yield Utterance(name, whole.path, end_s - start_s, _text(own), offset_s, whole.speaker), own
        first = stop


def _next_cut(words: Sequence[Word], first: int) -> int:
    """The index of the next piece's first word: after a sentence or a pause, if there is one."""
    merits = {}
    for stop in range(first + 1, len(words)):
        last, following = words[stop - 1], words[stop]
        pause_s = following.start - last.end
        if pause_s > _LONGEST_PAUSE_S:
            return stop
        ending = sum(ends(last.word, following.word) for ends in (ends_clause, ends_sentence))
        merits[stop] = last.end - words[first].start >= _SHORTEST_S, pause_s + ending / 4, stop
        if following.end - words[first].start > _LONGEST_S:
            return max(merits, key=merits.__getitem__)
    return len(words)


def _words(transcript: Transcript) -> list[Word]:
    return [word for segment in transcript.segments for word in segment.words]


def _text(words: Sequence[Word]) -> str:
    return " ".join("".join(word.word for word in words).split())
