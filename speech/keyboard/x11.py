"""Pressing keys on X11, through its XTEST extension.

pynput sends its characters to the window as synthetic events, which terminals such as xterm ignore.
XTEST's come from the server, as a real keyboard's do.
"""

import contextlib
import time
from collections.abc import Iterator

from Xlib import XK, X
from Xlib.display import Display
from Xlib.error import ConnectionClosedError

from speech.errors import SpeechError

_SPECIAL = {"\n": XK.XK_Return, "\b": XK.XK_BackSpace}
_UNICODE = 0x01000000  # added to a code point beyond Latin-1, it gives the keysym
# Shift, Control, Alt, Super and AltGr. With one of them down, a letter may be a shortcut.
_MODIFIERS = X.ShiftMask | X.ControlMask | X.Mod1Mask | X.Mod4Mask | X.Mod5Mask
_LAYOUT = 0x6000  # XKB's bits for which of the user's layouts is active
_POLL_S = 0.01
# A program looks a key's meaning up when it gets round to the press, so that has to last a while.
_SETTLE_S = 0.5


class X11Keys:
    """A character that the layout lacks is lent one of the keys that have no meaning."""

    def __init__(self) -> None:
        self._display = Display()
        self._lent: dict[int, tuple[int, float]] = {}  # by keysym, a key and when it was pressed
        self._own = 0  # presses that `is_own` has not been asked about

    def tap(self, character: str) -> None:
        """A line break is Enter, and "\\b" is Backspace."""
        point = ord(character)
        keysym = _SPECIAL.get(character, point if point < 0x100 else _UNICODE + point)
        with self._connected():
            while (state := self._display.screen().root.query_pointer().mask) & _MODIFIERS:
                time.sleep(_POLL_S)
            while self._display.pending_events():
                if (event := self._display.next_event()).type == X.MappingNotify:
                    self._display.refresh_keyboard_mapping(event)
            same = not state & _LAYOUT or character in _SPECIAL
            keys = (same and keysym not in self._lent and self._in_layout(keysym)) or self._lend(
                keysym
            )
            unlock = self._in_layout(XK.XK_Caps_Lock) if state & X.LockMask else []
            for chord in (unlock, keys, unlock):
                self._press(chord)

    def is_own(self, injected: bool) -> bool:
        """Whether the next press that a listener saw was one of these. X11 does not mark them."""
        own, self._own = self._own > 0, max(0, self._own - 1)
        return own

    def close(self) -> None:
        with contextlib.suppress(ConnectionClosedError):
            while self._lent:
                self._give(self._take_back(), X.NoSymbol)
            self._display.close()

    def _in_layout(self, keysym: int) -> list[int]:
        """The keys to hold for it, which are none if it takes more than Shift."""
        for key, level in self._display.keysym_to_keycodes(keysym):
            if level < 2:
                return [self._display.keysym_to_keycode(XK.XK_Shift_L)] * level + [key]
        return []

    def _lend(self, keysym: int) -> list[int]:
        if keysym in self._lent:
            key, _ = self._lent.pop(keysym)
        else:
            first, last = (
                getattr(self._display.display.info, f"{end}_keycode") for end in ("min", "max")
            )
            meanings = enumerate(self._display.get_keyboard_mapping(first, last - first + 1), first)
            spare = [key for key, keysyms in meanings if not any(keysyms)]
            if not (spare or self._lent):
                raise SpeechError("the keyboard's layout has no spare key for other characters")
            key = spare[-1] if spare else self._take_back()
            self._give(key, keysym)
        self._lent[keysym] = key, time.monotonic()
        return [key]

    def _take_back(self) -> int:
        key, pressed_at = self._lent.pop(next(iter(self._lent)))
        time.sleep(max(0, pressed_at + _SETTLE_S - time.monotonic()))
        return key

    def _give(self, key: int, keysym: int) -> None:
        # Twice, or X would make a capital letter the shifted form of its small one.
        self._display.change_keyboard_mapping(key, [(keysym, keysym)])
        self._display.sync()

    def _press(self, keys: list[int]) -> None:
        self._own += len(keys)
        for kind, order in ((X.KeyPress, keys), (X.KeyRelease, keys[::-1])):
            for key in order:
                self._display.xtest_fake_input(kind, key)
        self._display.sync()

    @contextlib.contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except ConnectionClosedError as error:
            raise SpeechError("the X display has closed") from error
