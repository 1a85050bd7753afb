"""Applying a glossary and leaving out fillers: in a transcript, a stream or a live session."""

import bisect
import itertools
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from speech.formats.estimates import spread
from speech.formats.events import Final, Partial
from speech.formats.segments import Segment, Word, joined
from speech.formats.transcript import Subtitled, Transcript
from speech.text.fillers import capitalised, cleaned
from speech.text.glossary import Glossary, read_glossary
from speech.text.words import bare, ends_sentence


@dataclass(frozen=True)
class Corrections:
    """What the user asked for. With the defaults, nothing changes."""

    clean: bool = False
    glossary: Glossary = field(default_factory=Glossary)
    translated: bool = False  # so the text is English, whatever was spoken

    @classmethod
    def of(
        cls,
        clean: bool = False,
        glossary: "str | os.PathLike[str] | Glossary | None" = None,
        task: str | None = None,
    ) -> "Corrections":
        """From the user's keywords."""
        if not isinstance(glossary, Glossary):
            glossary = Glossary() if glossary is None else read_glossary(glossary)
        return cls(clean, glossary, task == "translate")

    def transcript(self, transcript: Transcript) -> Transcript:
        segments = Corrector(self).segments(transcript.segments, transcript.language)
        if isinstance(transcript, Subtitled) and (self.clean or self.glossary.rules):
            corrector, language = Corrector(self), transcript.language
            subtitles = transcript.subtitles.reworded(lambda it: corrector.text(it, language))
            transcript = replace(transcript, subtitles=subtitles)
        return replace(transcript, segments=tuple(segments))

    def text(self, text: str, language: str | None) -> str:
        """For one sentence that has no times."""
        return Corrector(self).text(text, language)


class Corrector:
    """For one recording or live session, whose words it is given in order."""

    def __init__(self, wanted: Corrections) -> None:
        self._wanted = wanted
        self._owed: set[object] = set()  # voices whose sentence has so far been only fillers
        self._held: list[Word] = []
        self._tentative = self._shown = ""

    def segments(self, segments: Iterable[Segment], language: str | None = None) -> list[Segment]:
        """`language` is for those that have none of their own."""
        return [
            replace(
                it, words=self.words(it.words, it.language or language, (it.channel, it.speaker))
            )
            for it in segments
        ]

    def events(
        self, events: Sequence[Partial | Final], language: str | None, *, paused: bool
    ) -> list[Partial | Final]:
        """Words stay tentative until their sentence ends or the speaker has `paused`.

        Until then, the next word may complete a rule or show a stutter.
        """
        if not (self._wanted.clean or self._wanted.glossary.rules):
            return list(events)
        finals: list[Final] = []
        for event in events:
            self._tentative = event.text if isinstance(event, Partial) else ""
            if isinstance(event, Final):
                self._hold(event.words)
                finals += self._release(language) if event.ends_sentence else []
        finals += self._release(language) if paused else []
        text = self._wanted.text(joined(self._held) + self._tentative, language)
        changed, self._shown = text != ("" if finals else self._shown), text
        return [*finals, Partial(text)] if changed else [*finals]

    def text(self, text: str, language: str | None) -> str:
        return joined(self.words(spread(text, 0, 0), language))

    def words(
        self, words: Sequence[Word], language: str | None, voice: object = None
    ) -> tuple[Word, ...]:
        language = "en" if self._wanted.translated else language
        if self._wanted.glossary.rules:
            runs = (list(run) for _, run in itertools.groupby(words, lambda word: word.omitted))
            words = [word for run in runs for word in _rewritten(run, self._wanted.glossary)]
        return self._cleaned(list(words), language, voice) if self._wanted.clean else tuple(words)

    def _cleaned(self, words: list[Word], language: str | None, voice: object) -> tuple[Word, ...]:
        places = [place for place, word in enumerate(words) if not word.omitted]
        texts = cleaned([words[place].word for place in places], language)
        for place, text in zip(places, texts, strict=True):
            if text is None:
                words[place] = replace(words[place], omitted=True)
                continue
            words[place] = replace(
                words[place], word=capitalised(text) if voice in self._owed else text
            )
            self._owed.discard(voice)
        if texts and not any(texts) and not words[0].word.islower():
            self._owed.add(voice)
        return tuple(words)

    def _hold(self, words: Sequence[Word]) -> None:
        """After a hesitation, a word's punctuation comes apart from it."""
        for word in words:
            if self._held and not bare(word.word):
                self._held[-1] = replace(self._held[-1], word=self._held[-1].word + word.word)
            else:
                self._held.append(word)

    def _release(self, language: str | None) -> list[Final]:
        words = tuple(word for word in self.words(self._held, language) if not word.omitted)
        self._held = []
        return [Final(joined(words), words[0].start, words[-1].end, words, True)] if words else []


def _rewritten(words: list[Word], glossary: Glossary) -> list[Word]:
    """A replacement takes the time of the words that it replaces."""
    text = joined(words)
    edges = list(itertools.accumulate((len(word.word) for word in words), initial=0))
    for start, stop, written in reversed(list(glossary.replacements(text))):
        first, last = bisect.bisect_right(edges, start) - 1, bisect.bisect_left(edges, stop) - 1
        if text[start].isupper() and (not first or ends_sentence(words[first - 1].word)):
            written = capitalised(written)
        old, at = words[first : last + 1], edges[first]
        said = joined(old)
        parts = spread(said[: start - at] + written + said[stop - at :], old[0].start, old[-1].end)
        if len(parts) == len(old):
            new = [replace(word, word=part.word) for word, part in zip(old, parts, strict=True)]
        else:
            new = [replace(old[0], word=it.word, start=it.start, end=it.end) for it in parts]
        words[first : last + 1] = new
        edges[first:] = itertools.accumulate((len(word.word) for word in new), initial=at)
    return words
