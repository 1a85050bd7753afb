"""The JSON file that `speech edit` saves each change in."""

import hashlib
import json
import os
import shutil
import threading
from pathlib import Path
from typing import Any

from speech.errors import SpeechError
from speech.files import atomic_path, read_text
from speech.formats.json_reader import from_json, parse_transcript
from speech.formats.transcript import Transcript, as_json
from speech.serve.editing.routes import TRANSCRIPT_MB
from speech.serve.limits import RefusedError


class TranscriptFile:
    """Saving leaves the record of outputs alone, so the file no longer matches it, and is kept.

    A version is a digest of the content. A writer is one page, from its loading to its closing.
    """

    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.realpath(path))  # so that a link stays a link
        self._lock = threading.Lock()
        self._last = ("", "")  # the writer and the version of the last change

    def check(self) -> Transcript:
        """Raises what would otherwise first be seen in the page."""
        if not all(os.access(it, os.W_OK) for it in (self.path, self.path.parent)):
            raise SpeechError(f"cannot write {self.path}; edit a copy in a folder of your own")
        return from_json(self.read()[0])

    def close(self) -> None:
        """Waits for a change that is being saved, and lets no other begin."""
        self._lock.acquire()

    def read(self) -> tuple[dict[str, Any], str]:
        with self._lock:
            version = self._version()
            if not version:
                raise SpeechError(f"{self.path} is no longer there")
            content = _complete(read_text(self.path), str(self.path))
        if len(_encoded(content)) > TRANSCRIPT_MB << 20:
            raise SpeechError(f"{self.path} is over the editor's limit of {TRANSCRIPT_MB} MB")
        return content, version

    def write(self, text: str, base: str, writer: str) -> str:
        """Only over the version `base`, or this writer's own, whose answer may have been lost."""
        content = _encoded(_complete(text, "the transcript"))
        version = hashlib.sha256(content).hexdigest()
        try:
            with self._lock, atomic_path(self.path) as partial:
                partial.touch(0o600)
                partial.write_bytes(content)
                now = self._version()
                if now not in ("", base, version) and (writer, now) != self._last:
                    message = f"{self.path.name} was changed in another tab or program."
                    raise RefusedError(409, "conflict", message)
                if now:
                    shutil.copymode(self.path, partial)
                self._last = writer, version
        except OSError as error:
            raise SpeechError(f"cannot write {self.path}: {error.strerror}") from error
        return version

    def _version(self) -> str:
        return hashlib.sha256(self.path.read_bytes()).hexdigest() if self.path.is_file() else ""


def _complete(text: str, source: str) -> dict[str, Any]:
    """Checked, and with every key that we write. Other keys at its top level stay."""
    ours = as_json(parse_transcript(text, source))
    given = json.loads(text, parse_constant=lambda _: None)  # a browser cannot read NaN
    return ours | {key: value for key, value in given.items() if key not in ours}


def _encoded(content: dict[str, Any]) -> bytes:
    return f"{json.dumps(content, ensure_ascii=False)}\n".encode(errors="backslashreplace")
