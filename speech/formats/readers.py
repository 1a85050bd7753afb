"""Any file of timed text as a transcript."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from speech.errors import SpeechError
from speech.files import read_text
from speech.formats.estimates import spread
from speech.formats.json_reader import ESTIMATED_TIMES, parse_transcript
from speech.formats.segments import Segment, spoken_by, turns_of
from speech.formats.source_cues import SourceCue, Subtitles, turns_in
from speech.formats.subtitles import read_subtitles
from speech.formats.transcript import Subtitled, Transcript
from speech.text.words import is_unspaced

_LARGEST_FILE = 500_000_000  # bytes; a day of speech is 30 MB of JSON


def read_timed(path: Path) -> Transcript:
    """JSON, SRT, WebVTT or ASS, told apart by their content. Each cue is a segment."""
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise SpeechError(f"{path} is over {_LARGEST_FILE // 10**6} MB, so it is no transcript")
        text, suffix = read_text(path), path.suffix.lower()
    except OSError as error:
        raise SpeechError(f"{path}: {error.strerror}") from error
    if suffix == ".json" or re.match(r'\s*\{\s*"', text):
        return parse_transcript(text, str(path))
    if suffix == ".srt" and not text.strip():  # as a recording without speech gives
        return Transcript((), None, 0.0)
    if not (subtitles := read_subtitles(text, str(path))):
        raise SpeechError(
            f"{path} is not JSON, SRT, VTT or ASS; `speech align` finds the times of plain text"
        )
    return transcript_of(subtitles)


def transcript_of(subtitles: Subtitles) -> Subtitled:
    cues = sorted(subtitles.cues, key=lambda cue: cue.start)
    segments = tuple(segment for cue in cues for segment in _segments(cue))
    duration_s = max((segment.end for segment in segments), default=0.0)
    details = None, duration_s, (ESTIMATED_TIMES,), (), turns_of(segments)
    return Subtitled(segments, *details, subtitles=subtitles)


def _segments(cue: SourceCue) -> Iterator[Segment]:
    """One for each speaker, with their share of the cue's time."""
    turns = [(name, _run_on([it.text for it in own])) for name, own in turns_in(cue)]
    stops = list(itertools.accumulate((len(text) for _, text in turns), initial=0))
    length_s = max(0, cue.end - cue.start)
    edges_s = [round(cue.start + length_s * stop / max(1, stops[-1]), 3) for stop in stops]
    for (name, text), (start_s, end_s) in zip(turns, itertools.pairwise(edges_s), strict=True):
        yield spoken_by(Segment(spread(text, start_s, end_s)), name)


def _run_on(lines: list[str]) -> str:
    ends = ["", *(line[-2:] for line in lines)]
    return "".join(
        " " * (not (is_unspaced(line[:2]) and (not end or is_unspaced(end)))) + line
        for end, line in zip(ends, lines, strict=False)
    )
