"""What runs in a worker of a Ray cluster. Its process is used again, and keeps its model."""

import contextlib
import functools
import logging
import os
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray

from speech import __version__
from speech.batch.folder import label_of
from speech.batch.jobs import Job, Outcome
from speech.batch.stores import Url
from speech.batch.work import Batch, Load
from speech.errors import SpeechError
from speech.transcribe.options import Options

if TYPE_CHECKING:
    from speech.engines.engine import Engine

_loaded: "tuple[Engine[Any], object] | None" = None  # with the GPUs that the task had then


@dataclass(frozen=True)
class Site:
    """What the driver sees, and every worker must."""

    version: str
    working_folder: str
    output_folder: Path | Url
    label: bytes

    def enter(self) -> None:
        node = socket.gethostname()
        if self.version != __version__:
            raise SpeechError(f"{node} has speech {__version__}, and the driver {self.version}")
        with contextlib.suppress(OSError):  # URLs and absolute paths do without it
            os.chdir(self.working_folder)
        if label_of(self.output_folder) != self.label:
            raise SpeechError(
                f"{node} does not see {self.output_folder}; every node needs it at the same path, "
                "on a shared disk or in an object store"
            )


_enter_once = functools.cache(Site.enter)


def run(
    site: Site, work: Callable[[Sequence[Any]], list[Any]], items: Sequence[Any]
) -> tuple[list[Any], list[str]]:
    """The task. With its results come the warnings that were logged, for the driver to show."""
    logger, logged = logging.getLogger("speech"), BufferingHandler(1000)
    logger.addHandler(logged)
    try:
        _enter_once(site)
        return work(items), [record.getMessage() for record in logged.buffer]
    finally:
        logger.removeHandler(logged)


def transcribe(batch: Batch, load: Load, jobs: Sequence[Job]) -> list[Outcome]:
    """With no jobs, it only loads the model."""
    if not jobs:
        from speech.engines.scheduled import ScheduledEngine

        engine = _engine(load)
        ScheduledEngine(engine).warm_up(engine.resolve(Options.of(**batch.keywords).decoding))
    return list(batch.run(lambda: _engine(load), jobs))


def _engine(load: Load) -> "Engine[Any]":
    global _loaded
    gpus = ray.get_gpu_ids()
    if _loaded and _loaded[1] != gpus:
        os._exit(1)  # CUDA cannot change cards, so Ray must try the task in a new process
    _loaded = _loaded or (load(), gpus)
    return _loaded[0]
