"""Speech recognition on your own machine. The names in `__all__` are the whole public API."""

from typing import TYPE_CHECKING

from speech.errors import AudioError, SpeechError
from speech.transcribe.transcript import Segment, Transcript, Word

__version__ = "0.1.0"
__all__ = ["AudioError", "Recognizer", "Segment", "SpeechError", "Transcript", "Word", "load"]

if TYPE_CHECKING:
    from speech.transcribe.recognizer import Recognizer, load
else:

    def __getattr__(name: str) -> object:
        """Import torch, which takes seconds, only when a model is wanted."""
        if name in ("Recognizer", "load"):
            from speech.transcribe import recognizer

            return getattr(recognizer, name)
        raise AttributeError(f"module 'speech' has no attribute {name!r}")
