"""Pictures of what a text model does."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from matplotlib.figure import Figure

from speech.errors import SpeechError
from speech.evaluation.plots import INCHES_A_TOKEN, token_labels
from speech.evaluation.text_metrics import Answer, bleu
from speech.models.seq2seq.generation import Generated
from speech.models.seq2seq.model import Seq2Seq

_LENGTH_GROUPS = 5


@torch.inference_mode()
def attention_figure(model: Seq2Seq, result: Generated) -> Figure:
    if model.config.decoder.attention == "none":
        raise SpeechError("this model was trained without attention")
    codec, device = model.codec, model.embedding.weight.device
    source = torch.tensor([codec.source_ids(result.source)], device=device)
    targets = source.new_tensor([codec.target_ids(result.pieces, result.source)])
    weights = model.teach(source, source.new_tensor([source.shape[1]]), targets).weights[0].cpu()
    height, width = (2 + 1.5 * INCHES_A_TOKEN * size for size in weights.shape)
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots()
    axes.imshow(weights.numpy(), "Greys", aspect="auto", interpolation="nearest", vmin=0)
    for axis, pieces in ((axes.xaxis, result.source), (axes.yaxis, result.pieces)):
        labels = [*token_labels(pieces), "(end)"]
        turn = 90 if axis is axes.xaxis and max(map(len, pieces), default=0) > 1 else 0
        axis.set_ticks(range(len(labels)), labels, size=8, parse_math=False, rotation=turn)
    axes.set(xlabel="input", ylabel="output")
    return figure


def length_figure(models: Mapping[str, Sequence[Answer]]) -> Figure:
    """BLEU in groups of source length that hold about as many pairs as each other."""
    lengths = np.array([len(row.source.split()) for row in next(iter(models.values()))])
    shares = np.arange(1, _LENGTH_GROUPS) / _LENGTH_GROUPS
    places = np.searchsorted(np.quantile(lengths, shares, method="lower"), lengths)
    groups = [np.flatnonzero(places == place) for place in np.unique(places)]
    labels = [f"{lengths[g].min()} to {lengths[g].max()}\n({len(g)} pairs)" for g in groups]
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    lines = [
        axes.plot(
            labels, [bleu([rows[i] for i in group.tolist()])["bleu"] for group in groups], "o-"
        )[0]
        for rows in models.values()
    ]
    axes.set(xlabel="words in the source", ylabel="BLEU", ylim=(0, None))
    axes.legend(lines, [name.replace("$", r"\$") for name in models])
    return figure
