"""Building an ONNX graph whose weights go straight to a file of their own."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

_OPSETS = {"": 20, "com.microsoft": 1}
_IR_VERSION = 9
_INLINE_BYTES = 1 << 14  # larger constants are mapped from the weights' file
_ALIGNMENT = 64


class Symbol:
    """A tensor of the graph. A size is kept there as a tensor of one integer."""

    def __init__(self, name: str, examples: Sequence[Any]) -> None:
        self.name, self.examples = name, examples  # what it is for each of the two examples

    @property
    def sizes(self) -> list[int | None]:
        """None for each that varies."""
        pairs = zip(*(example.shape for example in self.examples), strict=True)
        return [first if first == second else None for first, second in pairs]


class Writer:
    def __init__(self, weights: BinaryIO, *, scale_rows: bool) -> None:
        self.scale_rows = scale_rows
        self._weights = weights
        self._names = (f"t{number}" for number in itertools.count())
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[object, onnx.TensorProto] = {}
        self._types: dict[str, onnx.ValueInfoProto] = {}

    def node(self, kind: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
        """Add an operation, and give its output's name, or a list if it has several.

        An input is a name, a symbol, None or a constant. `kind` may begin with a domain.
        """
        domain, _, kind = kind.rpartition(".")
        given, made = list(map(self._name, inputs)), list(itertools.islice(self._names, outputs))
        self._nodes.append(helper.make_node(kind, given, made, domain=domain, **attributes))
        return made[0] if outputs == 1 else made

    def describe(self, symbol: Symbol) -> None:
        """ONNX Runtime fuses operations only where it knows their sizes."""
        if isinstance(example := symbol.examples[0], Tensor):
            kind = helper.np_dtype_to_tensor_dtype(example.numpy().dtype)
            self._types[symbol.name] = helper.make_tensor_value_info(
                symbol.name, kind, symbol.sizes
            )

    def finish(self, inputs: Sequence[Symbol], outputs: Sequence[Symbol]) -> bytes:
        """The graph, without whatever its outputs do not depend on."""
        needed, nodes = {symbol.name for symbol in outputs}, []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        ends = [[self._types.pop(symbol.name) for symbol in part] for part in (inputs, outputs)]
        constants = [tensor for tensor in self._constants.values() if tensor.name in needed]
        types = [kind for name, kind in self._types.items() if name in needed]
        graph = helper.make_graph(nodes[::-1], "speech", ends[0], ends[1], constants, None, types)
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return model.SerializeToString()

    def _name(self, item: Any) -> str:
        if item is None or isinstance(item, str):
            return item or ""
        if isinstance(item, Symbol):
            return item.name
        array = torch.as_tensor(item).detach()
        array = array.float() if array.is_floating_point() else array
        return self.constant(array.contiguous().numpy())

    def constant(self, array: np.ndarray) -> str:
        if array.nbytes > _INLINE_BYTES:
            tensor = self._constants[len(self._constants)] = self._stored(array)
            return tensor.name
        # Equal constants share a name, so that ONNX Runtime sees which operations are the same.
        key = array.dtype, array.shape, array.tobytes()
        tensor = numpy_helper.from_array(array, next(self._names))
        return self._constants.setdefault(key, tensor).name

    def _stored(self, array: np.ndarray) -> onnx.TensorProto:
        self._weights.write(bytes(-self._weights.tell() % _ALIGNMENT))
        place = {
            "location": Path(self._weights.name).name,
            "offset": self._weights.tell(),
            "length": self._weights.write(array.data),
        }
        return onnx.TensorProto(
            name=next(self._names),
            dims=array.shape,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=onnx.TensorProto.EXTERNAL,
            external_data=[{"key": key, "value": str(value)} for key, value in place.items()],
        )
