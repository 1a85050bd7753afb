"""Following the language of a recording, which may change at any pause.

A clip whose language the model is sure of is evidence against every other. The languages chosen are
the cheapest path through the clips, where a change of language has a cost of its own.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from speech.audio.vad import FRAME_S, frames_in, runs
from speech.engines.engine import Engine
from speech.engines.options import Options
from speech.formats.segments import Word
from speech.runtime.device import in_halves
from speech.transcribe.chunking import Chunk
from speech.transcribe.recognition import encode_chunks

# Evidence is the log-odds of a clip's likeliest language, for each second of speech. An accent or
# a related language often gives the wrong one odds of 4 to 1, so only what is beyond that counts.
_DOUBT, _MOST_EVIDENCE, _MOST_WEIGHT_S = math.log(4), 3.0, 6.0
# So a new language takes over 3 s of clear speech, and one that was heard before over 1.3 s.
_NEW_COST, _KNOWN_COST = 9.0, 4.0
_VOTE_WEIGHT = 1e-3  # the probabilities themselves decide where the evidence does not
_RIVAL = 0.1  # a second language this likely may be that of a part of the chunk
_LEAST_MIXED_S = 12.0  # a shorter chunk seldom holds enough of two new languages
_PAUSE = frames_in(0.25)  # between utterances
# The edges of a longer run of clips are heard alone too. The bulk of a clip outvotes them.
_LEAST_PROBED_S, _EDGE = 20.0, frames_in(3.0)


@dataclass(frozen=True)
class Clip:
    """An encoded chunk, and the probability of each language in it."""

    chunk: Chunk
    encoded: Any
    odds: dict[str, float]

    @cached_property
    def ranked(self) -> list[str]:
        return sorted(self.odds, key=self.odds.__getitem__, reverse=True)

    def cost(self, language: str) -> float:
        speech_s = float(self.chunk.probabilities.sum()) * FRAME_S
        best = min(max(self.odds[self.ranked[0]], 0.5), 1 - 1e-6)
        evidence = min(max(math.log(best / (1 - best)) - _DOUBT, 0), _MOST_EVIDENCE)
        against = evidence * min(speech_s, _MOST_WEIGHT_S) * (language != self.ranked[0])
        return against + _VOTE_WEIGHT * speech_s * (1 - self.odds.get(language, 0))


Spoken = tuple[Clip, str]  # a clip in one language, and that language
Examine = Callable[[Sequence[Chunk]], list[Clip]]


def examine(engine: Engine[Any], chunks: Sequence[Chunk], options: Options) -> list[Clip]:
    encoded = encode_chunks(engine, chunks, options)
    if options.language:
        odds = [{options.language: 1.0}] * len(chunks)
    else:
        odds = in_halves(engine.detect_language, encoded)
    return list(map(Clip, chunks, encoded, odds))


class Follower:
    """What is known of the languages of one recording or stream."""

    def __init__(self, given: str | None) -> None:
        self._given = given
        self._current: dict[int | None, str] = {}  # of each channel
        self._spoken_s: defaultdict[str, float] = defaultdict(float)
        # A related language is always somewhat likely, so each look for one raises its bar.
        self._rival_bars: dict[str, float] = {}

    @property
    def commonest(self) -> str | None:
        return max(self._spoken_s, key=self._spoken_s.__getitem__, default=self._given)

    def note(self, language: str, words: Sequence[Word], channel: int | None = None) -> None:
        """Only words bind what follows, and not a language that was guessed from noise."""
        if words:
            self._current[channel] = language
            self._spoken_s[language] += sum(word.end - word.start for word in words)

    def likeliest(self, clip: Clip) -> str:
        return self._path([clip], self._current.get(None))[0]

    def divide(
        self, clips: Sequence[Clip], channels: Sequence[int | None], again: Examine
    ) -> list[list[Spoken]]:
        """Each clip as one or more clips of one language each."""
        # A channel with little speech, such as a listener's, takes the language of the others.
        usual = self.commonest or (_cheapest(clips) if len(set(channels)) > 1 else None)
        found: dict[int, list[Spoken]] = {}
        for channel in dict.fromkeys(channels):
            own = [index for index, each in enumerate(channels) if each == channel]
            start = self._current.get(channel, usual)
            parts = self._divide([clips[index] for index in own], start, again)
            found.update(zip(own, parts, strict=True))
        return [found[index] for index in range(len(clips))]

    def _divide(self, clips: list[Clip], start: str | None, again: Examine) -> list[list[Spoken]]:
        """Only clips that may hold a change are encoded again, an utterance at a time."""
        path = self._path(clips, start)
        whole = [[spoken] for spoken in zip(clips, path, strict=True)]
        if len(clips[0].odds) == 1:
            return whole
        several = len({*path, *self._spoken_s}) > 1
        rivals = [self._rivals(clip, language) for clip, language in zip(clips, path, strict=True)]
        doubtful = [several or bool(found) for found in rivals]
        if sum(clip.chunk.duration_s for clip in clips) >= _LEAST_PROBED_S:
            # Elsewhere a change shows in the neighbouring clip.
            doubtful[-1] = doubtful[-1] or _differs(_tail(clips[-1].chunk), path[-1], again)
            if not self._spoken_s:
                doubtful[0] = doubtful[0] or _differs(_head(clips[0].chunk), path[0], again)

        cuts = [_cuts(c.chunk) if doubt else [] for c, doubt in zip(clips, doubtful, strict=True)]
        parts = _cut(clips, cuts, again)
        fine = self._path(list(itertools.chain(*parts)), start, path)
        for language, probability in (rival for found in rivals for rival in found.items()):
            self._rival_bars[language] = max(2 * probability, self._rival_bars.get(language, 0))

        if len(set(fine)) == 1 == len(set(path)):  # and whole clips name it more surely
            return whole
        rest = iter(fine)
        languages = [list(itertools.islice(rest, len(own))) for own in parts]
        changes = [
            [
                cut
                for cut, pair in zip(own, itertools.pairwise(said), strict=True)
                if pair[0] != pair[1]
            ]
            for own, said in zip(cuts, languages, strict=True)
        ]
        return [
            list(zip(own, (language for language, _ in itertools.groupby(said)), strict=True))
            for own, said in zip(_cut(clips, changes, again), languages, strict=True)
        ]

    def _rivals(self, clip: Clip, language: str) -> dict[str, float]:
        others = set(clip.ranked[:2]) - {language}
        if clip.chunk.duration_s < _LEAST_MIXED_S:
            return {}
        return {o: clip.odds[o] for o in others if clip.odds[o] >= self._rival_bars.get(o, _RIVAL)}

    def _path(
        self, clips: Sequence[Clip], start: str | None, heard: Sequence[str] = ()
    ) -> list[str]:
        known = {*self._spoken_s, *heard, *filter(None, [start])}
        found = _viterbi(clips, start, known)
        return _viterbi(clips, start, known | set(found)) if len(set(found)) > 1 else found


def _viterbi(clips: Sequence[Clip], start: str | None, known: set[str]) -> list[str]:
    languages = sorted(_candidates(clips) | known)
    change = {each: _KNOWN_COST if each in known else _NEW_COST for each in languages}
    best = {each: (change[each] * (start not in (each, None)), list[str]()) for each in languages}
    for clip in clips:
        least, cheapest = min(best.values())
        best = {each: min(best[each], (least + change[each], cheapest)) for each in languages}
        best = {each: (cost + clip.cost(each), [*way, each]) for each, (cost, way) in best.items()}
    return min(best.values())[1]


def _cheapest(clips: Sequence[Clip]) -> str:
    return min(sorted(_candidates(clips)), key=lambda each: sum(c.cost(each) for c in clips))


def _candidates(clips: Iterable[Clip]) -> set[str]:
    return {language for clip in clips for language in clip.ranked[:2]}


def _differs(edge: Chunk, language: str, again: Examine) -> bool:
    return again([edge])[0].cost(language) > _KNOWN_COST / 2


def _head(chunk: Chunk) -> Chunk:
    return chunk.before(_EDGE)


def _tail(chunk: Chunk) -> Chunk:
    return chunk.after(max(0, len(chunk.speech) - _EDGE))


def _cuts(chunk: Chunk) -> list[int]:
    """The middle frame of each pause between utterances."""
    utterances = runs(chunk.speech, _PAUSE - 1)
    return [(before[1] + after[0]) // 2 for before, after in itertools.pairwise(utterances)]


def _cut(clips: Sequence[Clip], cuts: Sequence[list[int]], again: Examine) -> list[list[Clip]]:
    """Each clip in parts. One with no cuts keeps its encoding."""
    chunks = []
    for clip, own in zip(clips, cuts, strict=True):
        if own:
            whole = clip.chunk
            chunks += [whole.before(b).after(a) for a, b in itertools.pairwise([0, *own])]
            chunks.append(replace(whole.after(own[-1]), overlaps_next=whole.overlaps_next))
    parts = iter(again(chunks) if chunks else [])
    return [
        list(itertools.islice(parts, len(own) + 1)) if own else [clip]
        for clip, own in zip(clips, cuts, strict=True)
    ]
