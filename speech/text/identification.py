"""The language of a written text."""

import functools
from typing import Any

_SAMPLE = 5000  # characters
_SURE = 0.9
# In a few words, a rare language often looks likelier than its common neighbour.
_COMMON = ("en", "de", "es", "fr", "it", "nl", "pt", "ru", "tr", "zh", "ja", "ar")
_COMMON_ODDS = 30


def language_of(text: str) -> str | None:
    """None if the text is too short to tell."""
    middle = text[max(0, len(text) - _SAMPLE) // 2 :][:_SAMPLE].lower()
    ranked = _identifier().rank(middle)
    odds = {str(code): share * (_COMMON_ODDS if code in _COMMON else 1) for code, share in ranked}
    best = max(odds, key=odds.__getitem__)
    return best if odds[best] >= _SURE * sum(odds.values()) else None


@functools.cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
