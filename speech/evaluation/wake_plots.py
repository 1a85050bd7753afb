"""Pictures of a wake model: its output for one clip, and its misses against its false alarms."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from matplotlib.figure import Figure

from speech.audio.resampling import Samples
from speech.evaluation.plots import draw_spectrogram
from speech.models.trigger.config import SAMPLE_RATE, STEP_S
from speech.models.trigger.model import Trigger
from speech.models.trigger.phrase import Phrase
from speech.wake.spotter import Spotter, blocks_of


def trigger_figure(triggers: Sequence[tuple[Trigger, list[Phrase]]], samples: Samples) -> Figure:
    duration_s = len(samples) / SAMPLE_RATE
    figure = Figure(figsize=(max(10, 0.8 * duration_s), 5), layout="constrained")
    above, below = figure.subplots(2, sharex=True)
    draw_spectrogram(above, samples, SAMPLE_RATE)
    for model, phrases in triggers:
        spotter = Spotter(model, phrases, 0)
        logits = torch.cat([spotter.hear(block)[0].logits[0] for block in blocks_of([samples])])
        times_s = np.arange(1, len(logits) + 1) * STEP_S
        for phrase, curve in zip(phrases, logits.sigmoid().T.cpu().numpy(), strict=True):
            below.plot(times_s, curve, label=" " + phrase.text.replace("$", r"\$"))
        thresholds = torch.tensor([model.config.threshold, model.config.candidate_threshold])
        below.hlines(thresholds.sigmoid().tolist(), 0, times_s[-1], "0.6", ["dashed", "dotted"])
    below.legend(loc="upper left", title="dashed: wakes alone; dotted: asks to confirm")
    below.set(xlabel="seconds", ylabel="probability", ylim=(0, 1.05), xlim=(0, times_s[-1]))
    return figure


def trade_off_figure(curves: Mapping[str, Sequence[tuple[float, float]]], title: str) -> Figure:
    """Each curve is false alarms an hour and percent missed, with the default in the middle."""
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for name, points in curves.items():
        axes.plot(*zip(*points, strict=True), "o-", markevery=[len(points) // 2], label=name)
    axes.set(xlabel="false alarms an hour (dot: default sensitivity)", ylabel="missed, %")
    axes.set_title(title, parse_math=False)
    axes.legend()
    return figure
