"""What a run of training has gained on its dev set, over the models that it started from."""

from collections.abc import Sequence
from pathlib import Path

import torch

from speech import ranks
from speech.data.manifest import Utterance, model_labels
from speech.engines.loading import load_engine
from speech.engines.settings import Decoding
from speech.errors import AudioError
from speech.evaluation.comparison import Errors, difference
from speech.evaluation.error_rates import errors_in
from speech.evaluation.hearing import hear
from speech.models.checkpoint import Checkpoint, load_weights
from speech.nn.batches import plan
from speech.training import batching
from speech.training.task import Comparison, DevMetric, Task


def baseline_errors(task: Task, metric: DevMetric, device: torch.device) -> dict[str, Errors]:
    """By the name of each such model. Call it before the task's own model is trained."""
    if compared := task.comparison:
        found = {name: _heard(name, compared, device) for name in compared.baselines}
        if compared.hotwords:
            stock = compared.baselines[0]
            found[f"{stock} with hotwords"] = _heard(stock, compared, device, compared.hotwords)
        return found
    init = task.config["init"]
    return {init: _counted(task, metric, device)} if init else {}


def final_errors(task: Task, metric: DevMetric, path: Path, device: torch.device) -> Errors:
    """Of the file that the user is handed, which may be a mean of several epochs."""
    ranks.gather(None)  # the first rank is writing it
    if task.comparison:
        return _heard(str(path), task.comparison, device)
    load_weights(task.model, Checkpoint.load(path).weights, path)
    return _counted(task, metric, device)


def verdict(task: Task, before: dict[str, Errors], after: Errors) -> list[str]:
    lines = [f"before: dev {errors} for {name}" for name, errors in before.items()]
    lines.append(f"after:  dev {after}")
    changes = {name: difference(errors, after) for name, errors in before.items()}
    lines += [f"against {name}: {change}" for name, change in changes.items()]
    if task.comparison and task.comparison.hotwords:
        lines.append(f"the hotwords: {', '.join(task.comparison.hotwords)}")
    if task.comparison and (caution := model_labels(task.comparison.utterances)):
        lines.append(caution)
    best = min(before, key=lambda name: before[name].percent)
    if changes[best].points >= 0:
        lines.append(f"training did not help: use {best} instead")
    elif changes[best].high >= 0:
        lines.append(f"training may not have helped: its gain over {best} could be chance")
    lines += [
        f"WARNING: on the dev set, the new model is worse than {name}"
        for name, errors in before.items()
        if after.percent > errors.percent
    ]
    return lines


def _heard(
    model: str, compared: Comparison, device: torch.device, hotwords: Sequence[str] = ()
) -> Errors:
    """As `speech evaluate` scores it."""
    engine = load_engine(model, device=str(device))
    known = compared.language in engine.capabilities.languages
    decoding = engine.resolve(
        Decoding(language=compared.language if known else None, hotwords=hotwords)
    )
    own = list(filter(_is_whole, ranks.share(compared.utterances)))
    pairs = list(zip((u.text for u in own), hear(engine, own, decoding), strict=True))
    pairs = [pair for part in ranks.gather(pairs) for pair in part]
    # Otherwise a model would seem to gain by learning to write "25" as the transcripts do.
    normalizer = "english" if compared.language == "en" else "basic"
    return errors_in([said for said, _ in pairs], [heard for _, heard in pairs], normalizer)


def _is_whole(utterance: Utterance) -> bool:
    try:
        utterance.samples(8000)
    except AudioError:  # training names it, and leaves it out too
        return False
    return True


@torch.no_grad()
def _counted(task: Task, metric: DevMetric, device: torch.device) -> Errors:
    model, config = task.model.to(device).eval(), task.training
    own = ranks.share(plan(task.dev.sizes, config.batch_size))
    batches = batching.load(task.dev, own, 0, config.seed, config.workers)
    counts = [metric.count(model, batch.to(device)) for _, batch in batches if batch]
    return Errors(metric.name, [count for part in ranks.gather(counts) for count in part])
