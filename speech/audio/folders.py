"""Finding the audio in a folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from speech.audio.container import has_audio

# Opening each of an archive's files would take minutes, so the usual names are believed.
_AUDIO = re.compile(r"\.(wav|flac|mp3|og[ga]|opus|m4[ab]|aac|wma|aiff?|amr|caf|mka)", re.I)
_NO_AUDIO = re.compile(r"\.(txt|srt|vtt|[ct]sv|jsonl?|md5?|docx|rttm|pdf|xml|jpe?g|png)", re.I)
# These may be silent. They are taken if they do not open, so that a broken one is reported.
_VIDEO = re.compile(r"\.(webm|mkv|mp4|mov|avi)", re.I)


def audio_in(folder: str | Path, problems: list[str]) -> Iterator[Path]:
    """The recordings under `folder`, in order. Folders that cannot be listed join `problems`."""
    return (Path(path) for path, _ in files_in(folder, problems) if is_audio(path))


def files_in(folder: str | Path, problems: list[str]) -> Iterator[tuple[str, str]]:
    """The path of each file that is not hidden, and its name from `folder` on, with slashes."""

    def report(error: OSError) -> None:
        problems.append(f"{error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=report):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        start = str(Path(parent, "_"))[:-1]  # a `Path` for each file would be slow
        within = Path(parent, "_").relative_to(folder).as_posix()[:-1]
        for name in sorted(name for name in names if not name.startswith(".")):
            # Opening a pipe would wait for ever. A broken link is taken, to be reported.
            if os.path.isfile(path := start + name) or not os.path.exists(path):
                yield path, within + name


def is_audio_by_name(path: str) -> bool | None:
    """None if only its content can tell."""
    suffix = os.path.splitext(path)[1]
    return True if _AUDIO.fullmatch(suffix) else False if _NO_AUDIO.fullmatch(suffix) else None


def is_video_by_name(path: str) -> bool:
    return bool(_VIDEO.fullmatch(os.path.splitext(path)[1]))


def is_audio(path: str) -> bool:
    if (verdict := is_audio_by_name(path)) is None:
        verdict = has_audio(path)
    return is_video_by_name(path) if verdict is None else verdict
