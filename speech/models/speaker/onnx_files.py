"""Finding an ONNX model: a file, a folder, or a Hugging Face repository."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from speech.errors import SpeechError
from speech.notices import Notice
from speech.runtime.sessions import open_session


def open_onnx(model: str, threads: int) -> Any:
    path = find_onnx(model)
    try:
        return open_session(path, threads)
    except Exception as error:  # ONNX Runtime's errors share no base
        raise SpeechError(f"{path} is damaged, or is not an ONNX model") from error


def find_onnx(model: str) -> Path:
    path = Path(model).expanduser()
    if path.is_file():
        return path
    if path.is_dir():
        return _plainest(path.rglob("*.onnx"), model)
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", model) or path.suffix == ".onnx":
        raise SpeechError(f"{model!r} is not a file, a folder or a Hugging Face repository")
    import huggingface_hub.constants

    cache = Path(huggingface_hub.constants.HF_HUB_CACHE, f"models--{model.replace('/', '--')}")
    if cached := list(cache.glob("snapshots/*/**/*.onnx")):
        return _plainest(cached, model)
    Notice("download", f"downloading {model} from Hugging Face; this happens once").log()
    try:
        names = (Path(name) for name in huggingface_hub.list_repo_files(model))
        name = _plainest((name for name in names if name.suffix == ".onnx"), model)
        return Path(huggingface_hub.hf_hub_download(model, name.as_posix()))
    except SpeechError:
        raise
    except Exception as error:  # the hub's errors share no base with its HTTP client's
        cause = str(error).strip().partition("\n")[0]
        raise SpeechError(f"cannot download {model}, and it is not cached: {cause}") from error


def _plainest(paths: Iterable[Path], model: str) -> Path:
    """Quantised variants have longer names, such as model_int8.onnx beside model.onnx."""
    if path := min(paths, key=lambda path: (len(path.name), path), default=None):
        return path
    raise SpeechError(f"{model} holds no .onnx file")
