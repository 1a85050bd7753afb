"""Linear layers in 8 bits."""

import functools
import warnings

import torch
from torch import Tensor, nn

from speech.runtime.workers import in_workers

# Without VNNI, x86 adds pairs of products in 16 bits, so one factor must give up a bit.
# The weights do, because the inputs have the larger outliers.
_INPUT_LIMIT = 127
_WEIGHT_LIMIT = 63
_ROWS_AT_ONCE = 2048  # keeps the copies made while rounding a large matrix small


class Int8Linear(nn.Module):
    """A linear layer for inference on a CPU that reads a quarter of the bytes.

    Each output has its own weight scale and each row its own input scale, so a row's result
    does not depend on the rest of the batch. `offset`, (inputs,), is taken from every weight row.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, offset: Tensor | None = None) -> None:
        super().__init__()
        integers = torch.empty(weight.shape, dtype=torch.int8)
        scales = torch.empty(len(weight), 1)
        for start in range(0, len(weight), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            part = weight[rows].float() - (0 if offset is None else offset)
            scales[rows] = part.abs().amax(1, keepdim=True).clamp(min=1e-12) / _WEIGHT_LIMIT
            integers[rows] = part.div_(scales[rows]).round_()
        zeros = torch.zeros(len(weight), dtype=torch.long)
        quantized = torch._make_per_channel_quantized_tensor(
            integers, scales[:, 0].double(), zeros, 0
        )
        self.packed = torch.ops.quantized.linear_prepack(quantized, None)
        self.bias = torch.zeros(()) if bias is None else bias.to(torch.float32, copy=True)
        self.product = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32

    def forward(self, hidden: Tensor) -> Tensor:
        scales = hidden.abs().amax(-1, keepdim=True).clamp_(min=1e-12)
        product = self.product(hidden / scales, 1 / _INPUT_LIMIT, _INPUT_LIMIT + 1, self.packed)
        return torch.addcmul(self.bias, product, scales, out=product)


@functools.cache
def int8_works() -> bool:
    """Whether this torch has the kernels, which are deprecated, and this processor runs them."""
    try:
        with warnings.catch_warnings(action="ignore"):
            result = Int8Linear(torch.ones(4, 64), None)(torch.ones(2, 64))
    except (AttributeError, RuntimeError):
        return False
    return bool(torch.allclose(result, torch.tensor(64.0)))


def quantize(model: nn.Module, softmax_layer: str) -> None:
    """Replace every linear layer of `model` with an `Int8Linear`.

    The layer named `softmax_layer` loses its mean row first. That shifts all logits alike, which
    a softmax ignores, and spends the bits on what tells tokens apart.
    """

    def replace(name: str) -> None:
        layer = model.get_submodule(name)
        assert isinstance(layer, nn.Linear)
        offset = layer.weight.mean(0).float() if name == softmax_layer else None
        model.set_submodule(name, Int8Linear(layer.weight, layer.bias, offset))

    names = [name for name, layer in model.named_modules() if isinstance(layer, nn.Linear)]
    # Packing a layer uses one core, so layers are packed side by side, the largest first.
    names.sort(key=lambda name: name != softmax_layer)
    with warnings.catch_warnings(action="ignore"):
        in_workers(replace, names, torch.get_num_threads())
