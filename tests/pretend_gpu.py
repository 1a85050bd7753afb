"""A second device that computes on the CPU, and refuses what CUDA would refuse."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
_MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "ctc_loss"}
_WAITS = {"item", "tolist", "cpu", "nonzero", "__bool__", "__int__", "__float__", "__index__"}


def is_there(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "on_gpu", False)


def _put(results):
    for tensor in _tensors(results):
        tensor.untyped_storage().on_gpu = True
    return results


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _is_device(value):
    return isinstance(value, torch.device) or (
        isinstance(value, str) and value[:4] in ("cpu", "cuda")
    )


class PretendGpu(TorchFunctionMode):
    """A mark on a tensor's storage says where it is. `waits` counts the host's synchronisations."""

    waits = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        name = function.__self__.__name__ if name == "__get__" else name
        tensors = _tensors((args, kwargs))
        there = [is_there(tensor) for tensor in tensors]
        if name in ("device", "_parse_to"):
            return GPU if any(there) else function(*args, **kwargs)
        if name == "is_cpu":
            return not there[0]
        if name in ("numpy", "__array__") and there[0]:
            raise TypeError("a tensor on the GPU was handed to NumPy")
        if name in ("gru", "lstm") and any(there):
            weights = [part for arg in args if isinstance(arg, list) for part in arg]
            if not all(weight.is_contiguous() for weight in weights):
                raise RuntimeError("cuDNN cannot flatten a weight that is not contiguous")
        self.waits += name in _WAITS and any(there)

        named = [torch.device(v) for v in (*args, *kwargs.values()) if _is_device(v)]
        if named or name == "cpu":
            args, kwargs = tree_map(lambda v: CPU if _is_device(v) else v, (args, kwargs))
            result, wanted = function(*args, **kwargs), bool(named) and named[0].type == "cuda"
            if not isinstance(result, Tensor) or is_there(result) == wanted:
                return result
            return _put(result.clone()) if wanted else result.clone()

        if any(there) and name not in _MAY_MIX:
            if name in ("__getitem__", "__setitem__") and there[0]:
                tensors = _tensors(args[2:])  # indices may stay on the host
            if any(tensor.ndim and not is_there(tensor) for tensor in tensors):
                raise RuntimeError(f"{name} was given tensors on two devices")
        result = function(*args, **kwargs)
        return _put(result) if any(there) and name not in ("copy_", "__set__") else result
