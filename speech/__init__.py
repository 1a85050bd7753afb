"""Speech recognition on your own machine. The names in `__all__` are the whole public API."""

from typing import TYPE_CHECKING

from speech.errors import AudioError, SpeechError
from speech.formats.events import Final, Partial
from speech.formats.segments import Segment, Word
from speech.formats.transcript import Transcript
from speech.wake.events import Command, Timeout, Wake

__version__ = "0.1.0"
__all__ = [
    "AudioError",
    "Command",
    "Final",
    "Listener",
    "Partial",
    "Recognizer",
    "Segment",
    "SpeechError",
    "Timeout",
    "Transcript",
    "Wake",
    "Word",
    "load",
]

if TYPE_CHECKING:
    from speech.transcribe.recognizer import Recognizer, load
    from speech.wake.listener import Listener
else:

    def __getattr__(name: str) -> object:
        """Import torch, which takes seconds, only when a model is wanted."""
        if name in ("Recognizer", "load"):
            from speech.transcribe import recognizer

            return getattr(recognizer, name)
        if name == "Listener":
            from speech.wake.listener import Listener

            return Listener
        raise AttributeError(f"module 'speech' has no attribute {name!r}")
