"""From a model's name to its engine."""

import copy
import os
import threading
import weakref
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar, Unpack

import torch

from speech.engines.auto import Auto
from speech.engines.ctc_timed import CtcTimedEngine, has_head
from speech.engines.engine import Engine
from speech.engines.granite import GraniteEngine
from speech.engines.settings import SearchKeywords, check_keywords
from speech.engines.whisper import WhisperEngine
from speech.errors import SpeechError
from speech.files import file_identity
from speech.models import downloads, hub
from speech.models.checkpoint import model_kind, trained_model
from speech.models.pretrained import ADAPTATIONS, REPOSITORIES, find_pretrained
from speech.models.whisper.frozen import frozen_whisper
from speech.runtime.device import choose_device, choose_precision, explaining_gpu_memory

Kind = TypeVar("Kind", bound=Engine[Any])
_SHORT_NAMES = {repository: name for name, repository in reversed(REPOSITORIES.items())}
_LARGEST_BATCH = 1024
_in_use: weakref.WeakValueDictionary[Hashable, Any] = weakref.WeakValueDictionary()
_loading = threading.Lock()


@explaining_gpu_memory("this model")
def load_engine(
    model: str | os.PathLike[str],
    *,
    device: str = "auto",
    precision: str = "auto",
    skip_padding: bool = True,
    ctc: bool = True,
    batch_size: int | None = None,
    **search: Unpack[SearchKeywords],
) -> Engine[Any]:
    """The arguments are `speech.load`'s. A pretrained model in use is not loaded again."""
    check_keywords(
        search, ["device", "precision", "skip_padding", "ctc", "batch_size"], SearchKeywords
    )
    if batch_size is not None and not (
        isinstance(batch_size, int) and 1 <= batch_size <= _LARGEST_BATCH
    ):
        raise SpeechError(f"the batch size must be 1 to {_LARGEST_BATCH}, not {batch_size!r}")
    place = choose_device(device)
    dtype = choose_precision(precision, place)
    given = {name: value for name, value in search.items() if value is not None}
    path = None if model == "auto" else trained_model(model)

    def sized(engine: Engine[Any]) -> Engine[Any]:
        engine = copy.copy(engine) if batch_size else engine
        engine.fixed_batch_size = batch_size
        return engine

    @explaining_gpu_memory("this model")
    def part_of_auto(name: str) -> Engine[Any]:
        unpadded = skip_padding or name == "granite"  # Whisper's flags are for Whisper alone
        return sized(_pretrained(name, None, place, dtype, skip_padding=unpadded, ctc=ctc))

    if path and model_kind(path) not in ADAPTATIONS:
        if not skip_padding:
            raise SpeechError("a trained model keeps the padding mode that it was trained with")
        if not ctc:
            raise SpeechError("a trained model needs its CTC head; choose a search instead")
        from speech.engines.birnn import BiRNNEngine

        engine = BiRNNEngine(path, place, dtype, given)
        engine.name = os.fspath(model)
        return sized(engine)
    if given:
        raise SpeechError(f"{min(given)} is for BiRNN models, not Granite, Parakeet or Whisper")
    if model == "auto":
        return sized(Auto(part_of_auto, place))
    return sized(_pretrained(model, path, place, dtype, skip_padding=skip_padding, ctc=ctc))


def _pretrained(
    model: str | os.PathLike[str],
    adapted: Path | None,
    place: torch.device,
    dtype: torch.dtype,
    *,
    skip_padding: bool,
    ctc: bool,
) -> Engine[Any]:
    folder, adaptation = find_pretrained(model)
    files = frozenset(file_identity(file) for file in folder.iterdir() if file.is_file())
    key = files, adapted and file_identity(adapted), place, dtype, skip_padding
    family = hub.family(folder)
    source = adapted or folder
    if family in ("granite", "parakeet") and not skip_padding:
        raise SpeechError(f"only Whisper pads its clips; {family.title()} takes each as it is")
    if family == "granite":
        return _shared(key, source, lambda: GraniteEngine(folder, place, dtype, adaptation))
    if family == "parakeet":
        from speech.engines.parakeet import ParakeetEngine

        return _shared(key, source, lambda: ParakeetEngine(folder, place, dtype))

    def load_whisper() -> WhisperEngine:
        frozen = frozen_whisper(folder, place, dtype)
        return WhisperEngine(frozen, skip_padding=skip_padding, adaptation=adaptation)

    engine = _shared(key, source, load_whisper)
    if ctc and has_head(engine.model):
        return _shared(engine, source, lambda: CtcTimedEngine(engine))
    return engine


def _shared(key: Hashable, source: Path, load: Callable[[], Kind]) -> Kind:
    with _loading:
        engine: Kind = _in_use.get(key) or _in_use.setdefault(key, load())
    repository, engine.revision = downloads.origin(source) or (str(source), None)
    engine.name = _SHORT_NAMES.get(repository, repository)
    return engine
