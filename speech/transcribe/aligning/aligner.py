"""Aligning one text to one recording."""

import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from speech.audio.reading import Recording
from speech.audio.resampling import Samples
from speech.audio.vad import Vad
from speech.engines.engine import UNDETERMINED
from speech.engines.scheduled import ScheduledEngine
from speech.engines.settings import Decoding
from speech.errors import SpeechError
from speech.files import NamedText
from speech.formats.segments import AlignedWord, Segment
from speech.formats.subtitles import Subtitles, read_subtitles
from speech.formats.transcript import Transcript
from speech.notices import Notice
from speech.text.script import Role, Written, with_sentences, written_words
from speech.transcribe import pipeline
from speech.transcribe.aligning.by_frames import FrameHearing
from speech.transcribe.aligning.by_words import WordHearing
from speech.transcribe.aligning.hearing import Hearing
from speech.transcribe.aligning.matching import is_right_text, match_words
from speech.transcribe.aligning.retiming import retime
from speech.transcribe.aligning.timing import divided, timed
from speech.transcribe.options import OnProgress, Options


@dataclass(frozen=True, slots=True, kw_only=True)
class Retimed(Transcript):
    """Each segment is a cue, and the subtitles are the given ones with new times."""

    subtitles: Subtitles

    def render(self, output_format: str, **layout: Any) -> Any:
        if output_format in ("srt", "vtt"):
            return self.subtitles.render(output_format)
        return Transcript.render(self, output_format, **layout)


def align(
    model: ScheduledEngine,
    recording: Recording,
    text: str | os.PathLike[str],
    decoding: Decoding,
    progress: OnProgress | None,
    *,
    keep_cues: bool,
    omit_missing: bool,
) -> Transcript:
    content = text if isinstance(text, str) else NamedText(Path(text))
    name = content.name if isinstance(content, NamedText) else "the text"
    subtitles = read_subtitles(content, name)
    if keep_cues and not subtitles:
        raise SpeechError(f"{name} has no cues to keep: it is not SRT or WebVTT")
    words = written_words("\n".join(subtitles.lines) if subtitles else content)
    if not any(word.role is Role.SPEECH for word in words):
        raise SpeechError(f"{name} has no words, other than labels and notes in brackets")
    with tempfile.TemporaryFile() as spool:
        hearing = _hear(model, recording, words, decoding, progress, spool)
        words = with_sentences(words, hearing.language)
        matches = match_words(words, hearing, recording.duration_s)
    if not is_right_text(words, matches, hearing):
        raise SpeechError(f"{name} is not what is said in {recording.name}{_hint(text, hearing)}")
    aligned = timed(words, matches, recording.duration_s)

    def segments(groups: Iterable[Sequence[AlignedWord]]) -> tuple[Segment, ...]:
        kept = (tuple(w for w in group if not (omit_missing and w.missing)) for group in groups)
        return tuple(Segment(k, language=hearing.language_at(k[0].start)) for k in kept if k)

    details = hearing.language, round(recording.duration_s, 3)
    warnings = (*recording.warnings, *_unheard(aligned))
    if not (keep_cues and subtitles):
        return Transcript(segments(divided(words, aligned)), *details, warnings)
    cue_of_line = [number for number, cue in enumerate(subtitles.cues) for _ in cue.lines]
    by_cue: list[list[AlignedWord]] = [[] for _ in subtitles.cues]
    for word, found in zip(words, aligned, strict=True):
        by_cue[cue_of_line[word.line]].append(found)
    subtitles = retime(subtitles, by_cue, omit_missing=omit_missing)
    return Retimed(segments(by_cue), *details, warnings, subtitles=subtitles)


def _hear(
    model: ScheduledEngine,
    recording: Recording,
    words: Sequence[Written],
    decoding: Decoding,
    progress: OnProgress | None,
    spool: IO[bytes],
) -> Hearing:
    """With a CTC head if the engine has one for the language, and else by transcribing."""
    blocks = recording.blocks(model.engine.sample_rate, stop=model.cancel)

    def reported() -> Iterator[Samples]:
        for block in blocks:
            model.check_cancel()
            if progress:
                progress(recording.duration_s, recording.expected_s)
            yield block[:, 0]
        model.check_cancel()

    heads, held = model.engine.capabilities.ctc_languages, []
    if heads and (decoding.language in (None, *heads) or heads == (UNDETERMINED,)):
        hearing = FrameHearing(model, spool, decoding.language or heads[0])
        taken = hearing.listen(reported(), doubted=() if decoding.language else words)
        if taken is None:
            return hearing
        held = [block[:, None] for block in taken]
    resumed = _Resumed(recording, itertools.chain(held, blocks))
    transcript = next(pipeline.run(model, [resumed], Options(decoding), progress)).result()
    return WordHearing(transcript, resumed.speech)


class _Resumed(Recording):
    """A recording that is already being read, which a pipe allows only once."""

    def __init__(self, original: Recording, blocks: Iterator[Samples]) -> None:
        super().__init__(())
        self._original, self._unread, self.arrives = original, blocks, False
        self.speech: list[Samples] = []  # the VAD's probabilities

    def blocks(self, rate: int, **_: Any) -> Iterator[Samples]:
        vad = Vad(rate)
        for block in self._unread:
            self.duration_s, self.expected_s = self._original.duration_s, self._original.expected_s
            self.speech.append(vad.feed(block[:, 0])[0])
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
