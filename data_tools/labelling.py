"""Cutting recordings into utterances, with text from a model or from a transcript of the whole."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from data_tools.corpus import Corpus, Request
from data_tools.cutting import LONGEST_WHOLE_S, cut, heard
from data_tools.turns import Said, joined
from speech.cli.console import progress_bar, report
from speech.cli.process import start_torch
from speech.data.manifest import Utterance
from speech.data.screening import screen
from speech.errors import AudioError, SpeechError
from speech.formats.segments import Word
from speech.formats.transcript import Transcript
from speech.text.words import bare

_SURE = 0.8  # the mean probability of an utterance's words


def label(corpus: Corpus, request: Request, said: Mapping[str, Sequence[Said]]) -> Corpus:
    """Utterances that have text and are short enough stay as they are.

    `said` has the turns of those texts that name their speakers, by the utterance's id.
    """
    start_torch(0)
    labeller = _Labeller(request, said)
    return {split: list(labeller.utterances(found)) for split, found in corpus.items()}


class _Labeller:
    def __init__(self, request: Request, said: Mapping[str, Sequence[Said]]) -> None:
        from speech.transcribe.recognizer import load

        self._model, self._language = request.label_with, request.language
        self._recognizer, self._rejects = load(request.label_with), request.rejects
        self._said = said

    def utterances(self, found: Sequence[Utterance]) -> Iterator[Utterance]:
        found = screen(found, self._rejects, preparing=True)
        yield from (u for u in found if u.text and u.duration_s <= LONGEST_WHOLE_S)
        for whole in (u for u in found if u.text and u.duration_s > LONGEST_WHOLE_S):
            yield from self._aligned(whole)
        yield from self._transcribed([u for u in found if not u.text])

    def _aligned(self, whole: Utterance) -> Iterator[Utterance]:
        said = self._said.get(whole.id) or [Said(whole.text, 0, None)]
        turns = itertools.groupby(said, lambda part: part.speaker)
        text = "\n\n".join(joined(parts) for _, parts in turns)
        try:
            timed = self._recognizer.align(whole.recording(), text, language=self._language)
        except SpeechError as error:
            self._rejects.add("that could not be aligned", f"{whole.id} ({error})")
            return
        words = _words(timed)
        yield from heard(cut(whole, words, _speakers(words, said)), self._rejects)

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


def _words(transcript: Transcript) -> list[Word]:
    return [word for segment in transcript.segments for word in segment.words]


def _speakers(words: Sequence[Word], said: Sequence[Said]) -> list[str | None]:
    """Of each word. Both have the same letters, though they may be divided differently."""
    by_letter = [part.speaker for part in said for _ in bare(part.text)] or [None]
    starts = itertools.accumulate((len(bare(word.word)) for word in words[:-1]), initial=0)
    return [by_letter[min(start, len(by_letter) - 1)] for start in starts]
