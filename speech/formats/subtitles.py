"""Reading SubRip, WebVTT and ASS, so that nothing in the file is lost."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from speech.errors import SpeechError
from speech.formats import markup
from speech.formats.markup import SUBRIP_NAME, TIME, Kind
from speech.formats.source_cues import SourceCue, Subtitles, seconds_in

_TIMING = re.compile(rf"^[ \t]*+({TIME})[ \t]*--?>[ \t]*({TIME}).*", re.MULTILINE)
# Two of something like a clock, with an arrow or a dash between them.
_ROUGH_TIME = r"[OolI-]?\d\w{0,9}[:;.,][\w:;.,]{4,16}"
_MEANT_AS_TIMING = re.compile(
    rf"^[ \t]*+(?:{_ROUGH_TIME}[ \t]*--?>|\S{{0,20}}[ \t]*-->[ \t]*{_ROUGH_TIME}"
    rf"|\d\d:\d\d:\d\d[,.]\d{{3}}[ \t]*[-=>\u2013\u2014\u2192][- =>\t]*\d\d:\d\d).*",
    re.MULTILINE,
)
_NUMBER_ABOVE = re.compile(r"^[ \t]*\d+[ \t]*\n\n?\Z", re.MULTILINE)
_NAME_ABOVE = re.compile(r"(?<=\n\n).+\n\Z")
_NOT_A_CUE = re.compile(r"\n\n(?:NOTE|STYLE|REGION)(?=\s|\Z)|\nWEBVTT(?=\s|\Z)")
_IS_ASS = re.compile(r"^[ \t]*\[(?:Script Info|Events)\][ \t]*$", re.MULTILINE | re.IGNORECASE)
_ASS_LINE = re.compile(
    r"^[ \t]*(?:\[(?P<section>[^\[\]\n]+)\][ \t]*$|(?P<key>Format|Dialogue|Comment):(?P<rest>.*))",
    re.MULTILINE | re.IGNORECASE,
)
_ASS_FIELDS = "layer,start,end,style,name,marginl,marginr,marginv,effect,text"


def read_subtitles(text: str, source: str = "the text") -> Subtitles | None:
    """None if `text` is in none of the formats. `source` names it in an error."""
    text = re.sub(r"\r\n?", "\n", text).replace("\ufeff", "")
    kind: Kind = "vtt" if re.match(r"\s*WEBVTT(\s|\Z)", text) else "srt"
    timings = list(_TIMING.finditer(text))
    if (ass := _IS_ASS.search(text)) and kind == "srt":
        first = timings[0].start() if timings else len(text)
        if ass.start() < first and re.search("^Format:|^Dialogue:", text, re.MULTILINE):
            return _read_ass(text, source)
    numbered = bool(timings) or kind == "vtt" or re.match(r"\s*\d+[ \t]*\n", text)
    for line in _MEANT_AS_TIMING.finditer(text) if numbered else ():
        timing = _TIMING.match(line[0])
        # Whatever runs straight on from the end's digits is a part of it that was mistyped.
        if not timing or re.match(r"[^\s]", line[0][timing.end(2) :]):
            raise _error(line, source, "a cue's times cannot be read")
    if not timings:
        return Subtitles(kind, text, ()) if kind == "vtt" else None
    edges = [0, *itertools.chain.from_iterable(timing.span() for timing in timings), len(text)]
    between = [text[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True)]
    names = [_name(above, kind) for above in between[:-1]]
    header, *bodies = map(str.removesuffix, between, [*names, ""])
    cues, speakers = [], _subrip_speakers(bodies)
    for name, timing, body in zip(names, timings, bodies, strict=True):
        other = _NOT_A_CUE.search(body) if kind == "vtt" else None
        payload = body[: other.start() if other else None].rstrip("\n")
        said = tuple(markup.lines(markup.pieces(payload, kind, speakers)))
        times = seconds_in(timing[1]), seconds_in(timing[2])
        cues.append(SourceCue(name, timing[0], payload, body[len(payload) :], *times, said))
    return Subtitles(kind, header, tuple(_unrolled(cues)))


def _error(line: re.Match[str], source: str, cause: str) -> SpeechError:
    number = line.string.count("\n", 0, line.start()) + 1
    return SpeechError(f"{source}, line {number}: {cause}: {line[0].strip()[:80]!r}")


def _name(above: str, kind: str) -> str:
    found = (kind == "vtt" and _NAME_ABOVE.search(above)) or _NUMBER_ABOVE.search(above)
    # A number with a blank line after it ends the cue before, unless it stands alone.
    if not found or (found[0].endswith("\n\n") and above[: found.start()][-2:] not in ("", "\n\n")):
        return ""
    return found[0]


def _subrip_speakers(bodies: Sequence[str]) -> set[str]:
    """Brackets hold names only if most cues start so. Otherwise they are notes: "[sighs] No"."""
    firsts = [name[1] for body in bodies if (name := re.match(SUBRIP_NAME, body.lstrip("\n")))]
    if 2 * len(firsts) <= len(bodies):
        return set()
    others = re.findall(SUBRIP_NAME, "\n".join(bodies), re.MULTILINE)
    return set(map(markup.subrip_speaker, (*firsts, *(it for it in others if not it.islower()))))


def _unrolled(cues: Sequence[SourceCue]) -> Iterator[SourceCue]:
    """In rolling captions most cues begin with the last lines of the cue before."""
    counts = [0, *(_shared(a.lines, b.lines) for a, b in itertools.pairwise(cues))]
    rolls = 2 * sum(map(bool, counts)) >= len(cues) and any(
        0 < count < len(cue.said) for count, cue in zip(counts, cues, strict=True)
    )
    for count, cue in zip(counts, cues, strict=True):
        yield replace(cue, said=cue.said[count:]) if rolls else cue


def _shared(above: tuple[str, ...], below: tuple[str, ...]) -> int:
    most = min(len(above), len(below), 4)  # no roll-up window is taller
    return next((count for count in range(most, 0, -1) if above[-count:] == below[:count]), 0)


def _read_ass(text: str, source: str) -> Subtitles:
    """Advanced SubStation Alpha, or its older form. A comment is a cue in which nothing is said."""
    fields, section = _ASS_FIELDS.split(","), ""
    cues, edges, shown = list[SourceCue](), [0], set[object]()
    for line in _ASS_LINE.finditer(text):
        key, section = (line["key"] or "").lower(), (line["section"] or section).lower()
        if key == "format" and section == "events":
            given = line["rest"].lower().replace(" ", "").replace("actor", "name").split(",")
            is_usual = given[1:3] == ["start", "end"] and given[-1].strip() == "text"
            if not is_usual or (cues and given != fields):
                raise _error(line, source, "expected one Format of Layer, Start, End ... Text")
            fields = given
        elif key == "dialogue" or (key == "comment" and section == "events"):
            values = line["rest"].split(",", len(fields) - 1)
            if len(values) < len(fields) or not all(
                re.fullmatch(TIME, value.strip()) for value in values[1:3]
            ):
                if key == "comment":
                    continue
                raise _error(line, source, "a cue's times or fields cannot be read")
            payload = values[-1] * (key == "dialogue")
            name = line[0][: line.start("rest") - line.start() + len(values[0]) + 1]
            speaker = dict(zip(fields, values, strict=True)).get("name", "").strip() or None
            said = tuple(markup.lines(markup.pieces(payload, "ass"), speaker))
            times = seconds_in(values[1].strip()), seconds_in(values[2].strip())
            # An outline or a glow is the same text again, on another layer.
            if (same := (times, speaker, *(it.text for it in said))) in shown:
                said = ()
            shown.add(same)
            timing = line[0][len(name) :].removesuffix(payload)
            cues.append(SourceCue(name, timing, payload, "", *times, said))
            edges += line.span()
    header, *afters = (text[a:b] for a, b in zip(edges[::2], [*edges[1::2], None], strict=True))
    cues = [replace(cue, after=after) for cue, after in zip(cues, afters, strict=True)]
    name_field = fields.index("name") - 1 if "name" in fields[3:] else None
    return Subtitles("ass", header, tuple(cues), name_field)
