"""Subtitles as they stand in a file, whose times and words can be changed in place.

The subtitle libraries write a file afresh. pysubs2 loses cue names and settings, webvtt-py loses
SubRip's positions and passes over a malformed cue with its words, and srt reads only SubRip.
"""

import itertools
import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from speech.formats import markup
from speech.formats.markup import TIME, Kind, Line
from speech.formats.writers import ASS_HEADER, ass_event, ass_name, clock, timing
from speech.text.words import bare

_INNER_TIME = re.compile(rf"<({TIME})>")


@dataclass(frozen=True)
class SourceCue:
    """A cue as it stands in a file. Joined in order, the four strings are its part of the file."""

    name: str  # the line above the times, or ASS's fields before them
    timing: str  # with the settings or fields that follow
    payload: str
    after: str  # blank lines, comments and styles
    start: float
    end: float
    said: tuple[Line, ...]  # without the lines that another cue has already shown

    @property
    def lines(self) -> tuple[str, ...]:
        return tuple(line.text for line in self.said)


@dataclass(frozen=True)
class Subtitles:
    kind: Kind
    header: str
    cues: tuple[SourceCue, ...]
    name_field: int | None = None  # which of the fields in an ASS cue's `timing` is the speaker

    @property
    def lines(self) -> list[str]:
        return [line for cue in self.cues for line in cue.lines]

    def render(self, kind: Kind) -> str:
        if kind == self.kind:
            parts = (cue.name + cue.timing + cue.payload + cue.after for cue in self.cues)
            return self.header + "".join(parts)
        cues = sorted((cue for cue in self.cues if cue.said), key=lambda cue: cue.start)
        blocks = (_block(cue, number, kind) for number, cue in enumerate(cues, 1))
        return {"srt": "", "vtt": "WEBVTT\n\n", "ass": ASS_HEADER}[kind] + "".join(blocks)

    def without(self, places: Container[int]) -> "Subtitles":
        """The comments, styles and fonts that follow those cues stay."""
        header, kept = self.header, list[SourceCue]()
        for place, cue in enumerate(self.cues):
            if place not in places:
                kept.append(cue)
            elif rest := cue.after[1:] if self.kind == "ass" else cue.after.lstrip("\n"):
                if kept:
                    kept[-1] = replace(kept[-1], after=kept[-1].after + rest)
                else:
                    header += rest
        return replace(self, header=header, cues=tuple(kept))

    def reworded(self, rewrite: Callable[[str], str]) -> "Subtitles":
        """A cue that has no word left is removed."""
        cues, emptied, names = list(self.cues), set[int](), self._speakers
        for place, cue in sorted(enumerate(cues), key=lambda pair: pair[1].start):
            pieces = list(markup.pieces(cue.payload, self.kind, names))
            if (payload := markup.reworded(pieces, self.kind, rewrite)) is None:
                emptied.add(place)
            elif payload != cue.payload:
                cues[place] = self._with_payload(cue, payload, names)
        return replace(self, cues=tuple(cues)).without(emptied)

    def renamed(self, names: Mapping[str, str]) -> "Subtitles":
        """`names` has the new name for each old one that changes."""
        cues, known = [], self._speakers
        for cue in self.cues:
            payload = "".join(
                markup.label(new, self.kind) if (new := names.get(it.voice or "")) else it.source
                for it in markup.pieces(cue.payload, self.kind, known)
            )
            fields, at = cue.timing.split(","), self.name_field
            if at is not None and (name := names.get(fields[at].strip())):
                fields[at] = ass_name(name)
            said = (it._replace(speaker=names.get(it.speaker or "", it.speaker)) for it in cue.said)
            cues.append(replace(cue, timing=",".join(fields), payload=payload, said=tuple(said)))
        return replace(self, cues=tuple(cues))

    def retimed(
        self, cue: SourceCue, start: float, end: float, letters_s: Sequence[float] = ()
    ) -> SourceCue:
        """`letters_s` has a time for each letter of the cue, for WebVTT's inner timestamps."""

        def like(seconds: float, old: str) -> str:
            """With a comma or a stop, and with hours or without, as `old` is."""
            new = clock(seconds, "ass" if self.kind == "ass" else "vtt" if "." in old else "srt")
            return new if old.count(":") > 1 else new.removeprefix("00:")

        times = iter((start, end))
        pattern = r"[^,\s]+" if self.kind == "ass" else TIME
        line = re.sub(pattern, lambda old: like(next(times), old[0]), cue.timing, count=2)
        parts, left = [cue.payload] if self.kind == "ass" else _INNER_TIME.split(cue.payload), 0
        for index in reversed(range(1, len(parts), 2)):
            left += sum(len(bare(it.text)) for it in markup.pieces(parts[index + 1], "vtt"))
            if letters_s:
                at_s = letters_s[-left] if 0 < left <= len(letters_s) else start if left else end
            else:
                at_s = seconds_in(parts[index]) + start - cue.start
            parts[index] = f"<{like(min(max(at_s, start), end), parts[index])}>"
        return replace(cue, timing=line, payload="".join(parts), start=start, end=end)

    @property
    def _speakers(self) -> set[str]:
        return {line.speaker for cue in self.cues for line in cue.said if line.speaker}

    def _with_payload(self, cue: SourceCue, payload: str, names: set[str]) -> SourceCue:
        speaker = cue.said[0].speaker if cue.said and self.kind == "ass" else None
        said = markup.lines(markup.pieces(payload, self.kind, names), speaker)
        return replace(cue, payload=payload, said=tuple(said[max(0, len(said) - len(cue.said)) :]))


def turns_in(cue: SourceCue) -> Iterator[tuple[str | None, list[Line]]]:
    for speaker, own in itertools.groupby(cue.said, lambda line: line.speaker):
        yield speaker, list(own)


def seconds_in(time: str) -> float:
    parts = re.split("[:.,]", time)
    fraction = parts.pop() if len(parts) == 4 or re.search("[.,]", time) else "0"
    whole = sum(int(part) * 60**place for place, part in enumerate(reversed(parts)))
    return float(f"{whole}.{fraction}")


def _block(cue: SourceCue, number: int, kind: Kind) -> str:
    turns = [(speaker, markup.styled(own, kind)) for speaker, own in turns_in(cue)]
    if kind == "ass":
        return "".join(ass_event(cue.start, cue.end, name or "", text) for name, text in turns)
    end = "</v>" if kind == "vtt" and len(turns) > 1 else ""
    texts = (markup.label(name, kind) + text + end if name else text for name, text in turns)
    return f"{number}\n{timing(cue.start, cue.end, kind)}\n" + "\n".join(texts) + "\n\n"
