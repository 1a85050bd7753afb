"""Aligning one text to one recording."""

import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from speech.audio.reading import Recording
from speech.audio.resampling import Samples
from speech.audio.vad import Vad
from speech.engines.engine import UNDETERMINED
from speech.engines.scheduled import ScheduledEngine
from speech.engines.settings import Decoding
from speech.errors import SpeechError
from speech.files import NamedText
from speech.formats.corrections import Corrections
from speech.formats.labelled import Passage, passages, read_script
from speech.formats.readers import transcript_of
from speech.formats.segments import AlignedWord, Segment, spoken_by, turns_of
from speech.formats.source_cues import Subtitles
from speech.formats.subtitles import read_subtitles
from speech.formats.transcript import Subtitled, Transcript
from speech.notices import Notice
from speech.text.identification import language_of
from speech.text.script import Role, Written
from speech.transcribe import pipeline
from speech.transcribe.aligning.by_frames import FrameHearing
from speech.transcribe.aligning.by_speech import synchronised
from speech.transcribe.aligning.by_words import WordHearing
from speech.transcribe.aligning.hearing import Hearing
from speech.transcribe.aligning.labels import Matched, match_cues, match_text, words_of
from speech.transcribe.aligning.matching import is_right_text
from speech.transcribe.aligning.retiming import retime
from speech.transcribe.aligning.timing import divided, timed
from speech.transcribe.options import OnProgress, Options

# Subtitles in a kindred language share some words with the speech, but fewer than this.
_SAME_LANGUAGE_SHARE = 0.6


def align(
    model: ScheduledEngine,
    recording: Recording,
    text: str | os.PathLike[str],
    language: str | None,
    progress: OnProgress | None,
    *,
    keep_cues: bool,
    omit_missing: bool,
    corrections: Corrections,
) -> Transcript:
    content = text if isinstance(text, str) else read_script(Path(text))
    name = content.name if isinstance(content, NamedText) else "the text"
    subtitles = read_subtitles(content, name)
    if keep_cues and not subtitles:
        raise SpeechError(f"{name} has no cues to keep: it is not SRT, WebVTT or ASS")
    orders = _orders(subtitles) if subtitles else []
    texts = [_lines(subtitles, it) for it in orders] if subtitles else [passages(content)]
    words = words_of(texts[0])
    if not any(word.role is Role.SPEECH for word in words):
        raise SpeechError(f"{name} has no words, other than labels and notes in brackets")
    with tempfile.TemporaryFile() as spool:
        watched = _Watched(recording, model, always=keep_cues)
        hearing = _hear(model, watched, words, language, progress, spool)
        match = match_cues if subtitles else match_text
        tries = [match(lines, hearing, recording.duration_s) for lines in texts]
    best = max(range(len(tries)), key=lambda at: tries[at].heard)
    found, is_right = tries[best], is_right_text(tries[best].words, tries[best].matches, hearing)
    is_weak = found.heard < _SAME_LANGUAGE_SHARE * sum(it.role is Role.SPEECH for it in words)
    written = language_of("".join(it.text for it in words)) if is_weak or not is_right else None
    is_foreign = written not in (None, hearing.language) and hearing.language != UNDETERMINED
    result = None
    if subtitles and keep_cues and is_foreign:
        result = _by_speech(subtitles, watched, written)
        if not (result or is_right):
            cause = "its cues do not fit the times of the speech"
            raise SpeechError(f"{name} is not in the language of {recording.name}, and {cause}")
    if not (result or is_right):
        hint = _hint(text, hearing)
        if subtitles and is_foreign:
            hint = "; --keep-cues retimes subtitles in another language"
        elif keep_cues and language:
            hint = "; if it is a translation, --language is that of the speech"
        raise SpeechError(f"{name} is not what is said in {recording.name}{hint}")
    kept = (subtitles, orders[best]) if subtitles and keep_cues else None
    result = result or _by_words(found, hearing, recording, kept, omit_missing)
    result = replace(result, turns=turns_of(result.segments))
    return corrections.transcript(result)


def _orders(subtitles: Subtitles) -> list[list[int]]:
    """The cues by their times, and as they stand if that differs. Either may be what is wrong."""
    standing = list(range(len(subtitles.cues)))
    by_time = sorted(standing, key=lambda place: subtitles.cues[place].start)
    spoken = [place for place in by_time if subtitles.cues[place].said]
    return [by_time] if spoken == sorted(spoken) else [by_time, standing]


def _lines(subtitles: Subtitles, order: Sequence[int]) -> list[Passage]:
    return [Passage(it.text, it.speaker) for place in order for it in subtitles.cues[place].said]


def _by_words(
    found: Matched,
    hearing: Hearing,
    recording: Recording,
    kept: tuple[Subtitles, Sequence[int]] | None,
    omit_missing: bool,
) -> Transcript:
    """`kept` are subtitles whose cues stay, with the order in which those were matched."""
    aligned = timed(found.words, found.matches, recording.duration_s)

    def segments(groups: Iterable[Sequence[AlignedWord]]) -> Iterator[Segment]:
        speakers = iter(found.speakers)
        for group in groups:
            pairs = zip(group, speakers, strict=False)
            for speaker, run in itertools.groupby(pairs, lambda pair: pair[1]):
                if own := tuple(w for w, _ in run if not (omit_missing and w.missing)):
                    language = hearing.language_at(own[0].start)
                    yield spoken_by(Segment(own, language=language), speaker)

    warnings = (*recording.warnings, *_unheard(aligned))
    details = hearing.language, round(recording.duration_s, 3), warnings
    if not kept:
        return Transcript(tuple(segments(divided(found.words, aligned))), *details)
    subtitles, order = kept
    cue_of_line = [place for place in order for _ in subtitles.cues[place].said]
    by_cue: dict[int, list[AlignedWord]] = {place: [] for place in order}
    for word, placed in zip(found.words, aligned, strict=True):
        by_cue[cue_of_line[word.line]].append(placed)
    subtitles = retime(subtitles, by_cue, omit_missing=omit_missing)
    return Subtitled(tuple(segments(by_cue.values())), *details, subtitles=subtitles)


def _by_speech(subtitles: Subtitles, heard: "_Watched", language: str | None) -> Transcript | None:
    if not (moved := synchronised(subtitles, np.concatenate([[], *heard.speech]))):
        return None
    cause = "the subtitles are in another language, so they were timed by where there is speech"
    return replace(
        transcript_of(moved),
        language=language,
        duration=round(heard.original.duration_s, 3),
        warnings=(*heard.original.warnings, Notice("timed_by_speech", cause)),
    )


def _hear(
    model: ScheduledEngine,
    recording: "_Watched",
    words: Sequence[Written],
    language: str | None,
    progress: OnProgress | None,
    spool: IO[bytes],
) -> Hearing:
    """With a CTC head if the engine has one for the language, and else by transcribing."""

    def reported() -> Iterator[Samples]:
        for block in recording.unread:
            model.check_cancel()
            if progress:
                progress(recording.original.duration_s, recording.original.expected_s)
            yield block[:, 0]
        model.check_cancel()

    heads = model.engine.capabilities.ctc_languages
    if heads and (language in (None, *heads) or heads == (UNDETERMINED,)):
        hearing = FrameHearing(model, spool, language or heads[0])
        taken = hearing.listen(reported(), doubted=() if language else words)
        if taken is None:
            return hearing
        recording.unread = itertools.chain((block[:, None] for block in taken), recording.unread)
    decoding = model.engine.resolve(Decoding(language=language))
    transcript = next(pipeline.run(model, [recording], Options(decoding), progress)).result()
    return WordHearing(transcript, recording.speech)


class _Watched(Recording):
    """A recording that is read once, as a pipe must be, by whichever method is hearing it."""

    def __init__(self, original: Recording, model: ScheduledEngine, *, always: bool) -> None:
        """The VAD runs if it is transcribed, or else only if `always`."""
        super().__init__(())
        self.original, self.arrives = original, False
        self.speech: list[Samples] = []  # the VAD's probabilities
        self._vad, self._always = Vad(model.engine.sample_rate), always
        blocks = original.blocks(model.engine.sample_rate, stop=model.cancel)
        self.unread = self._scored(blocks) if always else blocks

    def blocks(self, rate: int, **_: Any) -> Iterator[Samples]:
        for block in self.unread if self._always else self._scored(self.unread):
            self.duration_s, self.expected_s = self.original.duration_s, self.original.expected_s
            yield block

    def _scored(self, blocks: Iterator[Samples]) -> Iterator[Samples]:
        for block in blocks:
            self.speech.append(self._vad.feed(block[:, 0])[0])
            yield block


def _hint(text: str | os.PathLike[str], hearing: Hearing) -> str:
    if type(text) is str and os.path.isfile(text):
        return "; to read the text from a file, pass a Path"
    if isinstance(hearing, WordHearing) and hearing.letters:
        return f"; if it is, name its language (heard as {hearing.language}) or a larger model"
    return ""


def _unheard(words: Sequence[AlignedWord]) -> Iterator[Notice]:
    for missing, group in itertools.groupby(words, lambda word: word.missing):
        if missing:
            run = list(group)
            texts = [word.word[:40] for word in run]
            shown = texts if len(run) <= 12 else [*texts[:6], " ...", *texts[-6:]]
            text = "".join(shown).strip()
            yield Notice("not_heard", f"not heard at {run[0].start:.1f} s: {text}")
