"""Finding hotwords among the likeliest tokens of a CTC head's frames.

The best path is the likeliest token of each frame. A path that spells a hotword, in any subwords,
earns a bonus, and takes its place if that outweighs what its tokens cost. This is the word spotter
of Andrusenko et al. (2024), on letters where theirs is on tokens.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from speech.decoding.ctc import BLANK
from speech.text.words import is_unspaced

# In nats. A short hotword is like many other words, so it earns less.
_LETTER_BONUS, _MOST_BONUS = 1.2, 9.0
_CASE_COST = 5.0  # so that "US" and "Will" leave "us" and "will" alone
_UNWRITTEN = b" -"  # "think engine" may be "ThinkEngine"

Scores = Mapping[int, float]  # of the likeliest tokens of one frame


class Spot(NamedTuple):
    first: int  # frames
    last: int
    hotword: str


@dataclass(eq=False)
class _Node:
    children: dict[int, "_Node"] = field(default_factory=dict)
    endings: list[tuple[str, float]] = field(default_factory=list)  # hotwords and their bonuses


class _Path(NamedTuple):
    score: float  # beside the best path's
    tokens: tuple[int, ...] = ()  # one for each frame since the hotword's `first`
    first: int = 0
    spots: tuple[tuple[Spot, tuple[int, ...]], ...] = ()


class Spotter:
    """`spellings` has each token's bytes."""

    def __init__(self, hotwords: Iterable[str], spellings: Sequence[bytes]) -> None:
        self._spellings, self._root = spellings, _Node()
        for hotword in hotwords:
            bonus = min(_MOST_BONUS, _LETTER_BONUS * len(_letters(hotword.encode(errors="ignore"))))
            forms = dict.fromkeys([hotword.lower(), hotword.title(), hotword.upper()], _CASE_COST)
            forms |= dict.fromkeys([hotword, hotword[0].upper() + hotword[1:]], 0)
            for form, cost in forms.items():
                node = self._root
                for byte in _letters(form.encode(errors="ignore")):
                    node = node.children.setdefault(byte, _Node())
                if node is not self._root:
                    node.endings.append((hotword, bonus - cost))

    def search(self, frames: Sequence[Scores]) -> tuple[list[int], list[Spot]]:
        """The token of each frame, and where those spell hotwords."""
        tokens, free = [max(scores, key=scores.__getitem__) for scores in frames], _Path(0)
        inside: dict[tuple[_Node, int], _Path] = {}  # by the letters so far, and the last token
        for frame, (scores, best) in enumerate(zip(frames, tokens, strict=True)):
            top = scores[best]
            costs = {token: it - top for token, it in scores.items() if it > top - _MOST_BONUS}
            if self._spellings[best] and not self._continues(best):
                free = max([free, *self._finished(inside, best)], key=_score)
            inside = self._advanced(inside, free._replace(first=frame), costs)
        free = max([free, *self._finished(inside, BLANK)], key=_score)
        for spot, own in free.spots:
            tokens[spot.first : spot.first + len(own)] = own
        return tokens, [spot for spot, _ in free.spots]

    def _advanced(
        self, inside: dict[tuple[_Node, int], _Path], free: _Path, costs: Scores
    ) -> dict[tuple[_Node, int], _Path]:
        grown: dict[tuple[_Node, int], _Path] = {}
        for (node, last), path in [*inside.items(), ((self._root, BLANK), free)]:
            for token, cost in costs.items():
                spelling, score = self._spellings[token], path.score + cost
                if path is free and (spelling[:1] in b"-" or self._continues(token)):
                    continue
                after = node if token == last else _walk(node, spelling)
                if (
                    after
                    and score > grown.get((after, token), _Path(free.score - _MOST_BONUS)).score
                ):
                    grown[after, token] = path._replace(score=score, tokens=(*path.tokens, token))
        return grown

    def _finished(self, inside: dict[tuple[_Node, int], _Path], following: int) -> Iterator[_Path]:
        """A hotword ends only where the best path starts a word or writes a mark."""
        for (node, last), path in inside.items():
            for hotword, bonus in node.endings if last != following or last == BLANK else ():
                written = [at for at, it in enumerate(path.tokens) if self._spellings[it]]
                spot = Spot(path.first, path.first + written[-1], hotword)
                yield _Path(path.score + bonus, spots=(*path.spots, (spot, path.tokens)))

    def _continues(self, token: int) -> bool:
        """Whether it goes on with the word before it."""
        letter = self._spellings[token].decode(errors="ignore")[:1]
        return letter.isalnum() and not is_unspaced(letter)


def _score(path: _Path) -> float:
    return path.score


def _letters(spelling: bytes) -> bytes:
    return spelling.translate(None, _UNWRITTEN)


def _walk(node: _Node, spelling: bytes) -> _Node | None:
    for byte in _letters(spelling):
        if byte not in node.children:
            return None
        node = node.children[byte]
    return node
