"""The one training loop.

Everything random is seeded from the run's position, so a saved position is all that resuming
needs, and on a CPU a run that was interrupted ends with the same weights as one that was not.
"""

import json
import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

from speech import ranks
from speech.errors import SpeechError
from speech.files import write_lines
from speech.nn.batches import plan
from speech.notices import Notice
from speech.runtime.device import cpu_has_bfloat16
from speech.training import batching
from speech.training.monitor import Monitor
from speech.training.optimizers import build_optimizer
from speech.training.run_folder import RunFolder
from speech.training.schedule import learning_rate
from speech.training.task import AnyBatch, DevMetric, Task

_MAX_BAD_STEPS = 10  # in a row; then the weights are at fault, not the data
_STEPS_PER_READ = 10  # of their losses, for which the host waits


class _Taken(NamedTuple):
    """A step, whose `values` are still on the device."""

    names: list[str]
    number: int
    epochs_done: float
    rate: float
    keys: list[str]
    values: torch.Tensor


def train(task: Task, metric: DevMetric, output: Path, device: torch.device) -> Path:
    """Train in `output`, from where it last stopped, and return the model's path."""
    folder = RunFolder(output, task)
    with ExitStack() as stack:
        if ranks.rank() == 0:
            stack.enter_context(folder.claimed())
        stack.enter_context(joined_on(device))
        trainer = _Trainer(task, metric, folder, device)
        stack.callback(trainer.monitor.close)
        trainer.run()
    return folder.model_path


def joined_on(device: torch.device) -> AbstractContextManager[None]:
    """Connect the ranks, each with its own `device`."""
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)
    return ranks.joined(nccl=device.type == "cuda")


class _Trainer:
    def __init__(
        self, task: Task, metric: DevMetric, folder: RunFolder, device: torch.device
    ) -> None:
        self.task, self.config, self.metric = task, task.training, metric
        self.folder, self.device, self.leads = folder, device, ranks.rank() == 0
        model = task.model.to(device)
        self.optimizer = build_optimizer(model, self.config)
        self.progress = folder.restore(self.optimizer)
        self.mixed = self.config.mixed_precision and device.type == "cuda"
        self.bfloat16 = self.config.cpu_bfloat16 and device.type == "cpu" and cpu_has_bfloat16()
        self.scaler = torch.GradScaler(device.type, enabled=self.mixed)
        if self.progress.scaler:
            self.scaler.load_state_dict(self.progress.scaler)
        self.shared = nn.parallel.DistributedDataParallel(model) if ranks.count() > 1 else model
        shown = folder.path if self.leads else None
        self.monitor = Monitor(shown, metric.name, self.progress.step, self.config.epochs)
        self.started = time.monotonic() - self.progress.elapsed_s
        self.saved = self.plotted = time.monotonic()
        self.bad_steps, self.unread = 0, list[_Taken]()

    def run(self) -> None:
        progress = self.progress
        self._introduce()
        while progress.epoch < self.config.epochs and self._train_epoch():
            self._end_epoch()
        self._save()
        history = progress.history
        candidates: dict[int | None, dict[str, float]] = {e: history[e - 1] for e in progress.kept}
        if progress.epoch < self.config.epochs:
            self.monitor.say("the time budget is spent; raise training.time_budget_min to go on")
        if progress.batch or not candidates:
            candidates[None] = self._score()
            history = [*history, candidates[None]]
        if self.leads:
            self.folder.write_model(self._chosen(candidates))
            write_lines(self.folder.path / "history.jsonl", map(json.dumps, history))
        self.monitor.plot(history)

    def _introduce(self) -> None:
        task, progress = self.task, self.progress
        for split, rejects in task.rejects.items():
            for line in rejects.summary():
                self.monitor.say(f"{split}: leaving out {line}")
        weights = sum(part.numel() for part in task.model.parameters() if part.requires_grad)
        self.monitor.say(
            f"{len(task.train.names)} training and {len(task.dev.names)} dev examples, "
            f"{weights:,} weights to train, on {ranks.count()} x {self.device.type}"
        )
        if progress.step:
            self.monitor.say(f"resuming after epoch {progress.epoch}, at step {progress.step}")
        if self.leads:
            self.folder.write_config()
            lines = (f"{split}: {line}" for split, r in task.rejects.items() for line in r.lines())
            write_lines(self.folder.path / "left-out.txt", lines)

    def _train_epoch(self) -> bool:
        """The rest of an epoch. False if time ran out first."""
        config, progress = self.config, self.progress
        if progress.layout != (layout := [config.batch_size, ranks.count()]):
            progress.layout, progress.batch, progress.sums = layout, 0, {}
        # Alignments are found sooner on short examples, so the first epoch starts with those.
        seed = batching.seed_for(config.seed, progress.epoch) if progress.epoch else None
        batches = plan(self.task.train.sizes, config.batch_size, seed)
        # Every rank must take as many steps as the others.
        batches += [batches[i % len(batches)] for i in range(-len(batches) % ranks.count())]
        own = ranks.share(batches)
        self.task.model.train()
        for names, batch in batching.load(
            self.task.train,
            own[progress.batch :],
            progress.epoch,
            config.seed,
            config.workers,
            ahead=self.device.type != "cpu",
        ):
            progress.elapsed_s = self._agreed(time.monotonic() - self.started)
            if 0 < config.time_budget_min * 60 <= progress.elapsed_s:
                self._read_steps()
                return False
            if not self._agreed(batch is None) and batch is not None:
                with _naming_on_oom(names):
                    self._step(names, batch, progress.epoch + progress.batch / len(own))
            progress.batch += 1
            if self._agreed(time.monotonic() - self.saved) >= config.save_every_s:
                self._read_steps()
                self._save()
        self._read_steps()
        return True

    def _step(self, names: list[str], batch: AnyBatch, epochs_done: float) -> None:
        config, progress = self.config, self.progress
        seed = batching.seed_for(config.seed, progress.epoch, progress.batch, ranks.rank())
        # Beside a GPU, the CPU's generator belongs to the thread that makes the next batches.
        (torch.manual_seed if self.device.type == "cpu" else torch.cuda.manual_seed_all)(seed)
        rate = learning_rate(config, progress.step, epochs_done, progress.elapsed_s)
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.optimizer.zero_grad()
        half = torch.float16 if self.mixed else torch.bfloat16
        with torch.autocast(self.device.type, half, enabled=self.mixed or self.bfloat16):
            losses = self.shared(*batch.to(self.device))
        # A loss that is not finite spoils the gradient, which all the ranks share.
        self.scaler.scale(losses["loss"] * (1 + 0 * losses["loss"].detach())).backward()
        self.scaler.unscale_(self.optimizer)
        norm = nn.utils.clip_grad_norm_(self.task.model.parameters(), config.clip_norm)
        # The fused optimiser's own way to skip a step, for which the host need not wait.
        self.optimizer.found_inf = (~norm.isfinite()).float()  # type: ignore[attr-defined]
        self.optimizer.step()
        values = losses | {"gradient": norm, "scale": self.scaler.scale(torch.ones_like(norm))}
        self.scaler.update()
        progress.step += 1
        row = torch.stack([value.detach().float() for value in values.values()])
        self.unread.append(_Taken(names, progress.step, epochs_done, rate, list(values), row))
        if len(self.unread) == _STEPS_PER_READ:
            self._read_steps()

    def _read_steps(self) -> None:
        """Wait for the steps that have been taken, and report them."""
        taken, self.unread, sums = self.unread, [], self.progress.sums
        rows = torch.stack([step.values for step in taken]).tolist() if taken else []
        for step, row in zip(taken, rows, strict=True):
            losses = dict(zip(step.keys, row, strict=True))
            # In float16 an overflowing gradient is routine: it is skipped, and the scale falls.
            norm, routine = losses.pop("gradient"), losses.pop("scale") > 1
            if bad := not math.isfinite(losses["loss"]) or not (routine or math.isfinite(norm)):
                message = (
                    f"the loss or its gradient is not finite; skipping {', '.join(step.names)}"
                )
                Notice("not_finite", message).log()
            self.bad_steps = self.bad_steps + 1 if self._agreed(bad) else 0
            if self.bad_steps >= _MAX_BAD_STEPS:
                raise SpeechError(
                    f"{_MAX_BAD_STEPS} batches in a row had no finite loss; the saved checkpoints "
                    "are whole. Start again with a lower training.learning_rate"
                )
            if not self.bad_steps:
                for name, value in (losses | {"batches": 1}).items():
                    sums[name] = sums.get(name, 0) + value
                self.monitor.step(
                    step.number, step.epochs_done, losses | {"rate": step.rate, "gradient": norm}
                )

    def _agreed(self, value: float) -> float:
        """The largest of the ranks' values, so that all of them act alike."""
        if ranks.count() == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64)
        torch.distributed.all_reduce(shared, torch.distributed.ReduceOp.MAX)
        return shared.item()

    @torch.no_grad()
    def _score(self) -> dict[str, float]:
        """A row of the history for the model as it stands."""
        model, config, progress = self.task.model.eval(), self.config, self.progress
        own = ranks.share(plan(self.task.dev.sizes, config.batch_size))
        counts: Counter[str] = Counter()
        for names, batch in batching.load(self.task.dev, own, 0, config.seed, config.workers):
            if batch is None:
                continue
            with _naming_on_oom(names):
                batch = batch.to(self.device)
                losses = {name: loss.item() for name, loss in model(*batch).items()}
                errors, total = self.metric.count(model, batch)
            counts.update({"errors": errors, "total": total})
            if math.isfinite(losses["loss"]):
                counts.update(losses | {"batches": 1})
            else:
                Notice("not_finite", f"the dev loss is not finite on {', '.join(names)}").log()
        sums: Counter[str] = Counter()
        for part in ranks.gather(counts):
            sums.update(part)
        percent = 100 * sums.pop("errors", 0) / max(1, sums.pop("total", 0))
        minutes = (time.monotonic() - self.started) / 60
        row = {"epoch": progress.epoch + 1, "step": progress.step, "minutes": minutes}
        for split, totals in (("train", progress.sums), ("dev", sums)):
            row |= {
                f"{split}/{k}": v / totals["batches"] for k, v in totals.items() if k != "batches"
            }
        row[f"dev/{self.metric.name}"] = percent
        self.monitor.epoch(row)
        return row

    def _end_epoch(self) -> None:
        progress = self.progress
        if not progress.sums:
            raise SpeechError(
                f"no batch of epoch {progress.epoch + 1} could be read and had a finite loss"
            )
        progress.history.append(self._score())
        progress.epoch, progress.batch, progress.sums = progress.epoch + 1, 0, {}
        chosen = self._chosen(
            {e: progress.history[e - 1] for e in [*progress.kept, progress.epoch]}
        )
        progress.kept = [epoch for epoch in chosen if epoch]
        if self.leads and progress.epoch in progress.kept:
            self.task.describe().save(self.folder.epoch_path(progress.epoch))
        self._save()
        if time.monotonic() - self.plotted >= self.config.save_every_s > 0:
            self.monitor.plot(progress.history)
            self.plotted = time.monotonic()

    def _chosen(self, rows: dict[int | None, dict[str, float]]) -> list[int | None]:
        """The epochs to average. Those from the first half of a run are too far from the rest."""
        by_score = self.config.average_of == "best"
        latest = sorted(rows, key=lambda epoch: -rows[epoch]["step"])
        ranked = sorted(latest, key=lambda e: by_score * rows[e][f"dev/{self.metric.name}"])
        near = [e for e in ranked if 2 * rows[e]["step"] > rows[ranked[0]]["step"]]
        return (near or ranked)[: self.config.average]

    def _save(self) -> None:
        self.progress.scaler = self.scaler.state_dict()
        if self.leads:
            self.folder.save(self.optimizer, self.progress)
        self.saved = time.monotonic()


@contextmanager
def _naming_on_oom(names: list[str]) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # The CPU's allocator has no error class of its own.
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(
            error
        ):
            raise SpeechError(
                f"out of memory on {', '.join(names)}. The saved checkpoints are whole: "
                "run the same command with a lower training.batch_size"
            ) from error
        raise
