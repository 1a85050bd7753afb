"""Reading SubRip and WebVTT, and changing their times in place.

The subtitle libraries write a file afresh. pysubs2 loses cue names and settings, webvtt-py loses
SubRip's positions and passes over a malformed cue with its words, and srt reads only SubRip.
"""

import html
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from speech.errors import SpeechError
from speech.formats.writers import escaped
from speech.text.words import bare

_TIME = r"(?:\d{1,4}:)?\d{1,2}:\d{1,2}(?:[.,:]\d{1,6})?"
_TIMING = re.compile(rf"^[ \t]*({_TIME})[ \t]*--?>[ \t]*({_TIME}).*", re.MULTILINE)
# Two of something like a clock, with an arrow or a dash between them.
_ROUGH_TIME = r"[OolI]?\d\w{0,3}[:;.,][\w:;.,]{4,16}"
_MEANT_AS_TIMING = re.compile(
    rf"^[ \t]*(?:{_ROUGH_TIME}[ \t]*--?>|\S{{0,20}}[ \t]*-->[ \t]*{_ROUGH_TIME}"
    rf"|\d\d:\d\d:\d\d[,.]\d{{3}}[ \t]*[-=>\u2013\u2014\u2192][- =>\t]*\d\d:\d\d).*",
    re.MULTILINE,
)
_INNER_TIME = re.compile(rf"<({_TIME})>")
_NUMBER_ABOVE = re.compile(r"^[ \t]*\d+[ \t]*\n\n?\Z", re.MULTILINE)
_NAME_ABOVE = re.compile(r"(?<=\n\n).+\n\Z")
_NOT_A_CUE = re.compile(r"\n\n(?:NOTE|STYLE|REGION)(?=\s|\Z)|\nWEBVTT(?=\s|\Z)")
# SubRip has no escapes, so any other angle bracket is text.
_SUBRIP_STYLE = re.compile(r"</?(?:[bisu]|font(?: [^<>]*)?)>|\{\\[^{}]*\}", re.IGNORECASE)
_WEBVTT_TAG = re.compile(r"<rt>[^<>]*|<[^<>]*>")  # <rt> is a gloss on the text before it
_SHARED_TAG = re.compile("(</?[biu]>)", re.IGNORECASE)
_VOICE, _AFTER_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?[ \t]([^<>\n]+)>"), "\x1f"
# Our own subtitles have these: a word joiner breaks up markup, and the others set the direction.
_INVISIBLE = re.compile("[\u2060\u202b\u202c]")


@dataclass(frozen=True)
class SourceCue:
    """A cue as it stands in a file. Joined in order, the four strings are its part of the file."""

    name: str  # the line above the times
    timing: str
    payload: str
    after: str  # blank lines, comments and styles
    start: float
    end: float
    lines: tuple[str, ...]  # without markup, or the lines that roll over from the cue before


@dataclass(frozen=True)
class Subtitles:
    kind: Literal["srt", "vtt"]
    header: str
    cues: tuple[SourceCue, ...]

    @property
    def lines(self) -> list[str]:
        return [line for cue in self.cues for line in cue.lines]

    def render(self, kind: str) -> str:
        if kind == self.kind:
            parts = (cue.name + cue.timing + cue.payload + cue.after for cue in self.cues)
            return self.header + "".join(parts)
        like, blocks = "00:00:00.000" if kind == "vtt" else "00:00:00,000", list[str]()
        for cue in self.cues:
            if text := _converted(cue, self.kind, kind):
                timing = f"{_clock(cue.start, like)} --> {_clock(cue.end, like)}"
                blocks.append(f"{len(blocks) + 1}\n{timing}\n{text}\n\n")
        return ("WEBVTT\n\n" if kind == "vtt" else "") + "".join(blocks)


def read_subtitles(text: str, source: str = "the text") -> Subtitles | None:
    """None if `text` is neither format. `source` names it in an error."""
    text = re.sub(r"\r\n?", "\n", text).replace("\ufeff", "")
    kind: Literal["srt", "vtt"] = "vtt" if re.match(r"\s*WEBVTT(\s|\Z)", text) else "srt"
    timings = list(_TIMING.finditer(text))
    numbered = bool(timings) or kind == "vtt" or re.match(r"\s*\d+[ \t]*\n", text)
    for line in _MEANT_AS_TIMING.finditer(text) if numbered else ():
        timing = _TIMING.match(line[0])
        # Whatever runs straight on from the end's digits is a part of it that was mistyped.
        if not timing or re.match(r"[^\s]", line[0][timing.end(2) :]):
            place = f"{source}, line {text.count(chr(10), 0, line.start()) + 1}"
            raise SpeechError(f"{place}: a cue's times cannot be read: {line[0].strip()[:80]!r}")
    if not timings:
        return Subtitles(kind, text, ()) if kind == "vtt" else None
    edges = [0, *itertools.chain.from_iterable(timing.span() for timing in timings), len(text)]
    between = [text[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True)]
    names = [_name(above, kind) for above in between[:-1]]
    header, *bodies = map(str.removesuffix, between, [*names, ""])
    cues = []
    for name, timing, body in zip(names, timings, bodies, strict=True):
        other = _NOT_A_CUE.search(body) if kind == "vtt" else None
        payload = body[: other.start() if other else None].rstrip("\n")
        labelled = _VOICE.sub(rf"\1:{_AFTER_VOICE}", payload) if kind == "vtt" else payload
        lines = tuple(filter(None, (it.strip(" \t") for it in _plain(labelled, kind).split("\n"))))
        times = _seconds(timing[1]), _seconds(timing[2])
        cues.append(SourceCue(name, timing[0], payload, body[len(payload) :], *times, lines))
    return Subtitles(kind, header, tuple(_without_repeated_voices(_unrolled(cues))))


def retimed(cue: SourceCue, start: float, end: float, letters_s: Sequence[float]) -> SourceCue:
    """`letters_s` has a time for each letter of the cue's lines, for WebVTT's inner timestamps."""
    times = iter((start, end))
    timing = re.sub(_TIME, lambda old: _clock(next(times), old[0]), cue.timing, count=2)
    parts, left = _INNER_TIME.split(cue.payload), 0
    for index in reversed(range(1, len(parts), 2)):
        left += len(bare(_plain(parts[index + 1], "vtt")))
        at_s = letters_s[-left] if 0 < left <= len(letters_s) else start if left else end
        parts[index] = f"<{_clock(min(max(at_s, start), end), parts[index])}>"
    return replace(cue, timing=timing, payload="".join(parts), start=start, end=end)


def _converted(cue: SourceCue, kind: str, other: str) -> str:
    """Of the markup, the two formats share only italics, bold and underlining."""
    lines = []
    for line in cue.payload.split("\n"):
        parts = _SHARED_TAG.split(line)
        parts[::2] = [escaped(_plain(part, kind), other) for part in parts[::2]]
        parts[1::2] = map(str.lower, parts[1::2])
        lines += ["".join(parts).strip()] if _plain(line, kind).strip() else []
    return "\n".join(lines[max(0, len(lines) - len(cue.lines)) :])


def _name(above: str, kind: str) -> str:
    found = (kind == "vtt" and _NAME_ABOVE.search(above)) or _NUMBER_ABOVE.search(above)
    # A number with a blank line after it ends the cue before, unless it stands alone.
    if not found or (found[0].endswith("\n\n") and above[: found.start()][-2:] not in ("", "\n\n")):
        return ""
    return found[0]


def _plain(payload: str, kind: str) -> str:
    if kind == "vtt":
        return _INVISIBLE.sub("", html.unescape(_WEBVTT_TAG.sub("", payload)))
    return _INVISIBLE.sub("", _SUBRIP_STYLE.sub("", _INNER_TIME.sub("", payload)))


def _unrolled(cues: Sequence[SourceCue]) -> Iterator[SourceCue]:
    """In rolling captions most cues begin with the last lines of the cue before."""
    counts = [0, *(_shared(a.lines, b.lines) for a, b in itertools.pairwise(cues))]
    rolls = 2 * sum(map(bool, counts)) >= len(cues) and any(
        0 < count < len(cue.lines) for count, cue in zip(counts, cues, strict=True)
    )
    for count, cue in zip(counts, cues, strict=True):
        yield replace(cue, lines=cue.lines[count:]) if rolls else cue


def _without_repeated_voices(cues: Iterable[SourceCue]) -> Iterator[SourceCue]:
    """WebVTT names the speaker in every cue, and a text needs the label only when that changes."""
    speaker = ""
    for cue in cues:
        lines = []
        for line in cue.lines:
            label, mark, said = line.partition(_AFTER_VOICE)
            lines.append((said if mark and label == speaker else line).replace(_AFTER_VOICE, " "))
            speaker = label if mark else speaker
        yield replace(cue, lines=tuple(lines))


def _shared(above: tuple[str, ...], below: tuple[str, ...]) -> int:
    most = min(len(above), len(below), 4)  # no roll-up window is taller
    return next((count for count in range(most, 0, -1) if above[-count:] == below[:count]), 0)


def _seconds(clock: str) -> float:
    parts = re.split("[:.,]", clock)
    fraction = parts.pop() if len(parts) == 4 or re.search("[.,]", clock) else "0"
    whole = sum(int(part) * 60**place for place, part in enumerate(reversed(parts)))
    return float(f"{whole}.{fraction}")


def _clock(seconds: float, like: str) -> str:
    """Written as the time `like` was: with a comma or a stop, and with hours or without."""
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    hours = f"{minutes // 60:02}:" if minutes >= 60 or like.count(":") > 1 else ""
    mark = "." if "." in like else ","
    return f"{hours}{minutes % 60:02}:{milliseconds // 1000:02}{mark}{milliseconds % 1000:03}"
