"""The driver of a batch on Ray. It opens no audio, and loads no model.

Work goes out as tasks, not to actors, so that Ray itself queues it, retries it on whichever node is
left, and gives it to nodes that join later.
"""

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import ray
from ray.exceptions import RayError, RayTaskError

from speech import __version__
from speech.batch import worker
from speech.batch.folder import Folder, give_label
from speech.batch.inputs import Input, audio_among
from speech.batch.jobs import Job, Outcome, failure
from speech.batch.stores import Url
from speech.batch.work import Batch
from speech.errors import SpeechError
from speech.notices import Notice

if TYPE_CHECKING:
    from speech.engines.engine import Engine

Item = TypeVar("Item")
Result = TypeVar("Result")

_RETRIES = 2  # of one file on its own
_MOST_SUBMITTED = 1000  # tasks, beyond two for each worker; each wait looks through them all
_CHECKED_AT_ONCE = 1000
# A task's files share batches, but its rows come only at its end. These take a minute at most.
_CPU_GROUP, _GPU_GROUP = (32, 8 << 20), (512, 256 << 20)  # files, and bytes
_PATIENCE_S = 20


class Share(NamedTuple):
    """What one worker takes."""

    cores: int
    gpus: int = 0

    def count(self, nodes: Iterable["Share"]) -> int:
        """How many fit."""
        return sum(
            min(node.cores // self.cores, node.gpus if self.gpus else node.cores) for node in nodes
        )


def choose_share(nodes: Sequence[Share], device: str, threads: int) -> Share:
    """A GPU with its part of the cores, or else up to four cores, which leave the fewest idle."""
    cards = [node for node in nodes if node.gpus and node.cores]
    if device == "cuda" or (device == "auto" and cards):
        return Share(threads or max(1, min((it.cores // it.gpus for it in cards), default=1)), 1)
    sizes = [Share(cores) for cores in (4, 3, 2) if Share(cores).count(nodes)] or [Share(1)]
    return Share(threads) if threads else max(sizes, key=lambda it: it.count(nodes) * it.cores)


def grouped(jobs: Iterable[Job], workers: int, files: int, size: int) -> Iterator[list[Job]]:
    """Large files first, and smaller groups towards the end, so that workers finish together."""
    jobs = sorted(jobs, key=lambda job: -job.size)
    left, group, held = sum(job.size for job in jobs), list[Job](), 0
    for job in jobs:
        if group and (len(group) == files or held + job.size > min(size, left / (2 * workers))):
            yield group
            left, group, held = left - held, [], 0
        group.append(job)
        held += job.size
    if group:
        yield group


class Cluster:
    """Use it while `connected`."""

    def __init__(self, output_folder: Path | Url, device: str, threads: int, *, local: bool):
        self._device, self._share = device, choose_share(nodes := _nodes(), device, threads)
        if local:  # no other node will join
            self._share = self._share._replace(cores=min(self._share.cores, nodes[0].cores))
            if not self._share.count(nodes):
                raise SpeechError("--device cuda needs a GPU, and Ray finds none on this machine")
        site = worker.Site(__version__, os.getcwd(), output_folder, give_label(output_folder))
        self._site, self._said = ray.put(site), set[str]()
        self._task = ray.remote(max_calls=0)(worker.run)  # or a GPU's process would run only one

    def audio_among(self, paths: Sequence[str]) -> Iterator[str]:
        return self._run(audio_among, _parts(paths), Share(1), lambda path, _: path)

    def plan(self, folder: Folder, inputs: Sequence[Input]) -> list[Job | Outcome]:
        return list(self._run(folder.plan, _parts(inputs), Share(1), _crashed))

    def transcribe(
        self, batch: Batch, load: Callable[[str, int], "Engine[Any]"], jobs: Sequence[Job]
    ) -> Iterator[Outcome]:
        """In the order in which they end. `load` is given a device and a number of threads."""
        cores, gpus = share = self._share
        load_here = functools.partial(load, self._device if gpus else "cpu", cores)
        work = functools.partial(worker.transcribe, batch, load_here)
        groups = grouped(jobs, share.count(_nodes()) or 1, *(_GPU_GROUP if gpus else _CPU_GROUP))
        # With a group of none, a model that crashes every worker is not blamed on each file.
        return self._run(work, itertools.chain([[]], groups), share, _crashed)

    def _run(
        self,
        work: Callable[[Sequence[Item]], list[Result]],
        groups: Iterable[Sequence[Item]],
        share: Share,
        crashed: Callable[[Item, str], Result],
    ) -> Iterator[Result]:
        """The results of `work` on each group. One that fails is run again, an item at a time."""
        shared, groups, running = ray.put(work), iter(groups), dict[Any, Sequence[Item]]()
        most = _MOST_SUBMITTED + 2 * share.count(_nodes())

        def submit(group: Sequence[Item]) -> None:
            retries = _RETRIES if len(group) <= 1 else 0
            task = self._task.options(
                num_cpus=share.cores, num_gpus=share.gpus, max_retries=retries
            )
            running[task.remote(self._site, shared, group)] = group

        while True:
            for group in itertools.islice(groups, max(0, most - len(running))):
                submit(group)
            if not running:
                return
            if not (ended := ray.wait(list(running), timeout=_PATIENCE_S)[0]):
                if not share.count(_nodes()):
                    need = f"{share.cores} cores" + " and a GPU" * share.gpus
                    self._say(f"waiting for a node with {need} to join the cluster")
                continue
            group = running.pop(ended[0])
            try:
                results, warnings = ray.get(ended[0])
            except RayError as error:
                cause = _cause(error)
                if not group:
                    raise SpeechError(f"the model cannot be loaded: {cause}") from error
                if len(group) == 1:
                    yield crashed(group[0], cause)
                else:
                    for item in group:
                        submit([item])
            else:
                for warning in warnings:
                    self._say(warning)
                yield from results

    def _say(self, message: str) -> None:
        """Once, however many workers say it."""
        if message not in self._said:
            self._said.add(message)
            Notice("cluster", message).log()


def _nodes() -> list[Share]:
    resources = (node["Resources"] for node in ray.nodes() if node["Alive"])
    return [Share(int(it.get("CPU", 0)), int(it.get("GPU", 0))) for it in resources]


def _parts(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    return (items[at : at + _CHECKED_AT_ONCE] for at in range(0, len(items), _CHECKED_AT_ONCE))


def _cause(error: RayError) -> str:
    """Raises those that no file is to blame for, as one process would."""
    if not isinstance(error, RayTaskError):
        return f"its worker died {_RETRIES + 1} times ({type(error).__name__})"
    if isinstance(error.cause, SpeechError | OSError):
        raise error.cause from None
    return f"{type(error.cause).__name__}: {error.cause}"


def _crashed(item: Input | Job, cause: str) -> Outcome:
    return failure(item.source, cause)
