"""Keeping the times of clear speech that got no words, so that a person can listen there."""

from collections.abc import Sequence

from speech.formats.segments import Span, Word
from speech.notices import Notice
from speech.transcribe.recognition import Checked

_MOST_NAMED = 5


class Untranscribed:
    """Of one recording. Where two chunks overlap, the words of either will do."""

    def __init__(self) -> None:
        self._settled: list[Span] = []
        self._last: dict[int | None, tuple[list[Span], list[Word]]] = {}  # of each channel

    def note(self, result: Checked, channel: int | None) -> None:
        spans, words = self._last.get(channel, ([], []))
        self._settled += _without(spans, result.words)
        self._last[channel] = _without(result.untranscribed, words), result.words

    @property
    def spans(self) -> tuple[Span, ...]:
        spans = self._settled + [span for own, _ in self._last.values() for span in own]
        return tuple(sorted(spans, key=lambda span: span.start))

    @property
    def notices(self) -> list[Notice]:
        """One message, or none."""
        if not (spans := self.spans):
            return []
        named = ", ".join(f"{span.start:.1f} to {span.end:.1f} s" for span in spans[:_MOST_NAMED])
        rest = f", and at {len(spans) - _MOST_NAMED} more times" * (len(spans) > _MOST_NAMED)
        return [Notice("untranscribed", f"no words were found for the speech at {named}{rest}")]


def _without(spans: Sequence[Span], words: Sequence[Word]) -> list[Span]:
    return [it for it in spans if not any(it.start <= word.start < it.end for word in words)]
