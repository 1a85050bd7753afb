"""Transcripts as txt, srt, vtt, tsv and json. What was said stays text in each of them."""

import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

from speech.formats.cues import LINE_COUNT, LINE_WIDTH, cues
from speech.formats.segments import Segment, Word, speaker_label, without_omitted

FORMATS = ("txt", "srt", "vtt", "tsv", "json")

_WORD_JOINER = "\u2060"  # invisible


@dataclass(frozen=True)
class Layout:
    line_width: int = LINE_WIDTH
    line_count: int = LINE_COUNT


def render_stream(segments: Iterable[Segment], output_format: str, layout: Layout) -> Iterator[str]:
    """The pieces of txt, srt, vtt or tsv, each as soon as its segment has come."""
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
    """`text` such that a player of "srt" or "vtt" finds no markup in it."""
    if subtitle_format == "vtt":
        return html.escape(text, quote=False)
    # SRT has no escapes, yet players obey <i>, {\an8}, \N and -->. This breaks each of them up.
    return re.sub(r"[<{\\]|--(?=>)", rf"\g<0>{_WORD_JOINER}", text)


def _txt(segments: Iterable[Segment], layout: Layout) -> Iterator[str]:
    for segment in segments:
        label = f"{name}: " if (name := speaker_label(segment)) else ""
        yield one_line(f"{label}{one_line(segment.text)}") + "\n"


def _srt(segments: Iterable[Segment], layout: Layout) -> Iterator[str]:
    for number, cue in enumerate(cues(segments, layout.line_width, layout.line_count, named=True)):
        text = "\n".join(filter(None, map(one_line, cue.lines)))
        if name := cue.segment.speaker or cue.segment.channel:
            text = f"[{one_line(str(name))}] {text}"
        text = escaped(text, "srt")
        yield f"{number + 1}\n{_clock(cue.start, ',')} --> {_clock(cue.end, ',')}\n{text}\n\n"


def _vtt(segments: Iterable[Segment], layout: Layout) -> Iterator[str]:
    yield "WEBVTT\n\n"
    for cue in cues(segments, layout.line_width, layout.line_count):
        text = escaped("\n".join(filter(None, map(one_line, cue.lines))), "vtt")
        if name := speaker_label(cue.segment):
            # Two hyphens before the tag's end would make the arrow that starts a new cue.
            voice = escaped(one_line(name), "vtt").replace("--", "-&#45;")
            text = f"<v {voice}>{text}"
        yield f"{_clock(cue.start, '.')} --> {_clock(cue.end, '.')}\n{text}\n\n"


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


def _clock(seconds: float, mark: str) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    whole, fraction = divmod(milliseconds, 1000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{whole:02}{mark}{fraction:03}"


STREAMED = {"txt": _txt, "srt": _srt, "vtt": _vtt, "tsv": _tsv}
