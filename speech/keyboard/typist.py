"""Typing dictated text into the window that has the focus, and taking it back."""

import queue
import re
import threading
import unicodedata
from collections.abc import Callable
from typing import Any, Protocol

from speech.errors import SpeechError
from speech.keyboard.access import desktop, uses_x11
from speech.keyboard.hold import HeldKey
from speech.notices import Notice
from speech.text.words import is_unspaced

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029]")
_MARK = re.compile(r'[-,.?!:;)"]')
_CLOSING_S = 1  # for a key press that is under way
_ENDING = 3  # characters, which show whether a sentence's script has spaces


class _Keys(Protocol):
    def tap(self, character: str) -> None: ...

    def is_own(self, injected: bool) -> bool: ...

    def close(self) -> None: ...


class _PynputKeys:
    def __init__(self, keyboard: Any) -> None:
        self._controller = keyboard.Controller()
        self._special = {"\n": keyboard.Key.enter, "\b": keyboard.Key.backspace}

    def tap(self, character: str) -> None:
        self._controller.tap(self._special.get(character, character))

    def is_own(self, injected: bool) -> bool:
        return injected

    def close(self) -> None:
        pass


class Typist:
    """A thread types, so that waiting for the `held` key to come up never holds up the words.

    If it `erases`, it notes when the user presses a key or clicks. The cursor may then be anywhere,
    so what was typed before is never erased.
    """

    def __init__(self, held: HeldKey | None, *, erases: bool) -> None:
        pynput, self._held = desktop("--type"), held
        if uses_x11():
            from speech.keyboard.x11 import X11Keys

            self._keys: _Keys = X11Keys()
        else:
            self._keys = _PynputKeys(pynput.keyboard)
        self._text = ""  # all that stands once the thread has caught up
        self._erasable = 0  # characters that are known to lie just before the cursor
        self._error: Exception | None = None
        self._listeners, self._closed = [], False
        if erases:
            self._listeners.append(pynput.keyboard.Listener(on_press=self._on_press))
            self._listeners.append(pynput.mouse.Listener(on_click=self._on_click))
        for listener in self._listeners:
            listener.start()
            listener.wait()
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="speech-typist", daemon=True)
        self._thread.start()

    def write(self, text: str, *, ends_sentence: bool) -> None:
        """A sentence gets a space after it. Only a line break presses Enter."""
        self._check()
        text = _plain(text)
        if self._text.endswith(" ") and _MARK.match(text):
            self._remove(1)
        if not self._text[-1:].strip():
            text = text.lstrip(" ")
        ending = (self._text[-_ENDING:] + text)[-_ENDING:]
        text += " " * (ends_sentence and bool(ending[-1:].strip()) and not is_unspaced(ending))
        self._text += text
        self._jobs.put(lambda: self._type(text))

    def erase(self, text: str) -> None:
        """`text` is the end of what was written. A space before it stays."""
        count, letters = 0, len(_plain(text).replace(" ", ""))
        while letters and count < len(self._text):
            count += 1
            letters -= self._text[-count] != " "
        self._remove(count)

    def finish(self) -> None:
        self._jobs.put(None)
        self._thread.join()
        self._check()

    def close(self) -> None:
        """What has not been typed by now never is."""
        self._closed = True
        self._jobs.put(None)
        self._thread.join(_CLOSING_S)
        for listener in self._listeners:
            listener.stop()
        self._keys.close()

    def _remove(self, count: int) -> None:
        kept = len(self._text) - count
        self._text, text = self._text[:kept], self._text[kept:]
        self._jobs.put(lambda: self._erase(text))

    def _check(self) -> None:
        if self._error:
            raise SpeechError(f"cannot type: {self._error}") from self._error

    def _work(self) -> None:
        try:
            while job := self._jobs.get():
                job()
        except Exception as error:  # each system's library has errors of its own
            self._error = error

    def _type(self, text: str) -> None:
        for character in text:
            self._tap(character)
            self._erasable += 1

    def _erase(self, text: str) -> None:
        for left in range(len(text), 0, -1):
            if left > self._erasable:
                self._erasable = 0
                message = f"{text[:left]!r} was not erased, since the cursor may have moved"
                return Notice("not_erased", message).log()
            self._tap("\b")
            self._erasable -= 1
        return None

    def _tap(self, character: str) -> None:
        if self._held:  # with Ctrl down, say, each letter would be a shortcut
            self._held.up.wait()
        if not self._closed:
            self._keys.tap(character)

    def _on_press(self, key: Any, injected: bool) -> None:
        if not (self._held and self._held.is_key(key)) and not self._keys.is_own(injected):
            self._erasable = 0

    def _on_click(self, *_: object) -> None:
        self._erasable = 0


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", _CONTROLS.sub(" ", text))
