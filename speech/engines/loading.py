"""From a model's name to its engine."""

import copy
import os
import threading
import weakref
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar, Unpack

from speech.engines.ctc_timed import CtcTimedEngine, has_head
from speech.engines.engine import Engine
from speech.engines.settings import SearchKeywords, check_keywords
from speech.engines.whisper import WhisperEngine
from speech.errors import SpeechError
from speech.files import file_identity
from speech.models import hub
from speech.models.checkpoint import model_kind, trained_model
from speech.models.parakeet import checkpoint as parakeet_checkpoint
from speech.models.whisper import adapters
from speech.models.whisper import checkpoint as whisper_checkpoint
from speech.models.whisper.frozen import frozen_whisper
from speech.runtime.device import choose_device, choose_precision, explaining_gpu_memory

Kind = TypeVar("Kind", bound=Engine[Any])
_REPOSITORIES = whisper_checkpoint.REPOSITORIES | parakeet_checkpoint.REPOSITORIES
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
    if batch_size is not None:
        if not (isinstance(batch_size, int) and 1 <= batch_size <= _LARGEST_BATCH):
            raise SpeechError(f"the batch size must be 1 to {_LARGEST_BATCH}, not {batch_size!r}")
        settings: dict[str, Any] = {"skip_padding": skip_padding, "ctc": ctc, **search}
        engine = copy.copy(load_engine(model, device=device, precision=precision, **settings))
        engine.fixed_batch_size = batch_size
        return engine
    place = choose_device(device)
    dtype = choose_precision(precision, place)
    given = {name: value for name, value in search.items() if value is not None}
    path = trained_model(model)
    if path and model_kind(path) != adapters.KIND:
        if not skip_padding:
            raise SpeechError("a trained model keeps the padding mode that it was trained with")
        if not ctc:
            raise SpeechError("a trained model needs its CTC head; choose a search instead")
        from speech.engines.birnn import BiRNNEngine

        return BiRNNEngine(path, place, dtype, given)
    if given:
        raise SpeechError(f"{min(given)} is for BiRNN models, not Whisper or Parakeet")
    adaptation = adapters.Adaptation.load(path) if path else None
    name = model if isinstance(model, str) else Path(model)
    folder = adaptation.find_origin() if adaptation else hub.find_folder(name, _REPOSITORIES)
    files = frozenset(file_identity(file) for file in folder.iterdir() if file.is_file())
    if parakeet_checkpoint.is_parakeet(folder):
        if not skip_padding:
            raise SpeechError("only Whisper pads its clips; Parakeet takes each at its own length")
        from speech.engines.parakeet import ParakeetEngine

        return _shared((files, place, dtype), lambda: ParakeetEngine(folder, place, dtype))
    whisper = _shared(
        (files, path and file_identity(path), place, dtype, skip_padding),
        lambda: WhisperEngine(
            frozen_whisper(folder, place, dtype), skip_padding=skip_padding, adaptation=adaptation
        ),
    )
    if ctc and has_head(whisper.model):
        return _shared(whisper, lambda: CtcTimedEngine(whisper))
    return whisper


def _shared(key: Hashable, load: Callable[[], Kind]) -> Kind:
    with _loading:
        engine: Kind = _in_use.get(key) or _in_use.setdefault(key, load())
    return engine
