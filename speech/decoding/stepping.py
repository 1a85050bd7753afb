"""Repeating a search's step until every item of its batch is done.

A step is a function from a state to the next, and reads no value on the host. The state is nested
tensors whose shapes the step keeps. Each is a scalar, or has a few adjacent rows for each item. A
step may write into a tensor in place only if doing so twice is the same as once.

On a GPU the step is captured as a CUDA graph, and the host asks only every few steps. On a CPU
asking is free and arithmetic is not, so an item leaves the batch as soon as it is done.
"""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Protocol, TypeVar

import torch
from torch import Tensor

from speech.notices import Notice
from speech.tensors import Tree, map_tensors, tensors_in

# More leaves the GPU idle less often, and runs further past the end of the search.
_STEPS_PER_CHECK = 8

Abandoned = Callable[[], bool]  # whether nobody wants the result any more


class _State(Protocol):
    @property
    def done(self) -> Tensor:
        """(B,). Further steps must not change the result of an item that is done."""


State = TypeVar("State", bound=_State)
_own = threading.local()


def run_steps(
    step: Callable[[State], State],
    state: State,
    result: Callable[[State], Tree],
    abandoned: Abandoned = bool,
    *,
    on_host: bool = False,
) -> list[Tree]:
    """Each item's rows of `result`, on the CPU. A step that does read values is `on_host`."""
    items, found, on_cpu = list(range(len(state.done))), dict[int, Tree](), state.done.is_cpu
    if not (on_cpu or on_host):
        step, state = _captured(step, state)
    while True:
        done = state.done.tolist()
        if all(done) or (on_cpu and any(done)):
            rows = map_tensors(Tensor.cpu, result(state))
            found |= {items[at]: _row(rows, at) for at in range(len(done)) if done[at]}
            if all(done):
                return [found[item] for item in range(len(found))]
            state, items = _without(done, state, items)
        if abandoned():
            raise CancelledError
        for _ in range(1 if on_cpu or on_host else _STEPS_PER_CHECK):
            state = step(state)


def _row(rows: Tree, index: int) -> Tree:
    return map_tensors(lambda part: part[index].clone(), rows)


def _without(done: list[bool], state: State, items: list[int]) -> tuple[State, list[int]]:
    """The last items move into the places of those that are done, so that little is copied."""
    count = done.count(False)
    holes = [at for at in range(count) if done[at]]
    moves = dict(zip(holes, (at for at in range(count, len(done)) if not done[at]), strict=True))

    def shortened(part: Tensor) -> Tensor:
        if not part.ndim:
            return part
        by_item = part.unflatten(0, (len(done), -1))
        for hole, source in moves.items():
            by_item[hole] = by_item[source]
        return part[: count * by_item.shape[1]]

    return map_tensors(shortened, state), [items[moves.get(at, at)] for at in range(count)]


def _captured(
    step: Callable[[State], State], state: State
) -> tuple[Callable[[State], State], State]:
    """A step that replays a graph, if that does what `step` does, and the state after one step.

    A capture takes as long as a few plain steps, so each search has its own, for its own shapes.
    """
    wanted = step(state)
    changed = [old is not new for old, new in zip(*map(tensors_in, (state, wanted)), strict=True)]

    def changing(of: State) -> list[Tensor]:
        return [part for part, changes in zip(tensors_in(of), changed, strict=True) if changes]

    flags = iter(changed)
    fixed = map_tensors(lambda part: part.clone() if next(flags) else part, state)

    def step_in_place() -> None:
        for part, new in zip(changing(fixed), changing(step(fixed)), strict=True):
            part.copy_(new)

    def replayed(_: State) -> State:
        replay()
        return fixed

    try:
        replay = _record(step_in_place, state.done.device)
        pairs = zip(changing(replayed(fixed)), changing(wanted), strict=True)
        if torch.stack([_same(*pair) for pair in pairs]).all():
            return replayed, fixed
        _do_without_graphs("it gave another result")
    except torch.OutOfMemoryError:  # a capture cannot use the memory that torch has cached
        torch.cuda.empty_cache()
    except RuntimeError as error:
        _do_without_graphs(str(error).partition("\n")[0])
    return step, wanted


def _same(found: Tensor, wanted: Tensor) -> Tensor:
    if not found.is_floating_point():
        return (found == wanted).all()
    return found.isclose(wanted, rtol=1e-2, atol=1e-2, equal_nan=True).all()


@functools.cache  # so that it is said once
def _do_without_graphs(cause: str) -> None:
    Notice("no_cuda_graph", f"a search runs slowly, since its CUDA graph failed: {cause}").log()


def _record(work: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """`torch.cuda.graph` would also empty the allocator's cache, and stop other threads' work."""
    # The thread's last graph is kept until the next has taken over its memory.
    stream, last = vars(_own).get(str(device)) or (torch.cuda.Stream(device), None)
    graph = torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.device(device), torch.cuda.stream(stream):
        if not last:  # cuBLAS sets up each stream at its first product
            torch.ones(8, 8, device=device).matrix_power(2)
        graph.capture_begin(last and last.pool(), capture_error_mode="thread_local")
        try:
            work()
        finally:
            graph.capture_end()
    vars(_own)[str(device)] = stream, graph
    return graph.replay
