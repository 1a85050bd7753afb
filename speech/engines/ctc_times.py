"""Times for written words, from a CTC head's frames."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import fuzz
from torch import Tensor

from speech.audio.resampling import Samples
from speech.audio.vad import runs
from speech.decoding.ctc import BLANK, collapse
from speech.decoding.placement import Frames, Place, place
from speech.text.normalizers import basic
from speech.text.spoken import readings
from speech.text.vocabulary import UNKNOWN, Vocabulary

# These were fitted to one synthetic voice, and to model-labelled times of real speech.
_LEAD_S = 0.015  # from a word's start to its first token
_USUAL_TAIL_S, _LONGEST_TAIL_S = 0.16, 0.4  # from its last token to its end
_BELOW_PEAK_DB, _ABOVE_FLOOR_DB = 30, 7  # either is quiet
LEVEL_S = 0.01
_BRIEF_STEPS, _PAUSE_STEPS = 4, 12
_UNHEARD_WORD_S = 0.06

_Span = tuple[float, float]


@dataclass(frozen=True)
class Sound:
    """What a BiRNN needs of a clip to time its words."""

    features: Tensor
    levels_db: Samples  # of each 10 ms

    @classmethod
    def of(cls, features: Tensor, samples: Samples, rate: int) -> "Sound":
        return cls(features, levels_db(samples, rate))


def levels_db(samples: Samples, rate: int) -> Samples:
    """Of each 10 ms."""
    step = round(rate * LEVEL_S)
    steps = np.pad(samples, (0, -len(samples) % step), "wrap").reshape(-1, step)
    levels: Samples = 10 * np.log10(steps.var(1) + 1e-12)
    return levels


@dataclass(frozen=True)
class CtcFrames:
    """What a CTC head made of a clip."""

    frames: Frames
    levels_db: Samples
    vocabulary: Vocabulary
    frame_s: float

    @property
    def text(self) -> str:
        return self.vocabulary.decode(collapse(self.frames.argmax(1).tolist()))

    @cached_property
    def sounds_s(self) -> NDArray[np.floating]:
        """When each token came. One counts even if the head cannot tell which it is."""
        sounding = self.frames[:, BLANK] < np.log(0.5)
        tokens = (self.frames[:, BLANK + 1 :].argmax(1) + 1) * sounding
        return np.flatnonzero(sounding & (np.diff(tokens, prepend=0) != 0)) * self.frame_s

    def find(self, words: Sequence[str]) -> list[Place | None]:
        return place(self.frames, self.spell(words))

    def spell(self, words: Sequence[str]) -> list[list[int]]:
        """The tokens of each word. One that can be said in several ways gets the nearest."""
        text = self.text

        def nearest(ways: list[str]) -> str:
            if len(ways) == 1:
                return ways[0]
            return max(ways, key=lambda way: fuzz.partial_ratio(way, text))

        return [self.vocabulary.encode(nearest(self._ways(word))) for word in words]

    def _ways(self, word: str) -> list[str]:
        """English readings have no accents or vowel signs, which another language's model knows."""
        written = basic(word)
        if not written.isascii() and UNKNOWN not in self.vocabulary.encode(written):
            return [written]
        return readings(word)

    def spans(self, places: Sequence[Place | None]) -> list[_Span]:
        """The start and end of each word. Those with no place share the gap that they fall in."""
        length_s, found = len(self.frames) * self.frame_s, [where for where in places if where]
        starts_s = [max(0, where.first * self.frame_s - _LEAD_S) for where in found]
        ends_s = map(self._end_s, found, [*starts_s[1:], length_s])
        known = [(0.0, 0.0), *zip(starts_s, ends_s, strict=True), (length_s, length_s)]
        spans: list[_Span] = []
        done = 0
        for is_placed, run in itertools.groupby(places, bool):
            count = len(list(run))
            if is_placed:
                spans += known[done + 1 : done + 1 + count]
                done += count
                continue
            from_s, until_s = known[done][1], known[done + 1][0]
            if inside_s := [at_s for at_s in self.sounds_s.tolist() if from_s <= at_s < until_s]:
                from_s, until_s = inside_s[0], min(until_s, inside_s[-1] + _USUAL_TAIL_S)
            elif done:
                until_s = min(until_s, from_s + count * _UNHEARD_WORD_S)
            elif found:
                from_s = max(from_s, until_s - count * _UNHEARD_WORD_S)
            spans += itertools.pairwise(np.linspace(from_s, until_s, count + 1).tolist())
        return spans

    def _end_s(self, where: Place, next_s: float) -> float:
        first_s, last_s = where.first * self.frame_s, (where.last + 1) * self.frame_s
        return word_end_s(self.levels_db, first_s, last_s, next_s)


def word_end_s(levels: Samples, first_s: float, last_s: float, next_s: float) -> float:
    """CTC marks only where a token begins, so a word goes on until quiet or the next word.

    Its tokens' frames run from `first_s` to `last_s`.
    """
    last_s, reach = min(next_s, last_s), round(_LONGEST_TAIL_S / LEVEL_S)
    first, last, stop = (round(time_s / LEVEL_S) for time_s in (first_s, last_s, next_s))
    if last >= min(stop, len(levels)):
        return next_s
    floor_db = levels[max(0, first - 4 * reach) : last + 4 * reach].min()
    quiet_db = max(levels[first : last + 1].max() - _BELOW_PEAK_DB, floor_db + _ABOVE_FLOOR_DB)
    for start, end in runs(levels[last : min(stop, last + 2 * reach)] < quiet_db):
        # A brief hush is a consonant's closure, unless the next word follows it.
        closes = last + end >= stop - _BRIEF_STEPS and end - start >= _BRIEF_STEPS
        if start <= reach and (closes or end - start >= _PAUSE_STEPS):
            return last_s + start * LEVEL_S
    return next_s if next_s - last_s <= _LONGEST_TAIL_S else last_s + _USUAL_TAIL_S
