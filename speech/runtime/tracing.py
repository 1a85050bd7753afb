"""Recording a torch function as an ONNX graph.

The function is called on stand-ins, which note each operation. torch's own exporter with ONNX
Runtime's quantiser takes 13 times as long, holds all the float weights, and cannot scale by rows.
"""

import operator
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from speech.runtime.cache import release
from speech.runtime.onnx_writer import Symbol, Writer
from speech.runtime.operators import OPERATORS
from speech.tensors import map_tensors, tensors_in


class Value(Symbol):
    """Stands in for a tensor, or for a size that varies."""

    def __init__(self, writer: Writer, name: str, examples: Sequence[Any]) -> None:
        super().__init__(name, examples)
        self._writer = writer
        writer.describe(self)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        return _record(function, *arguments, **(options or {}))

    def __getattr__(self, name: str) -> Any:
        if name in ("dtype", "device", "ndim"):
            return getattr(self.examples[0], name)
        if name in ("contiguous", "float"):  # a graph's tensors are both already
            return lambda: self
        if name == "to":
            return self._to
        method = getattr(Tensor, name)
        return lambda *arguments, **options: _record(method, self, *arguments, **options)

    @property
    def shape(self) -> tuple["int | Value", ...]:
        def varying(axis: int) -> Value:
            name = self._writer.node("Shape", self, start=axis, end=axis + 1)
            return Value(self._writer, name, [example.shape[axis] for example in self.examples])

        return tuple(varying(i) if size is None else size for i, size in enumerate(self.sizes))

    @property
    def mT(self) -> Any:
        return self.transpose(-2, -1)

    def dim(self) -> int:
        return self.ndim

    def size(self, axis: int) -> "int | Value":
        return self.shape[axis]

    def _to(self, dtype: torch.dtype) -> Any:
        return self if dtype.is_floating_point else _record(Tensor.to, self, dtype)

    def __bool__(self) -> bool:
        raise TypeError("a graph cannot branch on its input")


def _add_operator(name: str) -> None:
    function = getattr(operator, name)
    setattr(Value, f"__{name}__", lambda *operands: _record(function, *operands))
    setattr(Value, f"__r{name}__", lambda right, left: _record(function, left, right))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "matmul", "getitem"):
    _add_operator(_name)


def _mapped(change: Callable[[Any], Any], item: Any) -> Any:
    if isinstance(item, slice):
        return slice(*map(change, (item.start, item.stop, item.step)))
    if type(item) in (list, tuple):
        return type(item)(_mapped(change, part) for part in item)
    if isinstance(item, dict):
        return {key: _mapped(change, part) for key, part in item.items()}
    return change(item)


def _leaves(item: Any) -> list[Any]:
    found: list[Any] = []
    _mapped(found.append, item)
    return found


class _Recording(TorchFunctionMode):
    """Also sees a size that varies inside a slice of an ordinary tensor, as `Value` cannot."""

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        if any(isinstance(leaf, Value) for leaf in _leaves(arguments)):
            return _record(function, *arguments, **(options or {}))
        return function(*arguments, **(options or {}))


def _record(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    name = function.__name__.strip("_")
    if name not in OPERATORS:
        raise NotImplementedError(f"speech.runtime.operators lacks {name}")
    leaves = _leaves((arguments, options))
    writer = next(leaf._writer for leaf in leaves if isinstance(leaf, Value))

    def result_of(example: int) -> Any:
        def concrete(item: Any) -> Any:
            item = item.examples[example] if isinstance(item, Value) else item
            return item.float() if isinstance(item, Tensor) and item.is_floating_point() else item

        if name == "linear":  # only the sizes matter, and this saves two passes over the weights
            return torch.zeros(*concrete(arguments[0]).shape[:-1], len(arguments[1]))
        return function(*_mapped(concrete, arguments), **_mapped(concrete, options))

    results = [result_of(0), result_of(1)]
    names = OPERATORS[name](writer, *arguments, **options)
    for leaf in leaves:
        if isinstance(leaf, nn.Parameter):
            release(leaf)
    if isinstance(names, str):
        return Value(writer, names, results)
    return tuple(Value(writer, name, pair) for name, *pair in zip(names, *results, strict=True))


@torch.no_grad()
def export(
    function: Callable[..., Any],
    examples: Sequence[Sequence[Any]],
    path: Path,
    *,
    scale_rows: bool,
) -> None:
    """Write `function` to `path`, and its weights beside it. The arguments are as for `Graph`."""
    with path.with_suffix(".weights").open("wb") as weights:
        writer = Writer(weights, scale_rows=scale_rows)
        pairs = enumerate(zip(*map(tensors_in, examples), strict=True))
        inputs = [Value(writer, f"input{index}", pair) for index, pair in pairs]
        given = iter(inputs)
        arguments = map_tensors(lambda _: next(given), examples[0])
        with _Recording():
            found = function(*arguments)
        path.write_bytes(writer.finish(inputs, [found] if isinstance(found, Value) else found))
