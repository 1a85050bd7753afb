"""Who speaks within ten seconds, by pyannote's segmentation model (Plaquet and Bredin, 2023)."""

import numpy as np
from numpy.typing import NDArray

from speech.audio.resampling import Samples
from speech.models.speaker.onnx_files import open_onnx

RATE = 16_000
STEP = 160  # samples for each entry of a mask
WINDOW_STEPS = 1000
Mask = NDArray[np.bool_]

_REPOSITORY = "onnx-community/pyannote-segmentation-3.0"
_HOP, _FIELD = 270, 991  # of the model's frames, in samples
# The model's classes: nobody, each of three voices, and each pair of them.
_VOICES = np.array(
    [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], bool
)


class Segmenter:
    def __init__(self, threads: int) -> None:
        self._session = open_onnx(_REPOSITORY, threads)

    def __call__(self, windows: Samples) -> Mask:
        """(B, samples) to (B, steps, 3): when each of three voices speaks, in no fixed order."""
        classes = self._session.run(None, {"input_values": windows[:, None]})[0].argmax(2)
        centres = (np.arange(WINDOW_STEPS) + 0.5) * STEP
        frames = np.rint((centres - _FIELD / 2) / _HOP).astype(int).clip(0, classes.shape[1] - 1)
        return _VOICES[classes[:, frames]]
