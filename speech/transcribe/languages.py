"""Following the language of a recording, which may change at any pause.

A clip whose language the model is sure of is evidence against every other. The languages chosen are
the cheapest path through the clips, where a change of language has a cost of its own.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from speech.audio.endpointing import Endpointer
from speech.audio.vad import FRAME_S
from speech.engines.scheduled import EncodedClip
from speech.formats.segments import Word
from speech.transcribe.chunking import Chunk

# Evidence is the log-odds of a clip's likeliest language, for each second of speech. An accent or
# a related language often gives the wrong one odds of 4 to 1, so only what is beyond that counts.
_DOUBT, _MOST_EVIDENCE = math.log(4), 3.0
_CHANGE_COST = 6.0  # so a change takes over 2 s of clear speech, and a short reply makes none
_VOTE_WEIGHT = 1e-3  # the probabilities themselves decide where the evidence does not
# A second language this likely may be that of a part of the chunk. Lower finds more changes, and
# encodes more accented speech twice.
_RIVAL = 0.02
_LIKELY = 0.2
_UTTERANCES = Endpointer(pause_s=0.25)


@dataclass(frozen=True)
class Examined:
    """An encoded chunk, and the probability of each language in it."""

    chunk: Chunk
    encoded: EncodedClip
    odds: dict[str, float] = field(default_factory=dict)

    @cached_property
    def ranked(self) -> list[str]:
        return sorted(self.odds, key=self.odds.__getitem__, reverse=True)

    @property
    def likely(self) -> list[str]:
        return [language for language in self.ranked[:3] if self.odds[language] >= _LIKELY]

    def cost(self, language: str) -> float:
        speech_s = float(self.chunk.probabilities.sum()) * FRAME_S
        best = min(max(self.odds[self.ranked[0]], 0.5), 1 - 1e-6)
        evidence = min(max(math.log(best / (1 - best)) - _DOUBT, 0), _MOST_EVIDENCE)
        against = evidence * speech_s * (language != self.ranked[0])
        return against + _VOTE_WEIGHT * speech_s * (1 - self.odds.get(language, 0))


class Spoken(NamedTuple):
    clip: Examined
    language: str


class LanguageFollower:
    """What is known of the languages of one recording or stream."""

    def __init__(self, given: str | None) -> None:
        self._given = given
        self._current: dict[int | None, str] = {}  # of each channel
        self._spoken_s: defaultdict[str, float] = defaultdict(float)

    @property
    def commonest(self) -> str | None:
        return max(self._spoken_s, key=self._spoken_s.__getitem__, default=self._given)

    def note(self, language: str, words: Sequence[Word], channel: int | None = None) -> None:
        """Only words bind what follows, and not a language that was guessed from noise."""
        if words:
            self._current[channel] = language
            self._spoken_s[language] += sum(word.end - word.start for word in words)

    def languages(self, clips: Sequence[Examined]) -> list[str]:
        """That of each of the next clips."""
        if self._given:
            return [self._given] * len(clips)
        channels = [clip.chunk.channel for clip in clips]
        # A channel with little speech, such as a listener's, takes the language of the others.
        usual = self.commonest or (_cheapest(clips) if len(set(channels)) > 1 else None)
        paths: dict[int | None, Iterator[str]] = {}
        for channel in set(channels):
            own = [clip for clip in clips if clip.chunk.channel == channel]
            paths[channel] = iter(_viterbi(own, self._current.get(channel, usual)))
        return [next(paths[channel]) for channel in channels]

    def parts_to_examine(self, clips: Sequence[Examined]) -> list[list[Chunk]]:
        """For each clip that may hold a change of language, its utterances."""
        languages = self.languages(clips)
        several = len({*languages, *self._spoken_s}) > 1
        return [
            _utterances(clip.chunk) if several or _has_rival(clip, language) else []
            for clip, language in zip(clips, languages, strict=True)
        ]

    def assign(self, clips: Sequence[Examined], parts: Sequence[list[Examined]]) -> list[Spoken]:
        """The clips with their languages. One whose `parts` differ in it is replaced by them.

        The others stay whole, since a longer clip names its language more surely.
        """
        pieces = [own or [clip] for clip, own in zip(clips, parts, strict=True)]
        found, kept = iter(self.languages(list(itertools.chain(*pieces)))), []
        for clip, own in zip(clips, pieces, strict=True):
            kept += own if len({next(found) for _ in own}) > 1 else [clip]
        return list(map(Spoken, kept, self.languages(kept)))


def _has_rival(clip: Examined, language: str) -> bool:
    return any(clip.odds[other] >= _RIVAL for other in clip.ranked[:2] if other != language)


def _utterances(chunk: Chunk) -> list[Chunk]:
    pairs = itertools.pairwise(_UTTERANCES.utterances(chunk.speech))
    cuts = [(before.end + after.start) // 2 for before, after in pairs]
    parts = [chunk.before(stop).after(start) for start, stop in itertools.pairwise([0, *cuts])]
    return [*parts, chunk.after(cuts[-1])] if cuts else []


def _viterbi(clips: Sequence[Examined], start: str | None) -> list[str]:
    languages = sorted(_candidates(clips) | {start} if start else _candidates(clips))
    best = {each: (_CHANGE_COST * (start not in (each, None)), list[str]()) for each in languages}
    for clip in clips:
        least, cheapest = min(best.values())
        best = {each: min(best[each], (least + _CHANGE_COST, cheapest)) for each in languages}
        best = {each: (cost + clip.cost(each), [*way, each]) for each, (cost, way) in best.items()}
    return min(best.values())[1]


def _cheapest(clips: Sequence[Examined]) -> str:
    return min(sorted(_candidates(clips)), key=lambda each: sum(c.cost(each) for c in clips))


def _candidates(clips: Iterable[Examined]) -> set[str]:
    return {language for clip in clips for language in clip.ranked[:2]}
