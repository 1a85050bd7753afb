"""Linking the pieces of all windows into speakers, in time and memory that grow with their number.

Pieces are first gathered into many small clusters, which are then merged two at a time. Half the
squared distance between two clusters' means, less what noise explains, is their gap. Unlike a
cosine, it does not shrink when a room or a telephone line adds the same thing to every voice.
Before the merging stops, the clusters are compared again without the effect of their lines.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from speech.transcribe.speakers.diarizer import Piece
from speech.transcribe.speakers.lines import Floats, LineEffect

Labels = NDArray[np.intp]

# Clusters to start from: the first, and more for a long recording, up to the second.
_SEEDS, _MOST_SEEDS, _PIECES_FOR_A_SEED = 24, 200, 8
_SURE_S = 0.5  # a shorter piece is given a speaker, but does not found one
_GAP = 0.06  # the least between speakers. Lower splits a person; higher joins two who sound alike.
_DOUBT = 5  # times its noise is taken from a gap, since alike pieces were chosen for each cluster
# Some noise does not average out: the same word sounds alike each time. So past this weight, about
# two minutes, a cluster is doubted by its share. The limit lets a rare but distinct voice through.
_LONG_WEIGHT, _MOST_DOUBT = 45, 0.45
_TRACK_GAP = 0.05  # added where the segmentation always tells two clusters apart, or taken away
_LINE_MARGIN = 0.02  # added to a gap without the lines' effect, which takes some of the voice too
# A voice drifts as the hour goes on. Clusters that the segmentation takes for one may differ by
# this share of a line's effect, if their size is well over this weight, which is about 40 s.
_DRIFT, _DRIFT_WEIGHT = 0.2, 15
# Where the median gap passes the first, people have their own microphones, and each varies more.
# The excess, up to the second, is taken from a gap. In one room or call it would join people.
_WIDE_GAP, _MOST_EXCESS = 0.4, 0.11
_TRACK_PULL = 0.03  # of the other pieces of a track, on a piece's speaker
_USUAL_NOISE = 0.1  # stands in until a recording shows its own


def speakers_of(pieces: Sequence[Piece], count: int | None) -> list[int]:
    """A number for each piece's speaker. `count` is how many there are, if that is known."""
    if len(pieces) < 2 or count == 1:
        return [0] * len(pieces)
    voices = _Voices(pieces)
    labels = voices.seeded(
        min(_MOST_SEEDS, max(_SEEDS, len(pieces) // _PIECES_FOR_A_SEED)) + (count or 0)
    )
    while (clusters := labels.max() + 1) > (count or 1):
        gaps, sizes = voices.gaps(labels)
        if count:  # small clusters go first, or a cough could take the place of a person
            gaps = np.where(gaps > 0, gaps * np.sqrt(sizes), gaps)
        elif gaps.min() > _GAP and (gaps := voices.unexplained_gaps(labels)).min() > _GAP:
            break
        kept, gone = sorted(divmod(int(gaps.argmin()), clusters))
        labels = np.where(labels == gone, kept, labels - (labels > gone))
        labels = voices.reassigned(labels)
    return voices.reassigned(voices.reassigned(labels, by_track=True), by_track=True).tolist()


class _Voices:
    def __init__(self, pieces: Sequence[Piece]) -> None:
        self._vectors = np.array([piece.vector for piece in pieces], np.float64)
        self._line = LineEffect(pieces)
        self._sureness = np.array([piece.sureness for piece in pieces])
        evidence = np.array([piece.evidence for piece in pieces]).clip(0.01)
        self._weights = self._sureness * evidence
        self._clear_s = np.array([piece.clear_s for piece in pieces]) * evidence
        places = [(piece.channel or 0, piece.window) for piece in pieces]
        self._windows = np.unique(places, axis=0, return_inverse=True)[1]
        self._tracks: Labels = 3 * self._windows + np.array([piece.track for piece in pieces])
        # The variance of a vector of weight one, from neighbours in a track.
        same = np.diff(self._tracks) == 0
        squares = np.square(np.diff(self._vectors, axis=0)).sum(1)
        noises = squares / (1 / self._sureness[1:] + 1 / self._sureness[:-1])
        self._noise = float(np.median([*noises[same], _USUAL_NOISE]))

    def seeded(self, count: int) -> Labels:
        """Each piece with the nearest of some that are far apart, so that no voice is left out."""
        sure = np.flatnonzero(self._clear_s >= min(_SURE_S, np.median(self._clear_s)))
        seeds, likeness = [], np.full(len(sure), -1.0)
        for _ in range(min(count, len(sure))):
            seeds.append(sure[((1 - likeness) * self._weights[sure]).argmax()])
            likeness = np.maximum(likeness, self._vectors[sure] @ self._vectors[seeds[-1]])
        nearest = (self._vectors @ self._vectors[seeds].T).argmax(1)
        return np.unique(nearest, return_inverse=True)[1]

    def gaps(self, labels: Labels, vectors: Floats | None = None) -> tuple[Floats, Floats]:
        """For each pair of clusters: their gap, and a size that is near the smaller one's."""
        shares = self._totals(np.arange(len(labels)), labels)
        weights = shares.sum(0)
        means = shares.T @ (self._vectors if vectors is None else vectors) / weights[:, None]
        products = means @ means.T
        squares = products.diagonal()[:, None] + products.diagonal() - 2 * products
        sizes = 1 / (1 / weights[:, None] + 1 / weights)
        doubts = _DOUBT * self._noise / sizes / 2
        by_share = np.minimum(doubts * weights.sum() / _LONG_WEIGHT, _MOST_DOUBT)
        gaps = squares / 2 - np.maximum(doubts, by_share)
        together, apart = self._meetings(labels)
        gaps += _TRACK_GAP * (apart - together) / (apart + together + 1)
        np.fill_diagonal(gaps, np.inf)
        return gaps, sizes

    def unexplained_gaps(self, labels: Labels) -> Floats:
        """The gaps, less what a change of line, drift or the recording's variety explains."""
        gaps, sizes = self.gaps(labels)
        on_any_line = self.gaps(labels, self._line.removed(self._vectors))[0] + _LINE_MARGIN
        together, apart = self._meetings(labels)
        long = sizes**2 / (sizes**2 + _DRIFT_WEIGHT**2)
        drift = _DRIFT * self._line.variance * long * together / (together + apart + 1)
        drift *= len(gaps) > 2  # to take two alike people for one would undo a whole interview
        excess = np.clip(np.median(gaps[np.isfinite(gaps)]) - _WIDE_GAP, 0, _MOST_EXCESS)
        least: Floats = np.minimum(on_any_line - drift, gaps - excess / (1 + apart))
        return least

    def reassigned(self, labels: Labels, *, by_track: bool = False) -> Labels:
        """Each piece with its nearest cluster, unless that would leave one empty."""
        shares = self._totals(np.arange(len(labels)), labels)
        sums = shares.T @ self._vectors
        scores = self._vectors @ sums.T / np.linalg.norm(sums, axis=1).clip(1e-9)
        if by_track:
            track = self._totals(self._tracks, labels)[self._tracks]
            scores *= self._sureness[:, None]
            scores += _TRACK_PULL * np.tanh(track - shares)
        nearest: Labels = scores.argmax(1)
        return nearest if len(np.unique(nearest)) == len(sums) else labels

    def _meetings(self, labels: Labels) -> tuple[Floats, Floats]:
        """How much each pair of clusters shares a window: in one track, and in different ones."""
        tracks, windows = (
            np.sqrt(self._totals(of, labels)) for of in (self._tracks, self._windows)
        )
        together = tracks.T @ tracks
        return together, windows.T @ windows - together

    def _totals(self, groups: Labels, labels: Labels) -> Floats:
        """The weight of each cluster's pieces in each group, (groups, clusters)."""
        totals = np.zeros((groups.max() + 1, labels.max() + 1))
        np.add.at(totals, (groups, labels), self._weights)
        return totals
