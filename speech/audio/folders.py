"""Finding the audio in a folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from speech.audio.container import has_audio

# In a folder, these are taken even if they do not open, so that a broken one is reported.
_MEDIA_SUFFIX = re.compile(
    r"\.(wav|flac|mp3|og[ga]|opus|m4[ab]|aac|webm|wma|aiff?|amr|caf|mk[av]|mp4|mov|avi)", re.I
)


def audio_in(folder: str | Path, problems: list[str]) -> Iterator[Path]:
    """The files under `folder`, in order. Folders that cannot be listed join `problems`."""

    def report(error: OSError) -> None:
        problems.append(f"{error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=report):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if path.exists() and not path.is_file():  # opening a pipe would wait for ever
                continue
            verdict = has_audio(path)
            if verdict or (verdict is None and _MEDIA_SUFFIX.fullmatch(path.suffix)):
                yield path
