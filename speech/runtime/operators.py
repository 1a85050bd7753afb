"""The ONNX for each torch operation that our models use.

Each function takes the writer and then the arguments of torch's function of that name.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from onnx import TensorProto
from torch import Tensor

from speech.nn.int8_attention import INPUT_LIMIT, STORED_LIMIT
from speech.runtime.onnx_writer import Symbol, Writer

_INPUT_ZERO = torch.tensor(128, dtype=torch.uint8)
_ROWS_AT_ONCE = 128  # keeps the copies made while rounding a matrix in the processor's cache
_END = 2**62
_LEAST_BIAS = -1e4  # minus infinity would give NaN where a whole block of keys is padding

OPERATORS: dict[str, Callable[..., Any]] = {}


def _operator(function: Callable[..., Any]) -> Callable[..., Any]:
    OPERATORS[function.__name__] = function
    return function


def _rank(tensor: Any) -> int:
    return int(tensor.ndim)


def _sizes(graph: Writer, *parts: Any) -> str:
    """One list from whole numbers, sizes that vary and other lists."""
    return graph.node("Concat", *([p] if isinstance(p, int) else p for p in parts), axis=0)


def _arithmetic(kind: str) -> Callable[..., str]:
    def convert(graph: Writer, *operands: Any) -> str:
        examples = (part.examples[0] if isinstance(part, Symbol) else part for part in operands)
        if any(isinstance(example, Tensor) and example.is_floating_point() for example in examples):
            operands = tuple(float(part) if isinstance(part, int) else part for part in operands)
        return graph.node(kind, *operands)

    return convert


OPERATORS |= {kind.lower(): _arithmetic(kind) for kind in ("Add", "Sub", "Mul", "MatMul")}
OPERATORS |= {
    "floordiv": _arithmetic("Div"),
    "truediv": _arithmetic("Div"),
    "relu": lambda graph, x, inplace=False: graph.node("Relu", x),
    "gelu": lambda graph, x: graph.node("com.microsoft.Gelu", x),
    "silu": lambda graph, x, inplace=False: graph.node("com.microsoft.QuickGelu", x, alpha=1.0),
    "dropout": lambda graph, x, **_: graph.node("Identity", x),
    "flip": lambda graph, x, dim: graph.node("Slice", x, [-1], [-_END], [dim], [-1]),
    "round": lambda graph, x: graph.node("Round", x),
    "log": lambda graph, x: graph.node("Log", x),
    "sigmoid": lambda graph, x: graph.node("Sigmoid", x),
    "tanh": lambda graph, x: graph.node("Tanh", x),
    "softmax": lambda graph, x, dim: graph.node("Softmax", x, axis=dim),
    "log_softmax": lambda graph, x, dim: graph.node("LogSoftmax", x, axis=dim),
    "cat": lambda graph, parts, dim=0: graph.node("Concat", *parts, axis=dim),
    "mean": lambda graph, x, dim: graph.node("ReduceMean", x, [dim], keepdims=0),
    "amax": lambda graph, x, dim, keepdim: graph.node("ReduceMax", x, [dim], keepdims=keepdim),
    "amin": lambda graph, x, dim, keepdim: graph.node("ReduceMin", x, [dim], keepdims=keepdim),
}


@_operator
def linear(graph: Writer, x: Symbol, weight: Tensor, bias: Tensor | None = None) -> str:
    integers, scales = _rounded(weight)
    if not graph.scale_rows:
        return graph.node("com.microsoft.DynamicQuantizeMatMul", x, integers, scales, None, bias)
    product = rounded_product(graph, x, integers, scales)
    return product if bias is None else graph.node("Add", product, bias)


@_operator
def rounded_product(graph: Writer, x: Symbol, integers: Any, scales: Any = 1.0) -> str:
    """x @ integers, with each row of x rounded to 8 bits by a scale of its own."""
    highest, lowest = graph.node("ReduceMax", x, [-1]), graph.node("ReduceMin", x, [-1])
    peaks = graph.node("Max", highest, graph.node("Neg", lowest), 1e-12)
    steps = graph.node("Mul", peaks, 1 / INPUT_LIMIT)
    rows = graph.node("QuantizeLinear", graph.node("Div", x, steps), 1.0, _INPUT_ZERO)
    kind = "com.microsoft.MatMulIntegerToFloat"
    return graph.node("Mul", graph.node(kind, rows, integers, 1.0, scales, _INPUT_ZERO), steps)


def _rounded(weight: Tensor) -> tuple[Tensor, Tensor]:
    """(outputs, inputs) to integers, (inputs, outputs), and a scale for each output."""
    integers, scales = torch.empty(weight.shape[::-1], dtype=torch.int8), torch.empty(len(weight))
    for start in range(0, len(weight), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        part = weight[rows].float()
        scales[rows] = part.abs().amax(1).clamp(min=1e-12) / STORED_LIMIT
        integers[:, rows] = (part / scales[rows, None]).round_().to(torch.int8).T
    return integers, scales


@_operator
def lstm(graph: Writer, x: Symbol, state: Any, parts: Sequence[Tensor], *layout: Any) -> list[str]:
    """One layer with biases, forwards from a state of zeros, on a batch of one."""
    biased, layers, _, _, both_ways, batch_first = layout
    assert (biased, layers, both_ways, batch_first, x.sizes[0]) == (True, 1, False, True, 1)
    # torch's gates are input, forget, cell and output, and ONNX's input, output, forget and cell.
    *weights, bias, own_bias = (p.unflatten(0, (4, -1))[[0, 3, 1, 2]].flatten(0, 1) for p in parts)
    (below, below_scales), (own, own_scales) = map(_rounded, weights)
    zeros = torch.zeros(1, len(bias), dtype=torch.int8)
    hidden, *last = graph.node(
        "com.microsoft.DynamicQuantizeLSTM",
        *(transpose(graph, x, 0, 1), below[None], own[None], torch.cat([bias, own_bias])[None]),
        *[None] * 4,
        *(below_scales[None], zeros, own_scales[None], zeros),
        hidden_size=len(own),
        outputs=3,
    )
    return [graph.node("Reshape", hidden, [1, -1, len(own)]), *last]


@_operator
def to(graph: Writer, x: Symbol, dtype: torch.dtype) -> str:
    """Of whole numbers, to int8 or uint8."""
    return graph.node("QuantizeLinear", x, 1.0, torch.zeros((), dtype=dtype))


@_operator
def embedding(graph: Writer, indices: Symbol, weight: Tensor, **unused: Any) -> str:
    """The table is kept in float16."""
    table = graph.constant(weight.detach().half().numpy())
    return graph.node("Cast", graph.node("Gather", table, indices), to=TensorProto.FLOAT)


@_operator
def layer_norm(
    graph: Writer, x: Symbol, shape: Sequence[int], weight: Tensor, bias: Tensor, eps: float
) -> str:
    return graph.node("LayerNormalization", x, weight, bias, axis=-len(shape), epsilon=eps)


@_operator
def glu(graph: Writer, x: Symbol, dim: int = -1) -> str:
    signal, gate = chunk(graph, x, 2, dim)
    return graph.node("Mul", signal, graph.node("Sigmoid", gate))


@_operator
def conv2d(
    graph: Writer,
    x: Symbol | str,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
) -> str:
    layout = {"strides": stride, "pads": [*padding] * 2, "dilations": dilation}
    return graph.node("Conv", x, weight, bias, group=groups, **layout)  # type: ignore[arg-type]


@_operator
def conv1d(graph: Writer, x: Symbol, weight: Tensor, bias: Tensor | None, *layout: Any) -> str:
    """As an image one row high, for which ONNX Runtime has its fast kernels."""
    (stride,), (padding,), (dilation,), groups = layout
    image, weight = graph.node("Unsqueeze", x, [2]), weight[:, :, None]
    image = conv2d(graph, image, weight, bias, (1, stride), (0, padding), (1, dilation), groups)
    return graph.node("Squeeze", image, [2])


@_operator
def scaled_dot_product_attention(
    graph: Writer, query: Symbol, keys: Symbol, values: Symbol, attn_mask: Symbol | None
) -> str:
    """With no bias, or one for each item and key, (B, 1, 1, T).

    The kernel that never stores all the scores takes no bias. So it becomes one more feature of
    each key, which a constant feature of each query picks up.
    """
    _, heads, _, size = query.sizes
    assert heads
    if attn_mask is None:
        rows = (graph.node("Transpose", part, perm=[0, 2, 1, 3]) for part in (query, keys, values))
        plain = (graph.node("Reshape", part, [0, 0, -1]) for part in rows)
        mixed = graph.node("com.microsoft.MultiHeadAttention", *plain, num_heads=heads)
        return graph.node(
            "Transpose", graph.node("Reshape", mixed, [0, 0, heads, -1]), perm=[0, 2, 1, 3]
        )
    assert size
    assert attn_mask.sizes[1:3] == [1, 1]
    queries, keys_, values_ = (
        graph.node("Transpose", part, perm=[0, 2, 1, 3]) for part in (query, keys, values)
    )
    bias = graph.node("Transpose", graph.node("Max", attn_mask, _LEAST_BIAS), perm=[0, 3, 1, 2])
    extended = []
    for part, feature in ((queries, size**0.5), (keys_, bias)):
        feature = graph.node("Expand", feature, _sizes(graph, graph.node("Shape", part, end=3), 1))
        extended.append(graph.node("Concat", part, feature, axis=3))
    flat = (graph.node("Reshape", part, [0, 0, -1]) for part in (*extended, values_))
    mixed = graph.node("com.microsoft.MultiHeadAttention", *flat, num_heads=heads, scale=size**-0.5)
    mixed = graph.node("Reshape", mixed, [0, 0, heads, -1])
    return graph.node("Transpose", mixed, perm=[0, 2, 1, 3])


@_operator
def transpose(graph: Writer, x: Symbol, first: int, second: int) -> str:
    order = list(range(_rank(x)))
    order[first], order[second] = order[second], order[first]
    return graph.node("Transpose", x, perm=order)


@_operator
def reshape(graph: Writer, x: Symbol, *sizes: Any) -> str:
    return graph.node("Reshape", x, _sizes(graph, *sizes))


OPERATORS["view"] = reshape


@_operator
def expand(graph: Writer, x: Symbol, *sizes: Any) -> str:
    kept = (1 if isinstance(size, int) and size < 0 else size for size in sizes)
    return graph.node("Expand", x, _sizes(graph, *kept))


@_operator
def pad(graph: Writer, x: Symbol, pad: Sequence[Any], mode: str, value: float | None) -> str:
    assert mode == "constant"
    axes = [-1 - axis for axis in range(len(pad) // 2)]
    return graph.node("Pad", x, _sizes(graph, *pad[::2], *pad[1::2]), float(value or 0), axes)


@_operator
def flatten(graph: Writer, x: Symbol, start_dim: int) -> str:
    return graph.node("Reshape", x, [0] * (start_dim % _rank(x)) + [-1])  # 0 keeps a size


@_operator
def unflatten(graph: Writer, x: Symbol, dim: int, sizes: Sequence[Any]) -> str:
    dim %= _rank(x)
    after = [graph.node("Shape", x, start=dim + 1)] if dim + 1 < _rank(x) else []
    return reshape(graph, x, *[0] * dim, *sizes, *after)


@_operator
def chunk(graph: Writer, x: Symbol, chunks: int, dim: int = 0) -> list[str]:
    return graph.node("Split", x, axis=dim, num_outputs=chunks, outputs=chunks)


@_operator
def stack(graph: Writer, parts: Sequence[Symbol], dim: int = 0) -> str:
    return graph.node("Concat", *(graph.node("Unsqueeze", p, [dim]) for p in parts), axis=dim)


@_operator
def narrow(graph: Writer, x: Symbol | Tensor, dim: int, start: Any, length: Any) -> str:
    start = _sizes(graph, start)
    return graph.node("Slice", x, start, graph.node("Add", start, _sizes(graph, length)), [dim])


@_operator
def getitem(graph: Writer, x: Any, index: Any) -> str:
    """Whole numbers, slices without a step, None and an ellipsis."""
    parts = index if isinstance(index, tuple) else (index,)
    skipped = _rank(x) - sum(part is not None and part is not ... for part in parts)
    axis = 0
    for part in parts:
        if part is ...:
            axis += skipped
        elif isinstance(part, int):
            x = graph.node("Gather", x, part, axis=axis)
        elif part is None:
            x, axis = graph.node("Unsqueeze", x, [axis]), axis + 1
        else:
            assert part.step is None
            if part.start is not None or part.stop is not None:
                start = _sizes(graph, 0 if part.start is None else part.start)
                stop = _sizes(graph, _END if part.stop is None else part.stop)
                x = graph.node("Slice", x, start, stop, [axis])
            axis += 1
    return graph.node("Identity", x)
