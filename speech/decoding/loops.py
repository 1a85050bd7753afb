"""Noticing that a decoder has started to repeat itself."""

from collections.abc import Sequence

# People do repeat themselves, so this only stops a search early: the caller checks the audio.
_MIN_COPIES = 4
_MIN_TOKENS = 24


def is_looping(tokens: Sequence[int]) -> bool:
    """Whether `tokens` end in many copies of one phrase."""
    for period in range(1, len(tokens) // _MIN_COPIES + 1):
        span = max(period * _MIN_COPIES, _MIN_TOKENS)
        if span <= len(tokens) and tokens[-span:-period] == tokens[period - span :]:
            return True
    return False
