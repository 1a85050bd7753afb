"""Telling a text's language, for a model that writes many and names none."""

from collections.abc import Sequence

from py3langid.langid import MODEL_FILE, LanguageIdentifier


class TextLanguages:
    """A naive Bayes classifier over byte n-grams (Lui and Baldwin, 2012)."""

    def __init__(self, languages: Sequence[str]) -> None:
        self._identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
        self._identifier.set_languages(languages)

    def probabilities(self, text: str) -> dict[str, float]:
        return dict(self._identifier.rank(text))
