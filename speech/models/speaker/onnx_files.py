"""Finding an ONNX model: a file, a folder, or a Hugging Face repository."""

import fnmatch
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from speech.errors import SpeechError
from speech.models import downloads
from speech.runtime.sessions import open_session


def open_onnx(model: str, threads: int) -> Any:
    path = find_onnx(model)
    try:
        return open_session(path, threads)
    except Exception as error:  # ONNX Runtime's errors share no base
        raise SpeechError(f"{path} is damaged, or is not an ONNX model") from error


def find_onnx(model: str) -> Path:
    path = Path(os.path.expanduser(model))
    if os.path.isfile(path):
        return path
    if not os.path.isdir(path):
        if not downloads.REFERENCE.fullmatch(model) or path.suffix == ".onnx":
            raise SpeechError(f"{model!r} is not a file, a folder or a Hugging Face repository")
        path = downloads.snapshot(
            model,
            lambda names: [_plainest(map(Path, fnmatch.filter(names, "*.onnx")), model).as_posix()],
            lambda folder: any(folder.rglob("*.onnx")),
        )
    return _plainest(path.rglob("*.onnx"), model)


def _plainest(paths: Iterable[Path], model: str) -> Path:
    """Quantised variants have longer names, such as model_int8.onnx beside model.onnx."""
    if path := min(paths, key=lambda path: (len(path.name), path), default=None):
        return path
    raise SpeechError(f"{model} holds no .onnx file")
