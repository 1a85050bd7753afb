"""The failures that a user can act on. Their messages are printed as they are."""


class SpeechError(Exception):
    """Something is wrong with an input, a model or a setting, and the message says what."""


class AudioError(SpeechError):
    """One recording cannot be read. Its reader starts the message with its name."""
