"""Tying a text to a recording where both have the same letters, so that searches stay small."""

import bisect
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from speech.text.script import Written
from speech.transcribe.aligning.hearing import Hearing, Match

_REACH = 6  # letters that must agree on each side of a word's start, to make it a seed
_MOST_PLACES = 8  # tried for a seed that is heard many times
_JUMP_COST = 4  # in seeds: fewer in a row, away from the others, agree by chance
_BAND, _NEAR = 16, 400  # letters of drift, and of distance, within which a seed continues a run
_FEWEST_WORDS = 12  # between anchors
# Letters times seconds in one search, which bounds its memory. Audio has a cost with no text too.
_MOST_AREA, _AUDIO_LETTERS = 200_000, 100
_MOST_PAIRS = 10**10  # of letters, for an edit distance, which bounds its time
_FASTEST_LETTERS_PER_S, _SPARE_LETTERS = 30, 400


class _Link(NamedTuple):
    score: float
    word: int
    written_at: int
    heard_at: int
    before: "_Link | None"


def match_all(words: Sequence[Written], hearing: Hearing, duration_s: float) -> list[Match | None]:
    spellings = [hearing.spelling(word.text) for word in words]
    edges = [(0, 0.0), *anchors(spellings, hearing), (len(words), duration_s)]
    sizes = [len(spelling) + 1 for spelling in spellings]
    matches: list[Match | None] = [None] * len(words)

    def search(chosen: list[int], start_s: float, stop_s: float) -> None:
        if not chosen:
            return
        chosen = _sayable(chosen, sizes, stop_s - start_s)
        reach_s = _MOST_AREA / (sum(sizes[index] for index in chosen) + _AUDIO_LETTERS)
        if stop_s - start_s <= reach_s:
            found = hearing.match([words[index] for index in chosen], start_s, stop_s)
            for index, match in zip(chosen, found, strict=True):
                matches[index] = match
        elif len(chosen) <= 4 * _FEWEST_WORDS:  # beside a long passage that the text lacks
            reach_s = min(reach_s, stop_s - start_s) / 2
            own = [words[index] for index in chosen]
            early = hearing.match(own, start_s, start_s + reach_s)
            late = hearing.match(own, stop_s - reach_s, stop_s)
            gains = (_confidence(a) - _confidence(b) for a, b in zip(early, late, strict=True))
            middle = int(np.argmax(list(itertools.accumulate(gains, initial=0.0))))
            for index, match in zip(chosen, early[:middle] + late[middle:], strict=True):
                matches[index] = match
        else:
            middle, at_s = _likeliest_cut([spellings[i] for i in chosen], hearing, start_s, stop_s)
            search(chosen[:middle], start_s, at_s)
            search(chosen[middle:], at_s, stop_s)

    for (first, start_s), (last, stop_s) in itertools.pairwise(edges):
        search(list(range(first, last)), start_s, stop_s)
    return matches


def _confidence(match: Match | None) -> float:
    return match.confidence if match else 0


def _likeliest_cut(
    spellings: Sequence[str], hearing: Hearing, start_s: float, stop_s: float
) -> tuple[int, float]:
    """A word near the middle and its time, where so much is misheard that there is no anchor."""
    first, stop = np.searchsorted(np.fmax.accumulate(hearing.cuts_s), [start_s, stop_s])
    starts, count = list(itertools.accumulate(map(len, spellings), initial=0)), len(spellings)
    cuts = [(0, count // 2, (start_s + stop_s) / 2)]
    if starts[-1] * int(stop - first) <= _MOST_PAIRS:
        edits = Levenshtein.editops("".join(spellings), hearing.letters[first:stop])
        for block in edits.as_matching_blocks():
            word = bisect.bisect_left(starts, block.a)
            if count // 4 <= word <= count * 3 // 4 and starts[word] < block.a + block.size:
                at_s = float(hearing.cuts_s[first + block.b + starts[word] - block.a])
                cuts += [] if math.isnan(at_s) else [(block.size, word, at_s)]
    return max(cuts)[1:]


def _sayable(chosen: list[int], sizes: list[int], duration_s: float) -> list[int]:
    """Of far more words than there is time for, those at each end, next to the anchors."""
    most = _FASTEST_LETTERS_PER_S * duration_s + _SPARE_LETTERS
    ends = list(itertools.accumulate(sizes[index] for index in chosen))
    return [i for i, end in zip(chosen, ends, strict=True) if min(end, ends[-1] - end) <= most]


def anchors(spellings: Sequence[str], hearing: Hearing) -> Iterator[tuple[int, float]]:
    """Words, each with a time just before it: every so often, and on both sides of each jump."""
    chain = _best_chain(_seeds(spellings, hearing))
    last = -_FEWEST_WORDS
    for before, link, after in zip([None, *chain], chain, [*chain[1:], None], strict=False):
        inside = before and after and abs(_drift(after) - _drift(before)) < _NEAR
        if link.word - last >= _FEWEST_WORDS or not inside:
            last = link.word
            yield link.word, float(hearing.cuts_s[link.heard_at])


def seed_at(letters: str, at: int) -> str:
    """The letters round `at`, or nothing if there are too few."""
    return letters[at - _REACH : at + _REACH] if _REACH <= at <= len(letters) - _REACH else ""


def written_seeds(spellings: Sequence[str]) -> list[tuple[int, int, str]]:
    """Words, each with its place among all the letters and the letters round its start."""
    letters, starts = "".join(spellings), itertools.accumulate(map(len, spellings), initial=0)
    seeds = ((word, at, seed_at(letters, at)) for word, at in enumerate(starts))
    return [(word, at, seed) for word, at, seed in seeds if seed and spellings[word]]


def _seeds(spellings: Sequence[str], hearing: Hearing) -> Iterator[tuple[int, int, int]]:
    written = written_seeds(spellings)
    totals, seen = Counter(seed for *_, seed in written), Counter[str]()
    places = defaultdict(list)
    for at, cut_s in enumerate(hearing.cuts_s.tolist()):
        if not math.isnan(cut_s) and (seed := seed_at(hearing.letters, at)) in totals:
            places[seed].append(at)
    for word, written_at, seed in written:
        heard = places.get(seed, [])
        # The tenth time that a refrain is written is about the tenth time that it is heard.
        likeliest = seen[seed] * len(heard) // totals[seed]
        first = max(0, min(likeliest - _MOST_PLACES // 2, len(heard) - _MOST_PLACES))
        seen[seed] += 1
        for heard_at in reversed(heard[first : first + _MOST_PLACES]):
            yield word, written_at, heard_at


def _best_chain(seeds: Iterator[tuple[int, int, int]]) -> list[_Link]:
    """The most seeds that are in order on both sides, less a cost for each jump between runs."""
    best: list[_Link] = []  # by `heard_at`, each with a higher score than the one before
    latest: dict[int, _Link] = {}  # in each band of drift
    for word, written_at, heard_at in seeds:
        drift = heard_at - written_at
        place = bisect.bisect_left(best, heard_at, key=lambda link: link.heard_at)
        score, before = 0.0, None
        if place and best[place - 1].score > _JUMP_COST:
            score, before = best[place - 1].score - _JUMP_COST, best[place - 1]
        for near in filter(None, (latest.get(drift // _BAND + step) for step in (-1, 0, 1))):
            continued = near.score - abs(drift - _drift(near)) / _BAND
            follows = near.heard_at < heard_at and 0 < written_at - near.written_at <= _NEAR
            if follows and continued > score:
                score, before = continued, near
        link = latest[drift // _BAND] = _Link(score + 1, word, written_at, heard_at, before)
        if not place or link.score > best[place - 1].score:
            beaten = bisect.bisect_right(best, link.score, place, key=lambda link: link.score)
            if beaten < len(best) and best[beaten].heard_at == heard_at:
                continue
            best[place:beaten] = [link]
    chain, last = [], best[-1] if best else None
    while last:
        chain.append(last)
        last = last.before
    return chain[::-1]


def _drift(link: _Link) -> int:
    return link.heard_at - link.written_at
