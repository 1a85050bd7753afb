"""Comparing voices whatever line or microphone carries them.

Some pieces are heard again in a telephone's band. That moves their vectors in a few directions,
much the same ones as a change of microphone does, and those directions are shrunk. It is
within-class covariance normalisation (Hatch et al., 2006), learnt from the recording itself.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from speech.transcribe.speakers.diarizer import Piece

Floats = NDArray[np.float64]

_FLOOR = 0.004  # a direction of less variance is hardly shrunk. Lower also loses more of the voice.


class LineEffect:
    def __init__(self, pieces: Sequence[Piece]) -> None:
        size = len(pieces[0].vector)
        twice = [(it, it.by_telephone) for it in pieces if it.by_telephone is not None]
        shifts = np.array([it.vector - other for it, other in twice], np.float64).reshape(-1, size)
        weights = np.array([it.sureness for it, _ in twice])
        variances, directions = np.linalg.eigh(shifts.T * (weights / weights.sum()) @ shifts)
        self._whitening = directions / np.sqrt(variances + _FLOOR)
        self.variance = float(variances.sum())  # less if the recording is itself a call

    def removed(self, vectors: Floats) -> Floats:
        """(pieces, size), of length one."""
        whitened = vectors @ self._whitening
        lengths: Floats = np.linalg.norm(whitened, axis=1, keepdims=True)
        return whitened / lengths.clip(1e-9)
