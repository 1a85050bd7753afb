"""Making a built model fast on its device. A family only says which functions to wrap."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn

from speech.runtime.cache import Entry, StoredTensor, cached, release
from speech.runtime.graph import Graph
from speech.runtime.workers import one_thread

Model = TypeVar("Model", bound=nn.Module)
_ROWS_AT_ONCE = 4096  # of a large table, since a matrix is held twice while it is loaded


class Network(Generic[Model]):
    """A model for inference, which threads may share. It is loaded when it is first needed.

    In floats its functions run as they are. In int8 each is a graph, kept in the cache under
    `entry`, and traced from the model as `for_int8` has changed it.
    """

    def __init__(
        self,
        load: Callable[[], Model],
        entry: Entry,
        device: torch.device,
        precision: torch.dtype,
        for_int8: Callable[[Model], Model] = lambda model: model,
    ) -> None:
        self._load, self._entry, self._for_int8 = load, entry, for_int8
        self._int8, self.device = precision == torch.int8, device
        self.dtype = torch.float32 if self._int8 else precision  # of the activations
        self._placed: Model | None = None
        self._loading = threading.Lock()

    @property
    def model(self) -> Model:
        """In floats, on the device."""
        with self._loading, torch.inference_mode(False):
            if self._placed is None:
                self._placed = self._load().requires_grad_(False).to(self.device, self.dtype)
            return self._placed

    def wrap(
        self,
        name: str,
        function: Callable[..., Any],
        example: Callable[[int], Sequence[Any]],
        *,
        scale_rows: bool = True,
    ) -> Callable[..., Any]:
        """`function`, without its first argument, which is the model.

        `example` makes the others, with its number in every size that may vary. See `Graph`.
        """
        if not self._int8:
            return lambda *arguments: function(self.model, *arguments)
        return Graph(
            lambda *arguments: function(self._for_int8(self._load()), *arguments),
            [example(2), example(3)],
            self._named(name),
            scale_rows=scale_rows,
            source=self._load,
        )

    def table(self, name: str, shape: tuple[int, int]) -> Callable[[Tensor], Tensor]:
        """Looks up rows of the model's parameter of that name."""
        if not self._int8:
            return lambda rows: self.model.get_parameter(name)[rows]

        def write(folder: Path) -> None:
            StoredTensor.write(folder / name, in_parts(self._load().get_parameter(name).detach()))

        with cached(self._named(name), write, self._load) as folder:
            stored = StoredTensor(folder / name, shape)
        return lambda rows: stored[rows.numpy()].float()

    def batches(self, count: int) -> list[slice]:
        """How to pass that many clips to a wrapped function. A graph takes no padding."""
        return [slice(at, at + 1) for at in range(count)] if self._int8 else [slice(0, count)]

    @contextlib.contextmanager
    def inference(self) -> Iterator[None]:
        """For all work with the model, including what torch does between its calls."""
        with torch.inference_mode(), one_thread() if self._int8 else contextlib.nullcontext():
            yield

    def _named(self, part: str) -> Entry:
        return self._entry._replace(name=f"{self._entry.name}-{part}")


def in_parts(table: Tensor) -> Iterator[Tensor]:
    """A mapped table, without all of it in memory at once."""
    for part in table.split(_ROWS_AT_ONCE):
        yield part.float()
        release(part)
