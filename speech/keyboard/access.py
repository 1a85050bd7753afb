"""Reaching the desktop's keyboard and mouse through pynput, or naming why that cannot be."""

import importlib
import importlib.util
import os
import sys
from typing import Any

from speech.errors import SpeechError


def desktop(flag: str) -> Any:
    """The `pynput` package. `flag` is the one that needs it."""
    if not importlib.util.find_spec("pynput"):
        raise SpeechError(f"{flag} needs the extra: pip install '.[type]' in speech's folder")
    # pynput would start there too, but reach only the few programs that still use X11.
    if os.environ.get("WAYLAND_DISPLAY") or os.environ.get("XDG_SESSION_TYPE") == "wayland":
        raise SpeechError(
            f"{flag} cannot work on Wayland, which keeps each window's keys from other programs; "
            "log in to an X11 session"
        )
    try:
        pynput = importlib.import_module("pynput")
    except ImportError as error:
        display = os.environ.get("DISPLAY")
        cause = f"the X display {display!r} cannot be opened" if display else "DISPLAY is not set"
        cause = cause if uses_x11() else str(error).splitlines()[0]
        raise SpeechError(f"{flag} needs a desktop, and {cause}") from error
    if sys.platform == "darwin" and not importlib.import_module("HIServices").AXIsProcessTrusted():
        raise SpeechError(
            f"macOS does not allow {flag}; add your terminal to Accessibility, under Privacy & "
            "Security in System Settings"
        )
    return pynput


def uses_x11() -> bool:
    return sys.platform not in ("darwin", "win32")
