"""Obeying "comma", "new paragraph", "scratch that" and their like in English dictation."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rapidfuzz.distance import Prefix

from speech.formats.events import Final, Partial
from speech.formats.segments import Segment, Word, joined
from speech.formats.transcript import Transcript
from speech.text.fillers import capitalised
from speech.text.marks import split_mark
from speech.text.words import bare, ends_sentence, is_unspaced

# Commands go by their letters alone, since a model may write "newline" or "semi-colon".
_STOPS = {"period": ".", "fullstop": ".", "questionmark": "?"}
_STOPS |= {"exclamationmark": "!", "exclamationpoint": "!"}
_INNER = {"comma": ",", "colon": ":", "semicolon": ";", "hyphen": "-"}
_PAIRS = {"quote": '""', "bracket": "()", "parenthesis": "()", "parentheses": "()"}
_OPENING = {f"open{name}": f" {pair[0]}" for name, pair in _PAIRS.items()}
_CLOSING = {f"{verb}{name}": it[1] for name, it in _PAIRS.items() for verb in ("close", "end")}
_BREAKS = {"newline": "\n", "newparagraph": "\n\n"}
_SCRATCH, _LITERAL = "scratchthat", "literal"
_COMMANDS = {*_STOPS, *_INNER, *_OPENING, *_CLOSING, *_BREAKS, _SCRATCH}
HOTWORDS = ("comma", "scratch that")  # which models often take for other words
_FIRST_WORDS = {"full", "semi", "question", "exclamation", "open", "close", "end", "new", "scratch"}
# Beside these a command's words belong to the sentence: "a new line", "don't scratch that".
_ARTICLES = {"a", "an", "the", "my", "your", "our", "their", "every", "each", "whose"}
_BEFORE_VERBS = {"dont", "not", "never", "to", "will", "can", "could", "would", "might", "i", "you"}
_AFTER_NOUNS = {"period": "of", "colon": "cancer"}
# No names, so they lose a capital that the model gave them after a stop of its own.
_SMALL = (
    "a an the and but or so if as at by for from in of on to with when while where what which who "
    "how why because then this that these there it its we you he she they my your our is are was "
    "were do does did can could would please thanks thank not no yes"
)


@dataclass(frozen=True, slots=True)
class Retraction:
    """Takes back `text`, which is the end of the final text so far."""

    text: str

    def to_dict(self) -> dict[str, Any]:
        return {"event": "retraction", "text": self.text}


Event = Partial | Final | Retraction


@dataclass
class _Token:
    word: Word  # with any spoken marks
    mark: str  # the model's own, after it
    language: str | None
    closes: bool = False  # a sentence
    joins: bool = False  # the next word follows with no space

    @property
    def key(self) -> str:
        return bare(self.word.word)

    @property
    def whole(self) -> Word:
        return replace(self.word, word=self.word.word + self.mark)


class SpokenPunctuation:
    """For one live session, whose events it rewrites.

    The model's own punctuation stays, unless a spoken mark takes its place. So the last word's mark
    waits for the next word or the sentence's pause. A mark that is spoken later takes it back.
    """

    def __init__(self) -> None:
        self._heard: list[_Token] = []  # final words that may yet prove to be a command
        self._written: list[_Token] = []
        self._given: list[str] = []  # the text of each, as events have given it
        self._settled = 0  # of the written words, so many have not changed since
        self._command = ""  # if that was the last thing said
        self._small = set(_SMALL.split())
        self._tentative = self._shown = ""

    def events(
        self, events: Sequence[Partial | Final], language: str | None, *, paused: bool
    ) -> list[Event]:
        """`paused` is whether the session has stopped `speaking`."""
        for event in events:
            self._tentative = event.text if isinstance(event, Partial) else ""
            if isinstance(event, Final):
                self._hear(event, language)
        while self._heard and (count := self._judge(paused)):
            del self._heard[:count]
        given = self._give(paused)
        text = joined(token.whole for token in self._heard) + self._tentative
        changed, self._shown = text != ("" if given else self._shown), text
        return [*given, Partial(text)] if changed else given

    def transcript(self, heard: Transcript) -> Transcript:
        """The session's transcript as it was dictated. A line break only ends a segment."""
        segments: list[Segment] = []
        for sentence in _sentences([*self._written, *self._heard]):
            if words := [token.whole for token in sentence if token.word.word.strip()]:
                if segments and not (words[0].word[0].isspace() or is_unspaced(words[0].word)):
                    words[0] = replace(words[0], word=f" {words[0].word}")
                segments.append(Segment(tuple(words), language=sentence[0].language))
        return replace(heard, segments=tuple(segments))

    def _hear(self, final: Final, language: str | None) -> None:
        for word in final.words:
            stem, mark = split_mark(word.word) if bare(word.word) else ("", word.word)
            closes = final.ends_sentence and word is final.words[-1]
            if stem:
                self._heard.append(_Token(replace(word, word=stem), mark, language, closes))
            elif self._heard or (self._written and self._command in ("", *_CLOSING)):
                last = self._heard[-1] if self._heard else self._last()
                last.mark, last.closes = last.mark + mark, closes

    def _judge(self, paused: bool) -> int:
        """Write or obey the first of the heard words. Gives how many, or 0 if it needs more."""
        first, heard = self._heard[0], self._heard
        start = int(first.key == _LITERAL and not first.mark)
        keys = [
            "".join(token.key for token in heard[start:stop]) for stop in (start + 1, start + 2)
        ]
        command = next((key for key in keys if key in _COMMANDS), "")
        stop = start + 1 + (command != keys[0]) if command else 1
        needs_next = command in (_SCRATCH, *_AFTER_NOUNS) if command else keys[0] in _FIRST_WORDS
        needed = stop + needs_next if command else start + 1 + needs_next
        if first.language != "en":
            command, stop = "", 1
        elif len(heard) < needed and not (paused or heard[-1].mark):
            return 0
        if command and not start and self._is_meant(command, heard[stop - 1], heard[stop:]):
            self._obey(command, heard[stop - 1])
        else:
            for token in heard[start if command else 0 : stop]:
                self._write(token)
        return stop

    def _is_meant(self, command: str, last: _Token, rest: list[_Token]) -> bool:
        runs_on = self._written and not (self._command or self._written[-1].mark)
        before = self._written[-1].key if runs_on else ""
        if before in _ARTICLES and self._written[-1].word.word.istitle() and self._written[-2:-1]:
            before = before if self._written[-2].closes else "name"  # as in "plan A"
        after = rest[0].key if rest and not last.mark else ""
        if command == _SCRATCH:  # which loses words, so it must be set apart
            return before not in _ARTICLES | _BEFORE_VERBS and not (before and after)
        return before not in _ARTICLES and after != _AFTER_NOUNS.get(command)

    def _obey(self, command: str, said: _Token) -> None:
        self._command = command
        if command == _SCRATCH:
            del self._written[-1:]
            while self._written and not self._written[-1].closes:
                self._written.pop()
            self._settled = min(self._settled, len(self._written))
        elif text := (_OPENING | _BREAKS).get(command):
            text = text.lstrip(" ") if self._written and self._written[-1].joins else text
            word = replace(said.word, word=text)
            self._written.append(_Token(word, "", said.language, command in _BREAKS, joins=True))
        else:
            if not self._written:
                self._written.append(_Token(replace(said.word, word=""), "", said.language))
            last, mark = self._last(), (_STOPS | _INNER | _CLOSING)[command]
            last.word, last.joins = replace(last.word, word=last.word.word + mark), mark == "-"
            keeps = command in _CLOSING and not ends_sentence(last.word.word)
            last.mark = said.mark if keeps else ""
            last.closes = said.closes if keeps else command in (*_STOPS, *_CLOSING)

    def _write(self, token: _Token) -> None:
        text, before = token.word.word, self._written[-1] if self._written else None
        if text.islower():
            self._small.add(token.key)
        if self._command:
            last = next((it for it in reversed(self._written) if it.key or it.closes), None)
            if not last or last.closes:
                text = capitalised(text)
            elif token.key in self._small and token.key != "i" and self._command not in _OPENING:
                text = text.lower()
        text = text.lstrip(" ") if before and before.joins else text
        self._written.append(replace(token, word=replace(token.word, word=text)))
        self._command = ""

    def _last(self) -> _Token:
        """The last written word, which is about to change."""
        self._settled = min(self._settled, len(self._written) - 1)
        return self._written[-1]

    def _give(self, paused: bool) -> list[Event]:
        """The events that turn the text that was given into the written one."""
        start, tokens = self._settled, self._written[self._settled :]
        old, self._settled = "".join(self._given[start:]), len(self._written)
        if tokens and tokens[-1].mark and not paused:
            tokens[-1] = replace(tokens[-1], mark="", closes=False)
            self._settled -= 1
        self._given[start:] = [token.whole.word for token in tokens]
        kept = Prefix.similarity(old, "".join(self._given[start:]))
        events: list[Event] = [Retraction(old[kept:])] if old[kept:] else []
        for sentence in _sentences(tokens):
            words = []
            for word in (token.whole for token in sentence):
                words += [replace(word, word=word.word[kept:])] if word.word[kept:] else []
                kept = max(0, kept - len(word.word))
            if words:
                times = words[0].start, words[-1].end
                events.append(Final(joined(words), *times, tuple(words), sentence[-1].closes))
        return events


def _sentences(tokens: list[_Token]) -> list[list[_Token]]:
    ends = {0, len(tokens), *(place for place, token in enumerate(tokens, 1) if token.closes)}
    return [tokens[start:stop] for start, stop in itertools.pairwise(sorted(ends))]
