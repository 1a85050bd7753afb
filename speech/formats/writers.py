"""Transcripts as txt, srt, vtt, ass and tsv. What was said stays text in each of them."""

import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from typing import Any

from speech.formats.cues import Cue, Part, cues, name_before
from speech.formats.cues import Layout as Layout
from speech.formats.segments import Segment, Word, speaker_label, without_omitted

FORMATS = ("txt", "srt", "vtt", "tsv", "json")
SUBTITLE_FORMATS = ("srt", "vtt", "ass")
ASS_HEADER = """[Script Info]
ScriptType: v4.00+
PlayResX: 1920
PlayResY: 1080
ScaledBorderAndShadow: yes

[V4+ Styles]
Format: Name, Fontname, Fontsize, PrimaryColour, SecondaryColour, OutlineColour, BackColour, \
Bold, Italic, Underline, StrikeOut, ScaleX, ScaleY, Spacing, Angle, BorderStyle, Outline, Shadow, \
Alignment, MarginL, MarginR, MarginV, Encoding
Style: Default,Arial,60,&H00FFFFFF,&H00FFFFFF,&H00000000,&H00000000,\
0,0,0,0,100,100,0,0,1,3,0,2,60,60,50,1

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
"""

_WORD_JOINER = "\u2060"  # invisible


def render_stream(segments: Iterable[Segment], output_format: str, layout: Layout) -> Iterator[str]:
    """The pieces of txt, tsv or subtitles, each as soon as later segments cannot change it."""
    return STREAMED[output_format](without_omitted(segments), layout)


def json_words(words: Iterable[Word]) -> list[dict[str, Any]]:
    entries = [asdict(word) | {"probability": round(word.probability, 4)} for word in words]
    for entry in entries:
        if not entry["omitted"]:
            del entry["omitted"]
    return entries


def one_line(text: str) -> str:
    """`text` without line breaks, tabs or the characters that command a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text).strip()


def escaped(text: str, subtitle_format: str) -> str:
    """`text` such that a player of "srt", "vtt" or "ass" finds no markup in it."""
    if subtitle_format == "vtt":
        return html.escape(text, quote=False)
    if subtitle_format == "ass":  # which has an escape for a brace, but none for a backslash
        return re.sub("[{}]", r"\\\g<0>", text.replace("\\", f"\\{_WORD_JOINER}"))
    # SRT has no escapes, yet players obey <i>, {\an8}, \N and -->. This breaks each of them up.
    return re.sub(r"[<{\\]|--(?=>)", rf"\g<0>{_WORD_JOINER}", text)


def _txt(segments: Iterable[Segment], layout: Layout) -> Iterator[str]:
    for segment in segments:
        label = f"{name}: " if (name := speaker_label(segment)) else ""
        yield one_line(f"{label}{one_line(segment.text)}") + "\n"


def _srt(segments: Iterable[Segment], layout: Layout) -> Iterator[str]:
    for number, cue in enumerate(laid_out(segments, "srt", layout), 1):
        names = (one_line(name_before(part.segment)) for part in cue.parts)
        text = "\n".join(
            f"{name} {_lines(it)}".strip() for name, it in zip(names, cue.parts, strict=True)
        )
        yield f"{number}\n{timing(cue.start, cue.end, 'srt')}\n{escaped(text, 'srt')}\n\n"


def _vtt(segments: Iterable[Segment], layout: Layout) -> Iterator[str]:
    yield "WEBVTT\n\n"
    for cue in laid_out(segments, "vtt", layout):
        end = "</v>" if len(cue.parts) > 1 else ""
        texts = []
        for part in cue.parts:
            text, name = escaped(_lines(part), "vtt"), speaker_label(part.segment)
            texts.append(f"{voice_tag(name)}{text}{end}" if name else text)
        yield f"{timing(cue.start, cue.end, 'vtt')}\n" + "\n".join(texts) + "\n\n"


def voice_tag(name: str) -> str:
    # Two hyphens before the tag's end would make the arrow that starts a new cue.
    return f"<v {escaped(one_line(name), 'vtt').replace('--', '-&#45;')}>"


def _ass(segments: Iterable[Segment], layout: Layout) -> Iterator[str]:
    yield ASS_HEADER
    for cue in laid_out(segments, "ass", layout):
        for part in cue.parts:  # a player stacks events that are shown together
            text = escaped(_lines(part), "ass")
            yield ass_event(cue.start, cue.end, speaker_label(part.segment) or "", text)


def ass_name(speaker: str) -> str:
    return one_line(speaker).replace(",", ";")  # a comma would end its field


def ass_event(start: float, end: float, speaker: str, text: str) -> str:
    name, text = ass_name(speaker), text.replace("\n", r"\N")
    return f"Dialogue: 0,{timing(start, end, 'ass')},Default,{name},0,0,0,,{text}\n"


def laid_out(segments: Iterable[Segment], kind: str, layout: Layout) -> Iterator[Cue]:
    """The cues as that format of subtitles has them."""
    tick_s = 0.01 if kind == "ass" else 0.001
    return cues(segments, replace(layout, named=kind == "srt", tick_s=tick_s))


def hasty_cues(segments: Iterable[Segment], formats: Iterable[str], layout: Layout) -> str:
    """A message that counts them in the first of `formats` with cues, if there are any."""
    kind = next((it for it in formats if it in SUBTITLE_FORMATS), None)
    hasty = (
        [cue.is_hasty for cue in laid_out(without_omitted(segments), kind, layout)] if kind else []
    )
    return any(hasty) * (
        f"{sum(hasty)} of {len(hasty)} {kind} cues are over {layout.max_cps:g} "
        "characters a second or under 5/6 s, since the speech leaves no more time"
    )


def _lines(part: Part) -> str:
    return "\n".join(filter(None, map(one_line, part.lines)))


def _tsv(segments: Iterable[Segment], layout: Layout) -> Iterator[str]:
    headed = False
    for segment in segments:
        times = {"start": round(segment.start * 1000), "end": round(segment.end * 1000)}
        row = times | {"text": segment.text, "channel": segment.channel, "speaker": segment.speaker}
        cells = {key: _cell(str(value)) for key, value in row.items() if value is not None}
        header, headed = "" if headed else "\t".join(cells) + "\n", True
        yield header + "\t".join(cells.values()) + "\n"
    if not headed:
        yield "start\tend\ttext\n"


def _cell(text: str) -> str:
    text = one_line(text)
    if text.startswith(("=", "+", "-", "@")):  # a spreadsheet would run it as a formula
        return f"'{text}"
    if text.startswith('"'):  # a reader would take it for a quoted field
        return '"' + text.replace('"', '""') + '"'
    return text


def timing(start: float, end: float, kind: str) -> str:
    return ("," if kind == "ass" else " --> ").join(clock(it, kind) for it in (start, end))


def clock(seconds: float, kind: str) -> str:
    digits = 2 if kind == "ass" else 3
    whole, fraction = divmod(round(seconds * 10**digits), 10**digits)
    hours = f"{whole // 3600:0{digits - 1}}"
    mark = "," if kind == "srt" else "."
    return f"{hours}:{whole // 60 % 60:02}:{whole % 60:02}{mark}{fraction:0{digits}}"


STREAMED = {"txt": _txt, "srt": _srt, "vtt": _vtt, "ass": _ass, "tsv": _tsv}
