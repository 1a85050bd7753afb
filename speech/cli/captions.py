"""Showing a live session's events: on a terminal, as plain text, or as JSON."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from speech.cli.console import report, show
from speech.formats.events import Final, Partial
from speech.formats.writers import one_line
from speech.transcribe.spoken_punctuation import Event, Retraction


class Captions:
    """Prints only final words, as they come, with a line for each sentence."""

    def __init__(self, on_sentence: Callable[[str], None]) -> None:
        self._on_sentence, self._sentence = on_sentence, ""

    def add(self, event: Event) -> None:
        self._draw(event)
        if isinstance(event, Retraction):
            self._sentence = self._sentence[: -len(event.text)]
        elif isinstance(event, Final):
            self._sentence += event.text
            if event.ends_sentence:
                self.end_sentence()

    def end_sentence(self) -> None:
        sentence, self._sentence = self._sentence, ""
        if one_line(sentence):
            self._on_sentence(one_line(sentence))
        if sentence:
            self._break_line(sentence)

    def _draw(self, event: Event) -> None:
        if isinstance(event, Final):
            show(event.text if self._sentence else event.text.lstrip())

    def _break_line(self, sentence: str) -> None:
        show("\n")


class _DelayedCaptions(Captions):
    """Printed text cannot be taken back, so a sentence waits until the next has ended."""

    def __init__(self, on_sentence: Callable[[str], None]) -> None:
        super().__init__(on_sentence)
        self._waiting = [""]  # the last is the sentence in hand

    def flush(self, keep: int = 0) -> None:
        while len(self._waiting) > keep:
            show(_lines(self._waiting.pop(0)))

    def _draw(self, event: Event) -> None:
        if isinstance(event, Final):
            self._waiting[-1] += event.text
        elif isinstance(event, Retraction):
            count = len(event.text)
            while count > len(self._waiting[-1]) and len(self._waiting) > 1:
                count -= len(self._waiting.pop())
            if printed := event.text[: max(0, count - len(self._waiting[-1]))]:
                report(f"{printed.strip()!r} has been printed, and cannot be taken back")
            self._waiting[-1] = self._waiting[-1][:-count]

    def _break_line(self, sentence: str) -> None:
        self._waiting.append("")
        self.flush(keep=2)


class _JsonCaptions(Captions):
    def _draw(self, event: Event) -> None:
        show(json.dumps(event.to_dict(), ensure_ascii=False) + "\n")

    def _break_line(self, sentence: str) -> None:
        pass


class _TerminalCaptions(Captions):
    """The sentence in hand is drawn again at each event, with its tentative words dimmed."""

    def __init__(self, on_sentence: Callable[[str], None]) -> None:
        from rich.live import Live

        super().__init__(on_sentence)
        self.live = Live(auto_refresh=False, transient=True)

    def _draw(self, event: Event) -> None:
        from rich.text import Text

        if isinstance(event, Retraction):
            if printed := one_line(event.text[: max(0, len(event.text) - len(self._sentence))]):
                self.live.console.out(printed, style="strike", highlight=False)
            self.live.update(Text(one_line(self._sentence[: -len(event.text)])), refresh=True)
            return
        line = Text(one_line(self._sentence + event.text))
        if isinstance(event, Partial):
            line.stylize("dim", len(one_line(self._sentence)))
        self.live.update(line, refresh=True)

    def _break_line(self, sentence: str) -> None:
        self.live.update("", refresh=True)
        if lines := _lines(sentence):
            self.live.console.out(lines[:-1], highlight=False)


def _lines(sentence: str) -> str:
    """Its line, and an empty one if it ends a paragraph."""
    line = one_line(sentence)
    return line + "\n" * (bool(line) + sentence.endswith("\n\n"))


@contextmanager
def captions(
    as_json: bool, on_sentence: Callable[[str], None], *, retractions: bool
) -> Iterator[Captions]:
    if as_json:
        yield _JsonCaptions(on_sentence)
    elif sys.stdout and sys.stdout.isatty():
        terminal = _TerminalCaptions(on_sentence)
        with terminal.live:
            yield terminal
    elif retractions:
        delayed = _DelayedCaptions(on_sentence)
        try:
            yield delayed
        finally:
            delayed.flush()
    else:
        yield Captions(on_sentence)
