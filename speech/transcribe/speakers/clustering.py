"""Linking the voices of all windows into speakers."""

from collections.abc import Sequence

import numpy as np

from speech.transcribe.speakers.diarizer import Piece

_FARTHEST = 0.7  # the cosine distance beyond which two voices are different speakers


def speakers_of(pieces: Sequence[Piece], count: int | None) -> list[int]:
    """A number for each piece's speaker. `count` is how many there are, if that is known."""
    from scipy.cluster.hierarchy import fcluster, linkage

    keys = [(piece.channel or 0, piece.window, piece.track) for piece in pieces]
    if len(set(keys)) < 2:
        return [0] * len(pieces)
    tracks = np.unique(keys, axis=0, return_inverse=True)[1]
    sums = np.zeros((tracks.max() + 1, len(pieces[0].vector)))
    np.add.at(sums, tracks, [piece.vector * (piece.clear_s + 0.01) for piece in pieces])
    tree = linkage(sums, "average", "cosine")
    labels = fcluster(tree, count, "maxclust") if count else fcluster(tree, _FARTHEST, "distance")
    return labels[tracks].tolist()
