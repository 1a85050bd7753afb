"""The settings that OpenAI's clients send, as the recogniser's options."""

import base64
import re
from collections.abc import Sequence
from typing import Any

from speech.serve.limits import (
    MOST_HOTWORD_CHARACTERS,
    MOST_HOTWORDS,
    RefusedError,
    fitting_hotwords,
)
from speech.serve.receiving import REFERENCES
from speech.serve.transcriber import Transcriber
from speech.transcribe.options import Options

_PROMPT_CHARACTERS = 8000  # more than any model has room for, and quick to tokenize
_MOST_REFERENCES = 16
_DATA_URL = re.compile(r"data:[^,]*;base64,", re.IGNORECASE)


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


def voices_in(names: Sequence[str], references: Sequence[str]) -> dict[str, list[bytes]]:
    """Each known speaker's samples. They come within the request, and nothing is ever fetched."""
    if not references:
        return {}
    if len(references) > _MOST_REFERENCES:
        raise _bad_reference(f"there may be {_MOST_REFERENCES} of {REFERENCES}")
    if len(names) != len(references):
        counts = f"there are {len(references)} and {len(names)}"
        raise _bad_reference(f"{REFERENCES} and known_speaker_names go in pairs, but {counts}")
    voices: dict[str, list[bytes]] = {}
    for name, reference in zip(names, references, strict=True):
        if not (opening := _DATA_URL.match(reference)):
            form = "a data URL, such as data:audio/wav;base64,...; the server opens no other URL"
            raise _bad_reference(f"the sample of {name!r:.100} must be {form}")
        try:
            encoded = "".join(reference[opening.end() :].split())  # `base64` wraps its lines
            voices.setdefault(name, []).append(base64.b64decode(encoded, validate=True))
        except ValueError as error:
            raise _bad_reference(f"the sample of {name!r:.100} is not valid base64") from error
    return voices


def _bad_reference(message: str) -> RefusedError:
    return RefusedError(400, "invalid_value", message, REFERENCES)
