"""Examples in which every run of words is a wake phrase, so that any phrase can be one later."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from speech.data.phone_manifest import SpokenWord
from speech.models.trigger.config import STEP_S, STRIDE
from speech.models.trigger.model import phrase_batch
from speech.text.phones import Pronunciation
from speech.training.task import TriggerBatch
from speech.training.wake.aligned_scenes import AlignedScenes
from speech.training.wake.near_misses import loosely, near_miss

_PHONES = range(3, 17)
_SAID, _NEAR, _OTHER = 4, 2, 8  # phrases for each scene
_PAUSE_S = 0.15
_AFTER_PAUSE = 20  # times as likely to be chosen, which makes it about three in four
_LOOSE_SHARE = 0.6


class AnyPhraseExamples(AlignedScenes):
    def batch(self, indices: Sequence[int], epoch: int) -> TriggerBatch | None:
        scenes = list(filter(None, map(self.scene, indices)))
        rows, ends, powers = [], [], []
        for scene, power, words in scenes:
            chance, steps = scene.chance, len(power) // STRIDE
            runs = _runs(
                [w for w in words if w.edges_s[-1] < (steps - 1) * STEP_S], chance, _SAID + _NEAR
            )
            meant = runs[:_SAID] + [near_miss(run, chance) for run in runs[_SAID:]]
            while len(meant) < _SAID + _NEAR + _OTHER:
                others = self.rows[int(chance.integers(len(self.rows)))].words
                meant += _runs(others, chance, 1) or [(others[0].phones[: _PHONES[-1]],)]
            rows.append(
                [loosely(p, chance) if chance.random() < _LOOSE_SHARE else p for p in meant]
            )
            ends.append(phrase_ends(words, meant, steps))
            powers.append(power)
        if not rows:
            return None
        return TriggerBatch(torch.stack(powers), *phrase_batch(rows), torch.stack(ends))


def phrase_ends(
    words: Sequence[SpokenWord], phrases: Sequence[Pronunciation], steps: int
) -> Tensor:
    """(steps, phrases): true wherever the phones of a phrase end, within a word too."""
    said = bytes(phone for word in words for phone in word.phones)
    times_s = [edge for word in words for edge in word.edges_s[1:]]
    ends = np.zeros((steps, len(phrases)), bool)
    for column, phrase in enumerate(phrases):
        wanted, place = bytes(phone for word in phrase for phone in word), -1
        while (place := said.find(wanted, place + 1)) >= 0:
            ends[min(steps - 1, int(times_s[place + len(wanted) - 1] / STEP_S)), column] = True
    return torch.from_numpy(ends)


def _runs(
    words: Sequence[SpokenWord], chance: np.random.Generator, count: int
) -> list[Pronunciation]:
    """Runs of up to four words, favouring those like a wake phrase: slow, and after a pause."""
    runs, odds = [], []
    for first, word in enumerate(words):
        apart = not first or word.edges_s[0] - words[first - 1].edges_s[-1] > _PAUSE_S
        phones = 0
        for last in range(first, min(first + 4, len(words))):
            if last > first and words[last].edges_s[0] - words[last - 1].edges_s[-1] > 0.5:
                break
            phones += len(words[last].phones)
            if phones in _PHONES:
                pace_s = min(0.13, (words[last].edges_s[-1] - word.edges_s[0]) / phones + 1e-3)
                runs.append((first, last + 1))
                odds.append(
                    pace_s**2 * (_AFTER_PAUSE if apart else 1) * min(phones, 6) / (last + 1 - first)
                )
    if not runs:
        return []
    chosen = chance.choice(len(runs), count, p=np.array(odds) / sum(odds))
    return [tuple(word.phones for word in words[slice(*runs[index])]) for index in chosen]
