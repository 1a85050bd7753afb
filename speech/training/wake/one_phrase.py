"""Examples for a single phrase: recordings of it and of other things, laid over backgrounds."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from speech.data.manifest import Utterance, read_manifest
from speech.data.screening import Rejects, screen
from speech.errors import AudioError, SpeechError
from speech.models.trigger.config import STEP_S, STRIDE
from speech.models.trigger.model import phrase_batch
from speech.models.trigger.phrase import Phrase
from speech.notices import Notice
from speech.text.normalizers import basic
from speech.training.batching import seed_for
from speech.training.task import TriggerBatch
from speech.training.wake.scenes import FRAMES_PER_S, Frames, Scene, Scenery

_SAID_SHARE = 0.35
_SPEECH_RANGE_DB = 30  # below the loudest frame
_ABOVE_QUIET_DB = 10
_MARGIN_FRAMES = 20
_LONGEST_GAP_FRAMES = 50  # within a phrase; a sound further off is a click or a breath


class OnePhraseExamples:
    """A recording whose text is the phrase is a positive."""

    def __init__(
        self, path: Path, phrase: Phrase, scenery: Scenery, rejects: Rejects, count: int
    ) -> None:
        self._phrase, self._scenery = phrase, scenery
        self._said: list[Utterance] = []
        self._others: list[Utterance] = []
        wanted = basic(phrase.text)
        for utterance in screen(read_manifest(path), rejects):
            if (text := basic(utterance.text)) == wanted:
                self._said.append(utterance)
            elif f" {wanted} " in f" {text} ":
                rejects.add("with the phrase at an unknown time among other words", utterance.id)
            else:
                self._others.append(utterance)
        if not self._said or not self._others:
            lacking = "is something else" if self._said else f"is {phrase.text!r}"
            raise SpeechError(f"{path} has no usable recording whose text {lacking}")
        every = self._said + self._others
        self.names: Sequence[str] = [f"scene {number}" for number in range(count)]
        self.sizes: Sequence[float] = [scenery.config.length_s] * count
        self.digest = f"{seed_for([(u.id, u.text, round(u.duration_s, 1)) for u in every]):x}"

    def batch(self, indices: Sequence[int], epoch: int) -> TriggerBatch | None:
        try:
            powers, ends = zip(*(self._scene() for _ in indices), strict=True)
        except AudioError as error:
            Notice("left_out", f"a batch was left out: {error}").log()
            return None
        phrases = phrase_batch([[self._phrase.words]] * len(powers))
        return TriggerBatch(torch.stack(powers), *phrases, torch.stack(ends))

    def _scene(self) -> tuple[Tensor, Tensor]:
        scene, steps = Scene(self._scenery), self._scenery.frames // STRIDE
        chance, ends = scene.chance, torch.zeros(steps, 1, dtype=torch.bool)
        scene.pause(0, 1)
        while scene.room_s > 0.6:
            if chance.random() < _SAID_SHARE:
                levels = self._scenery.levels(self._said[chance.integers(len(self._said))])
                first, last = spoken_part(levels)
                start = max(0, first - _MARGIN_FRAMES)
                at_s, stretch = scene.add(levels[start : last + _MARGIN_FRAMES])
                end_s = at_s + (last - start) / FRAMES_PER_S * stretch
                ends[min(steps - 1, int(end_s / STEP_S))] = True
            else:
                levels = self._scenery.levels(self._others[chance.integers(len(self._others))])
                spare = max(0, len(levels) - self._scenery.frames // 2)
                scene.add(levels[chance.integers(spare + 1) :][: self._scenery.frames // 2])
            scene.pause(0.02, 0.7)
        return scene.power(self._others), ends


def spoken_part(levels: Frames) -> tuple[int, int]:
    """The frames at which the sound around the loudest one starts and stops."""
    level_db = 10 * np.log10(np.exp(levels.astype(np.float64)).sum(1))
    floor_db = max(level_db.max() - _SPEECH_RANGE_DB, np.percentile(level_db, 10) + _ABOVE_QUIET_DB)
    loud = np.flatnonzero(level_db >= min(floor_db, level_db.max() - _ABOVE_QUIET_DB))
    runs = np.split(loud, np.flatnonzero(np.diff(loud) > _LONGEST_GAP_FRAMES) + 1)
    run = max(runs, key=lambda frames: (10 ** (level_db[frames] / 20)).sum())
    return int(run[0]), int(run[-1]) + 1
