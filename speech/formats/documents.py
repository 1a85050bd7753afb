"""Transcripts to read and edit, as Markdown: a paragraph for each turn."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from speech.formats.segments import Segment, joined, speaker_label, without_omitted
from speech.formats.writers import one_line

_PAUSE_S = 2.0  # ends a paragraph, if there are no speakers to do so
# A paragraph that has lasted a minute ends at a breath, and after two minutes at any segment.
_LONG_S, _BREATH_S, _LONGEST_S = 60, 0.5, 120


@dataclass(frozen=True)
class Paragraph:
    speaker: str | None
    clock: str
    runs: tuple[tuple[str | None, str], ...]  # of text in one language

    @property
    def text(self) -> str:
        return "".join(text for _, text in self.runs)


def paragraphs(segments: Iterable[Segment]) -> Iterator[Paragraph]:
    held: list[Segment] = []
    for segment in without_omitted(segments):
        if held and _ends_before(held, segment):
            yield _paragraph(held)
            held = []
        held.append(segment)
    if held:
        yield _paragraph(held)


def _ends_before(held: list[Segment], segment: Segment) -> bool:
    speaker = speaker_label(segment)
    pause_s, length_s = segment.start - held[-1].end, held[-1].end - held[0].start
    return (
        speaker != speaker_label(held[0])
        or (speaker is None and pause_s >= _PAUSE_S)
        or length_s >= (_LONG_S if pause_s >= _BREATH_S else _LONGEST_S)
    )


def _paragraph(segments: list[Segment]) -> Paragraph:
    minutes, seconds = divmod(int(segments[0].start), 60)
    runs: list[tuple[str | None, str]] = []
    for language, own in itertools.groupby(segments, lambda segment: segment.language):
        text = "".join(joined(segment.words) for segment in own)
        runs.append((language, " " * (bool(runs) and text[:1].isspace()) + one_line(text)))
    speaker = speaker_label(segments[0])
    clock = f"[{minutes // 60:02}:{minutes % 60:02}:{seconds:02}]"
    return Paragraph(speaker and one_line(speaker), clock, tuple(runs))


def markdown(segments: Iterable[Segment]) -> Iterator[str]:
    """Text never starts a line, so only what is markup within a line needs escaping."""

    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>&~|$]", r"\\\g<0>", text)

    for index, paragraph in enumerate(paragraphs(segments)):
        name = f"**{escaped(paragraph.speaker)}** " if paragraph.speaker else ""
        gap = "\n" if index else ""
        yield f"{gap}{name}{paragraph.clock} {escaped(paragraph.text)}\n"
