"""Telling a text's language, for a model that writes many and names none."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import py3langid
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from speech.runtime.cache import Entry, cached

_TABLES = ("nb_ptc", "nb_pc", "nb_classes", "tk_nextmove", "tk_output", "tk_row")
_ENGLISH_ODDS = 4.0  # against each other language; these decide a reply of a word or two


class TextLanguages:
    """py3langid's naive Bayes classifier over byte n-grams (Lui and Baldwin, 2012).

    Unpacking its tables takes most of a second and 100 MB, so they are mapped from the cache.
    """

    def __init__(self, languages: Sequence[str]) -> None:
        self._priors = {code: _ENGLISH_ODDS if code == "en" else 1.0 for code in languages}
        entry = Entry(f"text-languages-{'-'.join(languages)}", py3langid.__version__)
        with cached(entry, self._write) as folder:
            tables = [np.load(folder / f"{name}.npy", mmap_mode="r") for name in _TABLES]
        weights, biases, classes, *automaton = tables
        moves, outputs, rows = (table.data for table in automaton)  # these give Python's integers
        self._identifier = LanguageIdentifier(
            weights, biases, classes.tolist(), moves, outputs, norm_probs=True, tk_row=rows
        )

    def probabilities(self, text: str) -> dict[str, float]:
        odds = {code: self._priors[code] * share for code, share in self._identifier.rank(text)}
        total = sum(odds.values())
        return {code: share / total for code, share in odds.items()}

    def _write(self, folder: Path) -> None:
        identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
        identifier.set_languages(self._priors)
        for name in _TABLES:
            np.save(folder / f"{name}.npy", getattr(identifier, name))
