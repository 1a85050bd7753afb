"""The few figures by which a person decides whether to check a transcript."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from speech.formats.segments import Segment, Span, speaker_label
from speech.formats.transcript import Transcript
from speech.text.words import bare


class Summary(NamedTuple):
    """Its fields are columns of the report. Times are in seconds."""

    duration: float
    speech: float
    language: str | None
    speakers: int | None  # None unless they were told apart
    words: int
    confidence: float
    warnings: Sequence[str]
    time_taken: float


def summarize(transcript: Transcript, taken_s: float) -> Summary:
    segments = transcript.segments
    return Summary(
        transcript.duration,
        round(_covered_s([*segments, *transcript.untranscribed]), 2),
        transcript.language,
        len({speaker_label(segment) for segment in segments} - {None}) or None,
        sum(bool(bare(it.word)) and not it.omitted for each in segments for it in each.words),
        round(confidence(transcript), 4),
        list(map(str, transcript.warnings)),
        round(taken_s, 2),
    )


def confidence(transcript: Transcript) -> float:
    """From 0 to 1: the words' mean probability, times the share of the speech that has words."""
    words = [word for segment in transcript.segments for word in segment.words]
    if not words:
        return 0.0
    lost_s = _covered_s(transcript.untranscribed)
    share = 1 - lost_s / (lost_s + _covered_s(transcript.segments)) if lost_s else 1
    return share * sum(word.probability for word in words) / len(words)


def _covered_s(spans: Iterable[Segment | Span]) -> float:
    """Channels may overlap, and count once."""
    total_s = reached_s = 0.0
    for start, end in sorted((span.start, span.end) for span in spans):
        total_s += max(0.0, end - max(start, reached_s))
        reached_s = max(reached_s, end)
    return total_s
