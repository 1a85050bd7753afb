"""This process's place among those that `torchrun` started. Alone, it is rank 0 of 1."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

Item = TypeVar("Item")
_PATIENCE = timedelta(hours=24)  # one rank's share of a corpus may take far longer than another's


def _setting(name: str, alone: int) -> int:
    # Schedulers set these too, for programs that are not meant to share their work.
    return int(os.environ[name]) if "TORCHELASTIC_RUN_ID" in os.environ else alone


def rank() -> int:
    return _setting("RANK", 0)


def local_rank() -> int:
    return _setting("LOCAL_RANK", 0)


def count() -> int:
    return _setting("WORLD_SIZE", 1)


def share(items: Sequence[Item]) -> Sequence[Item]:
    """The items that fall to this rank."""
    return items[rank() :: count()]


@contextmanager
def joined(*, nccl: bool = False) -> Iterator[None]:
    """Connect the ranks, for `gather` and for sharing gradients. It may be nested."""
    from torch import distributed

    if count() == 1 or distributed.is_initialized():
        yield
        return
    distributed.init_process_group("cpu:gloo,cuda:nccl" if nccl else "gloo", timeout=_PATIENCE)
    yield
    gather(None)  # a rank that left early would break the others' connections
    distributed.destroy_process_group()


def gather(value: Item) -> list[Item]:
    """Every rank's `value`, in order of rank."""
    if count() == 1:
        return [value]
    from torch import distributed

    values: list[Any] = [None] * count()
    distributed.all_gather_object(values, value)
    return values


def unshare(results: Sequence[Item]) -> list[Item]:
    """Every rank's results for its `share`, in the order of the items."""
    parts = gather(results)
    return [parts[i % len(parts)][i // len(parts)] for i in range(sum(map(len, parts)))]
