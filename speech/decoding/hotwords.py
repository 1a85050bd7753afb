"""Favouring a user's names and jargon in a search."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from speech.decoding.search import Hypothesis


@dataclass(eq=False)
class Prefix:
    """The start of one or more hotwords."""

    earned: float = 0.0
    whole: bool = False
    following: dict[int, "Prefix"] = field(default_factory=dict)


class Hotwords:
    """A hotword earns its bonus a token at a time, so that it stays in the beam while it is being
    spelled. All of it is taken back if the text goes another way, or the word turns out longer.

    `spellings` are tokens, each with its bonus. `inside`, (V,), is true of the tokens that go on
    with a word. Every text is taken to follow `opening`, as a space if that is a token.
    """

    def __init__(
        self,
        spellings: Iterable[tuple[Sequence[int], float]],
        inside: Tensor,
        opening: int | None = None,
    ) -> None:
        self._root, self._inside = Prefix(), inside
        for tokens, bonus in spellings:
            node, free = self._root, int(opening is not None)
            for count, token in enumerate(tokens, 1):
                node = node.following.setdefault(token, Prefix())
                node.earned = max(node.earned, bonus * (count - free) / (len(tokens) - free))
            node.whole = True
        self.first = self._root if opening is None else self.advance(self._root, opening)

    def advance(self, node: Prefix, token: int) -> Prefix:
        return node.following.get(token) or self._root.following.get(token, self._root)

    def scores(self, node: Prefix) -> Tensor:
        scores = (self._inside if node.whole else torch.ones_like(self._inside)) * -node.earned
        starts = self._root.following
        scores[list(starts)] += torch.tensor([start.earned for start in starts.values()])
        for token, after in node.following.items():
            scores[token] = after.earned - node.earned
        return scores

    def without_bonuses(self, found: Hypothesis, end_token: int) -> tuple[float, ...]:
        """What the other scorers gave its tokens."""
        node, rest = self.first, []
        for token, score in zip((*found.tokens, end_token), found.scores, strict=False):
            rest.append(score - float(self.scores(node)[token]))
            node = self.advance(node, token)
        return tuple(rest)


_Row = tuple[Hotwords, Prefix]


class HotwordScorer:
    """Each item of the batch has its own hotwords."""

    def __init__(self, items: Sequence[Hotwords]) -> None:
        self._items = items

    def start(self, beam_size: int) -> list[_Row]:
        return [(item, item.first) for item in self._items for _ in range(beam_size)]

    def score(self, state: list[_Row], prefixes: Tensor) -> tuple[Tensor, list[_Row]]:
        if prefixes.shape[1]:
            rows = zip(state, prefixes[:, -1].tolist(), strict=True)
            state = [(item, item.advance(node, token)) for (item, node), token in rows]
        found = {row: row[0].scores(row[1]) for row in set(state)}
        return torch.stack([found[row] for row in state]).to(prefixes.device), state

    def select(self, state: list[_Row], rows: list[int]) -> list[_Row]:
        return [state[row] for row in rows]
