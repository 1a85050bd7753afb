"""Running the GPU's code on any machine, with torch's `meta` device standing in for the card.

A tensor there holds real values on the CPU, so results can be checked. As on a card, mixing devices
is an error, and a captured graph replays the same operations on the same memory. Each operation
that would make the host wait is counted. It shows nothing of CUDA's kernels, or of speed.
"""

import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from speech.decoding import stepping
from speech.runtime import scheduler

DEVICE, _HOST = torch.device("meta"), torch.device("cpu")
_COPIES = {"to", "_to_copy", "copy_"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_READS = {"item", "_local_scalar_dense", "is_nonzero", "equal", "allclose"}
_SIZED_BY_VALUES = {"nonzero", "masked_select", "unique", "_unique2", "bincount"}

counts = Counter[str]()  # of "operations", "waits" and "graphs"
_own = threading.local()


class _Remote(Tensor):
    held: Tensor
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @staticmethod
    def __new__(cls, held: Tensor) -> "_Remote":
        layout = held.shape, held.stride(), held.storage_offset()
        with torch.inference_mode(False):  # so that a view of it can be made in either mode
            remote = Tensor._make_wrapper_subclass(cls, *layout, dtype=held.dtype, device=DEVICE)
        remote.held = held
        return remote

    @classmethod
    def __torch_dispatch__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        return _run(function, args, kwargs or {})

    def tolist(self) -> Any:
        return self.cpu().tolist()


class _Card(TorchDispatchMode):
    def __torch_dispatch__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _run(function, args, kwargs or {})


def _run(function: Any, args: Any, kwargs: Any) -> Any:
    name, leaves = function.overloadpacket.__name__, tree_leaves((args, kwargs))
    remote = [leaf for leaf in leaves if isinstance(leaf, _Remote)]
    target = next((leaf for leaf in leaves if isinstance(leaf, torch.device)), None)
    if not remote and target != DEVICE:
        return function(*args, **kwargs)
    if name == "_has_compatible_shallow_copy_type":  # `Module.to` asks this of its parameters
        return False
    local = [it for it in leaves if isinstance(it, Tensor) and not isinstance(it, _Remote)]
    mixed = any(tensor.ndim for tensor in local) and not name.startswith(("new_", "ctc_", "_ctc"))
    if mixed and name not in _COPIES and not (name in _INDEXING and isinstance(args[0], _Remote)):
        raise RuntimeError(f"{name} was given tensors on two devices")
    flags = dict(
        zip((argument.name for argument in function._schema.arguments), args, strict=False)
    )
    masks = name in _INDEXING and any(it is not None and it.dtype == torch.bool for it in args[1])
    copies = target == _HOST or (mixed and not (flags | kwargs).get("non_blocking"))
    waits = name in _READS | _SIZED_BY_VALUES or masks or copies
    tape = getattr(_own, "tape", None)
    if tape is not None and (waits or mixed):
        raise RuntimeError(f"{name} needs the host, so it cannot be captured")
    counts.update(operations=1, waits=int(waits))

    def here(leaf: Any) -> Any:
        return _HOST if isinstance(leaf, torch.device) else getattr(leaf, "held", leaf)

    def compute() -> Any:
        found = function(*tree_map(here, args), **tree_map(here, kwargs))
        return found.clone() if name == "to" and target not in (None, args[0].device) else found

    def there(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor) or target == _HOST or (name == "copy_" and leaf is args[0]):
            return leaf
        same = [tensor for tensor in remote if tensor.held is leaf]
        return same[0] if same else _Remote(leaf)

    found = compute()
    if tape is not None:
        tape.append((compute, found))
    return tree_map(there, found)


def _record(work: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """Unlike a real capture this runs the work, so a first replay has nothing left to do."""
    _own.tape = tape = list[tuple[Callable[[], Any], Any]]()
    try:
        work()
    finally:
        del _own.tape
    counts["graphs"] += 1
    first = iter([True])

    def replay() -> None:
        for compute, kept in () if next(first, False) else tape:
            for old, new in zip(tree_leaves(kept), tree_leaves(compute()), strict=True):
                if isinstance(old, Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)

    return replay


def free_memory(size: int = 80 << 30) -> contextlib.AbstractContextManager[Any]:
    unused: dict[str, Any] = dict.fromkeys(["memory_reserved", "memory_allocated"], lambda _: 0)
    return mock.patch.multiple(torch.cuda, mem_get_info=lambda _: (size, size), **unused)


@contextlib.contextmanager
def pretending(free_bytes: int = 80 << 30) -> Iterator[Counter[str]]:
    """Meanwhile `DEVICE` works as a GPU, in this thread and in the scheduler's."""
    run = scheduler._run

    def run_on_card(batch: Any) -> None:
        with _Card():
            run(batch)

    with (
        mock.patch.object(scheduler, "_run", run_on_card),
        mock.patch.object(stepping, "_record", _record),
        free_memory(free_bytes),
        _Card(),
    ):
        counts.clear()
        yield counts
