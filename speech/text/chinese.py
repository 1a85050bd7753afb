"""The two scripts of Chinese, which Whisper does not tell apart."""

import functools
from collections.abc import Sequence
from typing import Any

from speech.text.languages import language_code

# A script that is named outranks a region.
_SCRIPTS = {"hans": "Hans", "hant": "Hant", "cn": "Hans", "sg": "Hans"}
_SCRIPTS |= dict.fromkeys(("tw", "hk", "mo"), "Hant")
# OpenCC's conversions that change characters, and never the choice of words.
_CONVERSIONS = {"Hans": "t2s", "Hant": "s2tw"}


def chinese_script(locale: str) -> str | None:
    """Simplified, "Hans", or Traditional, "Hant", if a locale such as zh-TW implies one."""
    parts = locale.strip().lower().replace("_", "-").split("-")
    implied = [script for name, script in _SCRIPTS.items() if name in parts[1:]]
    return implied[0] if implied and language_code(locale) == "zh" else None


def in_script(pieces: Sequence[str], script: str) -> list[str]:
    """The pieces of a text in that script. The right character may depend on its neighbours."""
    converted, found = _converter(script).convert("".join(pieces)), []
    for piece in pieces[:-1]:
        found.append(converted[: len(piece)])
        converted = converted[len(piece) :]
    return [*found, converted] if pieces else []


@functools.cache
def _converter(script: str) -> Any:
    import opencc

    return opencc.OpenCC(_CONVERSIONS[script])
