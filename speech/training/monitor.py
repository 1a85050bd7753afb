"""Showing a run: a progress bar, a line for each epoch, TensorBoard logs and a plot."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from tqdm import tqdm

from speech.files import atomic_path
from speech.formats.writers import one_line

_STEPS_A_POINT = 10


class Monitor:
    """With no folder it shows nothing, as all ranks but the first must."""

    def __init__(self, folder: Path | None, metric: str, step: int, epochs: int) -> None:
        self._folder, self._metric, self._board = folder, metric, None
        shape = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining} {desc}"
        hidden = None if folder else True
        self._bar = tqdm(
            total=epochs, bar_format=shape, disable=hidden, leave=False, smoothing=0.02
        )
        if folder:
            from torch.utils.tensorboard import SummaryWriter

            # Steps that were logged after the last save are about to be taken again.
            self._board = SummaryWriter(str(folder / "tensorboard"), purge_step=step + 1)

    def say(self, message: str) -> None:
        if self._folder:
            tqdm.write(one_line(message), sys.stderr)

    def step(self, step: int, epochs_done: float, values: Mapping[str, float]) -> None:
        self._bar.set_description_str(
            f"epoch {int(epochs_done) + 1}, loss {values['loss']:.3f}", False
        )
        self._bar.update(epochs_done - self._bar.n)
        if self._board and step % _STEPS_A_POINT == 0:
            for name, value in values.items():
                self._board.add_scalar(f"step/{name}", value, step)

    def epoch(self, row: Mapping[str, float]) -> None:
        scores = {name: value for name, value in row.items() if "/" in name}
        listed = ", ".join(
            f"{name.replace('/', ' ')} {value:.3f}" for name, value in scores.items()
        )
        self.say(f"epoch {row['epoch']:g}, {row['minutes']:.1f} min: {listed}")
        if self._board:
            for name, value in scores.items():
                self._board.add_scalar(name, value, int(row["step"]))

    def plot(self, history: Sequence[Mapping[str, float]]) -> None:
        if not self._folder or not history:
            return
        from matplotlib.figure import Figure

        figure = Figure(figsize=(10, 4), layout="constrained")
        losses, errors = figure.subplots(1, 2)
        for name in (name for name in history[-1] if "/" in name):
            axes = errors if name == f"dev/{self._metric}" else losses
            points = [(row["epoch"], row[name]) for row in history if name in row]
            axes.plot(*zip(*points, strict=True), ".-" if "dev/" in name else ":", label=name)
        losses.set(xlabel="epoch", ylabel="loss")
        losses.legend()
        errors.set(xlabel="epoch", ylabel=f"dev {self._metric}, %", ylim=(0, None))
        with atomic_path(self._folder / "curves.png") as partial:
            figure.savefig(partial, format="png")

    def close(self) -> None:
        self._bar.close()
        if self._board:
            self._board.close()
