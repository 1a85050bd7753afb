"""The settings that OpenAI's clients send, as the recogniser's options."""

from collections.abc import Sequence
from typing import Any

from speech.serve.limits import (
    MOST_HOTWORD_CHARACTERS,
    MOST_HOTWORDS,
    RefusedError,
    fitting_hotwords,
)
from speech.serve.transcriber import Transcriber
from speech.transcribe.options import Options

_PROMPT_CHARACTERS = 8000  # more than any model has room for, and quick to tokenize


def options_for(
    transcriber: Transcriber,
    *,
    keywords: Sequence[str],
    languages: Sequence[str],
    prompt: str,
    **others: Any,
) -> Options:
    """`languages` are those that the audio may be in."""
    if len(fitting_hotwords(keywords)) < len(keywords):
        message = (
            f"there may be {MOST_HOTWORDS} keywords, of {MOST_HOTWORD_CHARACTERS} characters in all"
        )
        raise RefusedError(400, "invalid_value", message, "keywords")
    codes = {
        transcriber.options(language=name).decoding.language for name in set(languages) if name
    }
    return transcriber.options(
        keywords,
        language="auto" if len(codes) > 1 else next(filter(None, languages), None),
        initial_prompt=prompt[-_PROMPT_CHARACTERS:],
        **others,
    )
