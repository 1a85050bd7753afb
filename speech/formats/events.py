"""What a live session reports. Times are seconds of audio since the stream began."""

from dataclasses import dataclass
from typing import Any

from speech.formats.segments import Word
from speech.formats.writers import json_words


@dataclass(frozen=True, slots=True)
class Partial:
    """The tentative words that follow the final ones. The next event replaces it."""

    text: str

    def to_dict(self) -> dict[str, Any]:
        return {"event": "partial", "text": self.text}


@dataclass(frozen=True, slots=True)
class Final:
    """Words that will not change. `text` keeps the space before it, so texts join with no glue."""

    text: str
    start: float
    end: float
    words: tuple[Word, ...]
    ends_sentence: bool  # by its punctuation, or because the speaker paused

    def to_dict(self) -> dict[str, Any]:
        times = {"start": self.start, "end": self.end}
        return {"event": "final", "text": self.text, **times, "words": json_words(self.words)}
