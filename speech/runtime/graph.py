"""A torch function run as one ONNX Runtime graph, with its linear layers in 8 bits."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from speech.runtime.cache import Entry, cached
from speech.runtime.sessions import open_session
from speech.runtime.workers import all_threads, graph_threads, is_urgent
from speech.tensors import tensors_in

_GRAPH = "graph.onnx"
# A session's thread count is fixed, and each session holds its own copy of the weights. Above this
# size there is only one, whose callers take turns: its products keep all the threads busy.
_LARGE_BYTES = 150 << 20


class Graph:
    """Stands in for `function`, which takes nested tensors and gives one or a list.

    Threads may share it. `function` is traced once, into the cache, and again if the package of
    `source` changes. Otherwise its weights are not even read.
    `examples` are two sets of small arguments, between which every size that may
    vary does. With `scale_rows`, each row of a linear layer's input is rounded by its own scale,
    and so does not depend on the others. One scale for all is faster and coarser.
    """

    def __init__(
        self,
        function: Callable[..., Tensor | Sequence[Tensor]],
        examples: Sequence[Sequence[Any]],
        entry: Entry,
        *,
        scale_rows: bool = True,
        source: Callable[..., Any] | None = None,
    ) -> None:
        self._function, self._examples, self._scale_rows = function, examples, scale_rows
        self._entry = entry._replace(version=f"{entry.version}-{scale_rows}")
        self._source = source or function
        self._sessions: dict[int, Any] = {}
        self._large: Any = None
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any) -> Any:
        parts = enumerate(tensors_in(arguments))
        inputs = {f"input{index}": part.contiguous().numpy() for index, part in parts}
        with contextlib.ExitStack() as turn:
            if not (self._large and is_urgent()):  # live speech never waits for a file's chunk
                turn.enter_context(self._lock)
            session = self._large or self._session(graph_threads())
            if not self._large:
                turn.close()
            outputs = list(map(torch.from_numpy, session.run(None, inputs)))
        return outputs[0] if len(outputs) == 1 else outputs

    def _session(self, threads: int) -> Any:
        if threads not in self._sessions:
            with cached(self._entry, self._write, self._source) as folder:
                if sum(path.stat().st_size for path in folder.iterdir()) > _LARGE_BYTES:
                    self._large = open_session(folder / _GRAPH, all_threads())
                    return self._large
                self._sessions[threads] = open_session(folder / _GRAPH, threads)
        return self._sessions[threads]

    def _write(self, folder: Path) -> None:
        from speech.runtime.tracing import export

        export(self._function, self._examples, folder / _GRAPH, scale_rows=self._scale_rows)
