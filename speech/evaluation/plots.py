"""A picture of what a recogniser does with one clip."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from speech.audio.resampling import Samples
from speech.decoding.ctc import BLANK, align
from speech.engines.birnn import BiRNNEngine
from speech.engines.settings import Decoding
from speech.errors import SpeechError
from speech.files import atomic_path
from speech.nn.batches import padded

_RANGE_DB = 80
INCHES_A_TOKEN = 0.11


def save(figure: Figure, path: Path) -> None:
    kind = path.suffix[1:].lower()
    if kind not in ("png", "svg", "pdf"):
        raise SpeechError(f"{path}: the name must end in .png, .svg or .pdf")
    with atomic_path(path) as partial:
        figure.savefig(partial, format=kind)


@torch.inference_mode()
def recognition_figure(engine: BiRNNEngine, samples: Samples, decoding: Decoding) -> Figure:
    """Waveform, spectrogram, CTC path and attention weights, over one axis of time."""
    model, (clip,) = engine.model, engine.encode([samples])
    ((tokens, heard),) = engine.search([clip], [decoding])
    log_probs = torch.from_numpy(heard.frames)
    labels = token_labels(model.vocabulary.pieces(tokens))
    duration_s, end_s = len(samples) / engine.sample_rate, len(log_probs) * engine.frame_s
    heights = [1.2, 2, 1.6] + ([max(2, INCHES_A_TOKEN * len(tokens))] if model.decoder else [])
    figure = Figure(figsize=(max(10, 1.5 * duration_s), sum(heights) + 1), layout="constrained")
    axes = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    figure.suptitle(model.vocabulary.decode(tokens).replace("$", r"\$"), wrap=True)

    axes[0].plot(np.arange(len(samples)) / engine.sample_rate, samples, lw=0.4, rasterized=True)
    axes[0].set(ylabel="waveform")

    draw_spectrogram(axes[1], samples, engine.sample_rate)

    times_s = (np.arange(len(log_probs)) + 0.5) * engine.frame_s
    axes[2].plot(times_s, log_probs[:, BLANK].exp().numpy(), color="0.7", lw=0.8)
    spans, rows = align(log_probs, tokens) or [], itertools.cycle([1.04, 1.14, 1.24])
    for span, token, label, row in zip(spans, tokens, labels, rows, strict=False):
        frames = slice(span.start, span.stop)
        axes[2].bar(times_s[frames], log_probs[frames, token].exp().numpy(), 0.8 * engine.frame_s)
        axes[2].text(times_s[span.start], row, label, size=8, ha="center", parse_math=False)
    axes[2].set(ylabel="CTC path\n(grey: blank)", ylim=(0, 1.4))

    if model.decoder:
        memory, lengths = model.encode(*padded([clip.features]))
        lengths = lengths.to(memory.device)
        weights = model.decoder.teach(memory, lengths, lengths.new_tensor([tokens])).weights[0]
        grid = (0, end_s, len(tokens) + 0.5, -0.5)
        axes[3].imshow(
            weights.cpu().numpy(), "Greys", aspect="auto", extent=grid, interpolation="nearest"
        )
        axes[3].set_yticks(range(len(labels) + 1), [*labels, "(end)"], size=7, parse_math=False)
        axes[3].set(ylabel="attention")
    axes[-1].set(xlabel="seconds", xlim=(0, duration_s))
    return figure


def draw_spectrogram(axes: Axes, samples: Samples, rate: int) -> None:
    import librosa  # which takes seconds, and only some plots need it

    spectrum = librosa.stft(samples, n_fft=rate // 40, hop_length=rate // 100)
    level = librosa.amplitude_to_db(np.abs(spectrum), top_db=_RANGE_DB)
    area = (0, len(samples) / rate, 0, rate / 2000)
    axes.imshow(level, "magma", aspect="auto", origin="lower", extent=area)
    axes.set(ylabel="spectrogram, kHz")


def token_labels(pieces: Sequence[str]) -> list[str]:
    """With their spaces made visible."""
    return [piece.replace(" ", "\u2423") for piece in pieces]
