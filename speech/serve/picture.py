"""The spectrogram that the page shows."""

import base64
from typing import Any

import torch

from speech.audio.framing import Framer
from speech.audio.spectrogram import Spectrogram
from speech.serve.upload import Upload

_RATE, _BANDS, _COLUMNS, _RANGE_DB = 16_000, 80, 1200, 70


def picture(upload: Upload, duration_s: float) -> dict[str, Any]:
    """A mel spectrogram of at most `_COLUMNS` columns, as a byte for each band of each."""
    spectrogram = Spectrogram(_RATE, bands=_BANDS)
    framer = Framer(len(spectrogram.window), len(spectrogram.window) - spectrogram.hop)
    frames = max(1, round(duration_s * _RATE / spectrogram.hop))
    power, done = torch.zeros(min(frames, _COLUMNS), _BANDS), 0
    for block in upload.blocks(_RATE):
        if len(windows := framer.feed(block[:, 0])):
            new = spectrogram.mel_power(torch.from_numpy(windows))
            columns = torch.arange(done, done + len(new)) * len(power) // frames
            power.index_add_(0, columns.clamp(max=len(power) - 1), new)
            done += len(new)
    level = 10 * power.clamp(min=1e-20).log10()
    shades = (1 + (level - level.max().clamp(min=-100)) / _RANGE_DB).clamp(min=0) * 255
    return {"bands": _BANDS, "shades": base64.b64encode(shades.byte().numpy().tobytes()).decode()}
