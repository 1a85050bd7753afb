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
from speech.formats.subtitles import read_subtitles
from speech.text.words import bare

# The first is taken, of files that have the same words.
SUFFIXES = (".json", ".vtt", ".ass", ".ssa", ".srt", ".txt", ".lab")
_CHANNEL = re.compile(r"Channel ([1-9])")  # our own subtitles' label for one


class NoTranscriptError(SpeechError):
    """The file is of another kind, such as a recording's metadata."""


class Cue(NamedTuple):
    text: str
    start: float
    end: float
    speaker: str | None = None
    channel: int | None = None
    missing: bool = False  # whether aligning missed a word of it


@dataclass(frozen=True)
class OwnText:
    text: str  # a line for each cue, if there are cues
    cues: tuple[Cue, ...] = ()
    has_labels: bool = True  # whether the text may name its speakers

    def said(self, names: Container[str]) -> list[turns.Said]:
        return list(turns.spoken(self.text, names if self.has_labels else None))

    def letters(self, names: Container[str]) -> str:
        return bare(turns.joined(self.said(names)))

    def pieces(
        self, whole: Utterance, names: Container[str], rejects: Rejects
    ) -> Iterator[Utterance]:
        """The utterances that its cues make."""
        by_channel: dict[int | None, list[tuple[AlignedWord, str | None]]] = {}
        for line, run in itertools.groupby(self.said(names), lambda said: said.line):
            cue, parts = self.cues[line], list(run)
            labels = list(dict.fromkeys(part.speaker for part in parts))
            speaker = cue.speaker or (None if labels[1:] else labels[0])
            named = _CHANNEL.fullmatch(speaker or "")
            channel = whole.channel or cue.channel or (int(named[1]) if named else None)
            word = AlignedWord(f" {turns.joined(parts)}", cue.start, cue.end, 1, cue.missing)
            by_channel.setdefault(channel, []).append((word, speaker))
        for channel, found in by_channel.items():
            words, speakers = zip(*sorted(found, key=lambda each: each[0].start), strict=True)
            name = whole.id if whole.channel else default_id(whole.id, None, channel)
            side = replace(whole, id=name, channel=channel)
            yield from cutting.heard(cutting.cut(side, words, speakers), rejects)


def read_own_text(path: Path) -> OwnText:
    content, suffix = read_text(path), path.suffix.lower()
    if suffix == ".json":
        if '"segments"' not in content:
            raise NoTranscriptError(f"{path} is not a transcript: it has no 'segments'")
        cues = list(map(_cue, parse_transcript(content, str(path)).segments))
    elif subtitles := read_subtitles(content, str(path)):
        cues = [Cue(" ".join(cue.lines), cue.start, cue.end) for cue in subtitles.cues]
    elif suffix in (".txt", ".lab") or not content.strip():
        return OwnText(content)
    else:
        raise SpeechError(f"{path} has no cues")
    lines = (" ".join(cue.text.split()) for cue in cues)
    return OwnText("\n".join(lines), tuple(cues), has_labels=suffix != ".json")


def _cue(segment: Segment) -> Cue:
    missing = any(isinstance(word, AlignedWord) and word.missing for word in segment.words)
    return Cue(segment.text, segment.start, segment.end, segment.speaker, segment.channel, missing)
