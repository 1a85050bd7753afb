"""Loading batches, with randomness that follows from the seed and the epoch alone."""

import collections
import hashlib
import itertools
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch
from torch.utils.data import DataLoader, Dataset

from speech.errors import SpeechError
from speech.training.task import AnyBatch, Examples

_AHEAD = 2  # batches
# Python 3.14 no longer forks by default, and a fresh worker would import torch at every epoch.
_START_METHOD = "fork" if sys.platform == "linux" else "spawn"


def seed_for(*facts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(facts).encode()).digest()[:7])


class _Batches(Dataset[AnyBatch | SpeechError | None]):
    def __init__(
        self, examples: Examples, batches: Sequence[list[int]], epoch: int, seed: int
    ) -> None:
        self._examples, self._batches, self._epoch, self._seed = examples, batches, epoch, seed

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, index: int) -> AnyBatch | SpeechError | None:
        indices = self._batches[index]
        torch.default_generator.manual_seed(seed_for(self._seed, self._epoch, indices))
        try:
            return self._examples.batch(indices, self._epoch)
        except SpeechError as error:  # if raised in a worker, it would arrive inside a traceback
            return error


def load(
    examples: Examples,
    batches: Sequence[list[int]],
    epoch: int,
    seed: int,
    workers: int,
    *,
    ahead: bool = False,
) -> Iterator[tuple[list[str], AnyBatch | None]]:
    """Each batch after the names of its examples. It is the same with any number of workers.

    Without workers, a thread can make them `ahead`. The CPU's random generator is then its own.
    """
    context = _START_METHOD if workers else None
    dataset = _Batches(examples, batches, epoch, seed)
    loader = DataLoader(dataset, None, num_workers=workers, multiprocessing_context=context)
    made = _made_ahead(dataset) if ahead and not workers else loader
    for indices, batch in zip(batches, made, strict=True):
        if isinstance(batch, SpeechError):
            raise batch
        yield [examples.names[index] for index in indices], batch


def _made_ahead(dataset: _Batches) -> Iterator[AnyBatch | SpeechError | None]:
    with ThreadPoolExecutor(1, "speech-batches") as thread:
        futures = (thread.submit(dataset.__getitem__, index) for index in range(len(dataset)))
        begun = collections.deque(itertools.islice(futures, _AHEAD))
        while begun:
            begun.extend(itertools.islice(futures, 1))
            yield begun.popleft().result()
