"""Nested tensors, and copies to a device for which the host does not wait."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

Tree = TypeVar("Tree")  # tensors in any nesting of lists, tuples and dataclasses


def map_tensors(change: Callable[[Tensor], Any], tree: Tree) -> Tree:
    node: Any = tree
    if isinstance(node, Tensor):
        node = change(node)
    elif isinstance(node, list | tuple):
        parts = [map_tensors(change, part) for part in node]
        node = getattr(node, "_make", type(node))(parts)
    elif dataclasses.is_dataclass(type(node)):
        node = type(node)(**{name: map_tensors(change, it) for name, it in vars(node).items()})
    return node


def tensors_in(tree: object) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(found.append, tree)
    return found


def upload(values: Any, device: torch.device) -> Tensor:
    """`values` as a tensor on `device`. A plain copy would wait for all the work queued there."""
    tensor = torch.as_tensor(values)
    if tensor.is_cpu and device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=device.type != "cpu")
