"""Transcripts as txt, srt, vtt, tsv and json. What was said stays text in each of them."""

import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

from speech.errors import SpeechError
from speech.formats.cues import LINE_COUNT, LINE_WIDTH, cues
from speech.formats.segments import Segment

FORMATS = ("txt", "srt", "vtt", "tsv", "json")

_WORD_JOINER = "\u2060"  # invisible


@dataclass(frozen=True)
class Layout:
    word_timestamps: bool = False
    line_width: int = LINE_WIDTH
    line_count: int = LINE_COUNT


def render_stream(segments: Iterable[Segment], output_format: str, layout: Layout) -> Iterator[str]:
    """The pieces of any format but JSON, each as soon as its segment has come."""
    if output_format not in _STREAMED:
        raise SpeechError(f"the format must be one of {', '.join(FORMATS)}, not {output_format!r}")
    return _STREAMED[output_format](segments, layout)


def json_entry(segment: Segment, with_words: bool) -> dict[str, Any]:
    text = "".join(word.word for word in segment.words)
    entry = {"start": segment.start, "end": segment.end, "text": text}
    if segment.language is not None:
        entry["language"] = segment.language
    if segment.channel is not None:
        entry["channel"] = segment.channel
    if with_words:
        entry["words"] = [
            asdict(word) | {"probability": round(word.probability, 4)} for word in segment.words
        ]
    return entry


def one_line(text: str) -> str:
    """`text` without line breaks, tabs or the characters that command a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", text).strip()


def _txt(segments: Iterable[Segment], layout: Layout) -> Iterator[str]:
    for segment in segments:
        label = "" if segment.channel is None else f"Channel {segment.channel}: "
        yield f"{label}{one_line(segment.text)}\n"


def _srt(segments: Iterable[Segment], layout: Layout) -> Iterator[str]:
    for number, cue in enumerate(cues(segments, layout.line_width, layout.line_count), 1):
        text = "\n".join(filter(None, map(one_line, cue.lines)))
        # SRT has no escapes, yet players obey <i>, {\an8}, \N and -->. This breaks each of them up.
        text = re.sub(r"[<{\\]|--(?=>)", rf"\g<0>{_WORD_JOINER}", text)
        label = "" if cue.channel is None else f"[{cue.channel}] "
        yield f"{number}\n{_clock(cue.start, ',')} --> {_clock(cue.end, ',')}\n{label}{text}\n\n"


def _vtt(segments: Iterable[Segment], layout: Layout) -> Iterator[str]:
    yield "WEBVTT\n\n"
    for cue in cues(segments, layout.line_width, layout.line_count):
        text = html.escape("\n".join(filter(None, map(one_line, cue.lines))), quote=False)
        label = "" if cue.channel is None else f"<v Channel {cue.channel}>"
        yield f"{_clock(cue.start, '.')} --> {_clock(cue.end, '.')}\n{label}{text}\n\n"


def _tsv(segments: Iterable[Segment], layout: Layout) -> Iterator[str]:
    header = "start\tend\ttext\n"
    for segment in segments:
        text = one_line(segment.text)
        if text.startswith(("=", "+", "-", "@")):  # a spreadsheet would run it as a formula
            text = f"'{text}"
        if text.startswith('"'):  # a reader would take it for a quoted field
            text = '"' + text.replace('"', '""') + '"'
        if segment.channel is not None:
            header, text = header.replace("\n", "\tchannel\n"), f"{text}\t{segment.channel}"
        yield f"{header}{round(segment.start * 1000)}\t{round(segment.end * 1000)}\t{text}\n"
        header = ""
    yield header


def _clock(seconds: float, mark: str) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    whole, fraction = divmod(milliseconds, 1000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{whole:02}{mark}{fraction:03}"


_STREAMED = {"txt": _txt, "srt": _srt, "vtt": _vtt, "tsv": _tsv}
