"""Scenes of speech whose phones have known times."""

import math
from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

from speech.data.phone_manifest import Aligned, SpokenWord, read_aligned
from speech.data.screening import Rejects, screen
from speech.errors import AudioError
from speech.notices import Notice
from speech.training.batching import seed_for
from speech.training.wake.scenes import FRAMES_PER_S, Scene, Scenery

_MARGIN_S = 0.25  # of a recording's own quiet that is kept around its words


def usable_rows(path: Path, rejects: Rejects) -> list[Aligned]:
    rows = read_aligned(path)
    usable = {utterance.id for utterance in screen((row.utterance for row in rows), rejects)}
    rows = [row for row in rows if row.words and row.utterance.id in usable]
    if not rows:
        raise rejects.nothing_usable(path, "it has no words")
    return rows


class AlignedScenes:
    """As many scenes as the speech would fill. Each opens with its own utterance."""

    def __init__(self, rows: Sequence[Aligned], scenery: Scenery) -> None:
        self.rows, self._scenery = rows, scenery
        self._voices = [row.utterance for row in rows]
        length_s = scenery.config.length_s
        self._firsts = [row for row in rows for _ in range(math.ceil(_span_s(row) / length_s))]
        self.names: Sequence[str] = [row.utterance.id for row in self._firsts]
        self.sizes: Sequence[float] = [length_s] * len(self._firsts)
        self.digest = f"{seed_for([(row.utterance.id, row.words) for row in rows]):x}"

    def scene(self, index: int) -> tuple[Scene, Tensor, list[SpokenWord]] | None:
        """A scene, its mel power, and its words at their times in it. The last may run past it."""
        scene, row, words = Scene(self._scenery), self._firsts[index], []
        if scene.chance.random() < 0.3:
            scene.pause(0, 1.2)
        try:
            while scene.room_s > 0.4:
                words += self._place(scene, row)
                scene.pause(0, 0.5)
                row = self._firsts[scene.chance.integers(len(self._firsts))]
            return scene, scene.power(self._voices), words
        except AudioError as error:
            Notice("left_out", f"left out of its batch: {error}").log()
            return None

    def _place(self, scene: Scene, row: Aligned) -> list[SpokenWord]:
        words, levels = row.words, self._scenery.levels(row.utterance)
        spare_s = _span_s(row) - scene.room_s
        # Both ends of an utterance are drawn often, since a wake phrase is like them.
        from_s = words[0].edges_s[0] + min(spare_s, (spare_s + 4) * scene.chance.random() - 2)
        first = max(0, sum(word.edges_s[0] <= from_s for word in words) - 1)
        start_s = max(words[first].edges_s[0] - _MARGIN_S, 0)
        if first:
            start_s = max(start_s, words[first - 1].edges_s[-1])
        start = min(round(start_s * FRAMES_PER_S), len(levels) - 1)
        stop = max(start + 1, round((words[-1].edges_s[-1] + _MARGIN_S) * FRAMES_PER_S))
        at_s, stretch = scene.add(levels[start:stop])
        return [
            SpokenWord(word.phones, edges)
            for word in words[first:]
            if (edges := tuple(at_s + (edge - start_s) * stretch for edge in word.edges_s))[0]
            < self._scenery.config.length_s
        ]


def _span_s(row: Aligned) -> float:
    return max(0.01, row.words[-1].edges_s[-1] - row.words[0].edges_s[0])
