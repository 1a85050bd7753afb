"""One recording's own text, whether it is plain, subtitles or a transcript's JSON."""

import itertools
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from data_tools import cutting, turns
from speech.data.manifest import Utterance, default_id
from speech.data.screening import Rejects
from speech.errors import SpeechError
from speech.files import read_text
from speech.formats.json_reader import parse_transcript
from speech.formats.segments import AlignedWord, Segment
from speech.formats.source_cues import Subtitles
from speech.formats.subtitles import read_subtitles
from speech.text.words import bare

SUFFIXES = (".json", ".vtt", ".ass", ".ssa", ".srt", ".txt", ".lab")
_CHANNEL = re.compile(r"Channel ([1-9])")  # our own subtitles' label for one


class NoTranscriptError(SpeechError):
    """The file is of another kind, such as a recording's metadata."""


class Line(NamedTuple):
    """Of a cue, or a whole segment."""

    text: str
    start: float
    end: float
    speaker: str | None = None
    channel: int | None = None
    missing: bool = False  # whether aligning missed a word of it


@dataclass(frozen=True)
class OwnText:
    text: str
    timed: tuple[Line, ...] = ()  # each of its lines, if it has times
    has_labels: bool = True  # whether the text may name its speakers
    model: str | None = None  # that wrote it, if nobody has changed it since

    def said(self, names: Container[str]) -> list[turns.Said]:
        return list(turns.spoken(self.text, names if self.has_labels else None))

    def letters(self, names: Container[str]) -> str:
        return bare(turns.joined(self.said(names)))

    def pieces(
        self, whole: Utterance, names: Container[str], rejects: Rejects
    ) -> Iterator[Utterance]:
        """The utterances that its cues make."""
        by_channel: dict[int | None, list[tuple[AlignedWord, str | None]]] = {}
        for cue, run in itertools.groupby(self.said(names), self._cue_of):
            parts = list(run)
            first, *others = {self.timed[part.line].speaker or part.speaker for part in parts}
            speaker = None if others else first  # nothing says when the other one begins
            named = _CHANNEL.fullmatch(speaker or "")
            channel = whole.channel or cue.channel or (int(named[1]) if named else None)
            word = AlignedWord(f" {turns.joined(parts)}", cue.start, cue.end, 1, cue.missing)
            by_channel.setdefault(channel, []).append((word, speaker))
        for channel, found in by_channel.items():
            words, speakers = zip(*sorted(found, key=lambda each: each[0].start), strict=True)
            name = whole.id if whole.channel else default_id(whole.id, None, channel)
            side = replace(whole, id=name, channel=channel)
            yield from cutting.heard(cutting.cut(side, words, speakers), rejects)

    def _cue_of(self, said: turns.Said) -> Line:
        return self.timed[said.line]._replace(text="", speaker=None)


def read_own_text(path: Path, *, transcribed: bool) -> OwnText:
    """`transcribed` says that the file is just as `speech transcribe` wrote it."""
    content, suffix = read_text(path), path.suffix.lower()
    model = "speech transcribe" if transcribed else None
    if suffix == ".json":
        if '"segments"' not in content:
            raise NoTranscriptError(f"{path} is not a transcript: it has no 'segments'")
        transcript = parse_transcript(content, str(path))
        lines, model = list(map(_line, transcript.segments)), model and (transcript.model or model)
    elif subtitles := read_subtitles(content, str(path)):
        lines = list(_lines(subtitles))
    elif suffix in (".txt", ".lab") or not content.strip():
        return OwnText(content, model=model)
    else:
        raise SpeechError(f"{path} has no cues")
    text = "\n".join(" ".join(line.text.split()) for line in lines)
    has_labels = suffix != ".json" and not any(line.speaker for line in lines)
    return OwnText(text, tuple(lines), has_labels, model)


def _lines(subtitles: Subtitles) -> Iterator[Line]:
    speaker = None  # who is named only when they begin to speak
    for cue in sorted(subtitles.cues, key=lambda cue: cue.start):
        for line in cue.said:
            yield Line(line.text, cue.start, cue.end, speaker := line.speaker or speaker)


def _line(segment: Segment) -> Line:
    missing = any(isinstance(word, AlignedWord) and word.missing for word in segment.words)
    return Line(segment.text, segment.start, segment.end, segment.speaker, segment.channel, missing)
