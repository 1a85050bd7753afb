"""What a run keeps on disk, in an order that lets it be killed at any moment."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import filelock
import torch
from torch import Tensor

from speech.errors import SpeechError
from speech.files import write_lines
from speech.models.checkpoint import Checkpoint, read_tensors, write_tensors
from speech.training.task import Task
from speech.training.transfer import load_trained, trained_state

# These may differ when a run resumes. They say how far and how fast to go, or how the finished
# model is to be searched. One that ends in a dot is a whole table.
_ADJUSTABLE = (
    "training.epochs",
    "training.time_budget_min",
    "training.batch_size",
    "training.workers",
    "training.save_every_s",
    "model.search.",
    "data.language_model",
)


@dataclass
class Progress:
    epoch: int = 0  # whole ones done
    batch: int = 0  # done in the next epoch, by each rank
    layout: list[float] = field(default_factory=list)  # the batch size and ranks that it counts in
    step: int = 0
    elapsed_s: float = 0
    sums: dict[str, float] = field(default_factory=dict)  # of this epoch's losses, and "batches"
    history: list[dict[str, float]] = field(default_factory=list)  # a row for each epoch
    kept: list[int] = field(default_factory=list)  # the epochs whose weights are on disk
    scaler: dict[str, Any] = field(default_factory=dict)


class RunFolder:
    def __init__(self, path: Path, task: Task) -> None:
        self.path, self._task = path, task
        self.model_path = path / "model.safetensors"
        self._checkpoints = path / "checkpoints"
        self._state_path = self._checkpoints / "state.safetensors"
        self._digests = [task.train.digest, task.dev.digest]

    @contextmanager
    def claimed(self) -> Iterator[None]:
        self._checkpoints.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self._checkpoints / "lock", timeout=0)
        try:
            lock.acquire()
        except filelock.Timeout as error:
            raise SpeechError(f"another run is training in {self.path}") from error
        try:
            for leftover in (*self.path.glob(".*.partial"), *self._checkpoints.glob(".*.partial")):
                leftover.unlink()
            yield
        finally:
            lock.release()

    def restore(self, optimizer: torch.optim.Optimizer) -> Progress:
        """Load the last state into the model and `optimizer`, if there is one."""
        if not self._state_path.exists():
            if self.model_path.exists():
                raise SpeechError(f"{self.model_path} is from another run; choose a new folder")
            return Progress()
        tensors, header = read_tensors(self._state_path)
        advice = "use a new --output-dir, with init= to start from this run's weights"
        for key, value in header["config"].items():
            if not key.startswith(_ADJUSTABLE) and self._task.config.get(key) != value:
                now = self._task.config.get(key)
                raise SpeechError(
                    f"{self.path} was begun with {key}={value}, not {now}; give its settings.toml "
                    f"as the recipe to resume it, or {advice}"
                )
        if header["data"] != self._digests:
            raise SpeechError(f"{self.path} was begun with other data; {advice}")
        weights, moments = {}, dict[int, dict[str, Tensor]]()
        for name, tensor in tensors.items():
            owner, _, part = name.partition("/")
            if owner == "model":
                weights[part] = tensor
            else:
                moments.setdefault(int(owner), {})[part] = tensor
        load_trained(self._task.model, weights, self._state_path)
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
        return Progress(**header["progress"])

    def save(self, optimizer: torch.optim.Optimizer, progress: Progress) -> None:
        tensors = {f"model/{name}": part for name, part in trained_state(self._task.model).items()}
        for index, moments in optimizer.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": part for name, part in moments.items()}
        header = {"config": self._task.config, "data": self._digests, "progress": asdict(progress)}
        write_tensors(self._state_path, tensors, {"kind": "run", **header})
        # Only now does no saved state need the others.
        needed = set(map(self.epoch_path, progress.kept))
        for path in set(self._checkpoints.glob("epoch-*.safetensors")) - needed:
            path.unlink()

    def epoch_path(self, epoch: int) -> Path:
        return self._checkpoints / f"epoch-{epoch}.safetensors"

    def write_config(self) -> None:
        """Every setting, as a config file that `speech train` reads."""
        settings = self._task.config.items()
        lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in settings)
        write_lines(self.path / "settings.toml", lines)

    def write_model(self, epochs: Iterable[int | None]) -> None:
        """The mean of those epochs' weights, where None is the model as it stands."""
        current = self._task.describe()
        parts = (current if e is None else Checkpoint.load(self.epoch_path(e)) for e in epochs)
        weights = _mean(part.weights for part in parts)
        if self._task.training.save_float16:
            weights = {name: tensor.half() for name, tensor in weights.items()}
        replace(current, weights=weights).save(self.model_path)


def _mean(parts: Iterable[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    sums: dict[str, Tensor] = {}
    count = 0
    for weights in parts:
        count += 1
        for name, tensor in weights.items():
            sums[name] = tensor.detach().cpu().double() + sums.get(name, 0)
    return {name: (total / count).to(weights[name].dtype) for name, total in sums.items()}
