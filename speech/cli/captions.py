"""Showing a live session's events: on a terminal, as plain text, or as JSON."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from speech.cli.console import show
from speech.formats.events import Final, Partial
from speech.formats.writers import one_line


class Captions:
    """Prints only final words, as they come, with a line for each sentence."""

    def __init__(self, on_sentence: Callable[[str], None]) -> None:
        self._on_sentence, self._sentence = on_sentence, ""

    def add(self, event: Partial | Final) -> None:
        self._draw(event)
        if isinstance(event, Final):
            self._sentence += event.text
            if event.ends_sentence:
                self.end_sentence()

    def end_sentence(self) -> None:
        if sentence := one_line(self._sentence):
            self._sentence = ""
            self._on_sentence(sentence)
            self._break_line(sentence)

    def _draw(self, event: Partial | Final) -> None:
        if isinstance(event, Final):
            show(event.text if self._sentence else event.text.lstrip())

    def _break_line(self, sentence: str) -> None:
        show("\n")


class _JsonCaptions(Captions):
    def _draw(self, event: Partial | Final) -> None:
        show(json.dumps(event.to_dict(), ensure_ascii=False) + "\n")

    def _break_line(self, sentence: str) -> None:
        pass


class _TerminalCaptions(Captions):
    """The sentence in hand is drawn again at each event, with its tentative words dimmed."""

    def __init__(self, on_sentence: Callable[[str], None]) -> None:
        from rich.live import Live

        super().__init__(on_sentence)
        self.live = Live(auto_refresh=False, transient=True)

    def _draw(self, event: Partial | Final) -> None:
        from rich.text import Text

        line = Text(one_line(self._sentence + event.text))
        if isinstance(event, Partial):
            line.stylize("dim", len(one_line(self._sentence)))
        self.live.update(line, refresh=True)

    def _break_line(self, sentence: str) -> None:
        self.live.update("", refresh=True)
        self.live.console.out(sentence, highlight=False)


@contextmanager
def captions(as_json: bool, on_sentence: Callable[[str], None]) -> Iterator[Captions]:
    if as_json or not (sys.stdout and sys.stdout.isatty()):
        yield (_JsonCaptions if as_json else Captions)(on_sentence)
    else:
        terminal = _TerminalCaptions(on_sentence)
        with terminal.live:
            yield terminal
