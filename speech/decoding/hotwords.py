"""Favouring a user's names and jargon in a search.

A hotword earns its bonus a token at a time, so that it stays in the beam while it is being spelled.
All of it is taken back if the text goes another way, or the word turns out longer.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from speech.decoding.search import Scorer
from speech.tensors import upload

Spellings = Iterable[tuple[Sequence[int], float]]  # each hotword's tokens, and its bonus


def trie(spellings: Spellings, *, opened: bool = False) -> Tensor:
    """(N, 4): each node's parent, token, bonus so far, and whether it is a whole hotword.

    Node 0 is the root. If `opened`, each spelling's first token is a space, which earns nothing.
    """
    nodes, children = [[-1.0, -1.0, 0.0, 0.0]], dict[tuple[int, int], int]()
    for tokens, bonus in spellings:
        node = 0
        for count, token in enumerate(tokens, 1):
            if (node, token) not in children:
                children[node, token] = len(nodes)
                nodes.append([node, token, 0, 0])
            node = children[node, token]
            nodes[node][2] = max(nodes[node][2], bonus * (count - opened) / (len(tokens) - opened))
        nodes[node][3] = 1
    return torch.tensor(nodes)


class Tries(NamedTuple):
    """Each item's trie, as four of (B, N), and the node that each of its beams is at, (B, K)."""

    parents: Tensor
    tokens: Tensor
    earned: Tensor
    whole: Tensor
    nodes: Tensor

    def moved(self, rows: Tensor, tokens: Tensor) -> "Tries":
        """As `Scorer.advance`. A negative token leaves its row where it is."""
        nodes, tokens = self.nodes.flatten()[rows].view_as(self.nodes), tokens.view_as(self.nodes)
        parents = self.parents[:, None]
        # A child of the node comes before the start of another hotword, and that before the root.
        preference = 2 * (parents == nodes[..., None]) + (parents == 0)
        after = ((self.tokens[:, None] == tokens[..., None]) * preference).argmax(2)
        return self._replace(nodes=after.where(tokens >= 0, nodes))

    def unfinished(self) -> Tensor:
        """(B, K): the bonus to give back if the text ends here."""
        return (self.earned * ~self.whole).gather(1, self.nodes)


class HotwordScorer(Scorer[Tries]):
    """`inside`, (V,), is true of the tokens that go on with a word, and is on the search's device.

    Every text is taken to follow `opening`, as a space if that is a token.
    """

    def __init__(self, tries: Sequence[Tensor], inside: Tensor, opening: int = -1) -> None:
        padded = nn.utils.rnn.pad_sequence(list(tries), batch_first=True, padding_value=-1)
        self._table, self._opening = upload(padded, inside.device), opening
        self._inside = nn.functional.pad(inside, (0, 1))

    def start(self, beam_size: int) -> tuple[Tensor, Tries]:
        parents, tokens, earned, whole = self._table.unbind(2)
        nodes = parents.new_zeros(len(parents), beam_size, dtype=torch.long)
        state = Tries(parents.long(), tokens.long(), earned.clone(), whole > 0, nodes)
        return self.advance(state, nodes.flatten(), nodes.flatten() + self._opening)

    def advance(self, state: Tries, rows: Tensor, tokens: Tensor) -> tuple[Tensor, Tries]:
        state = state.moved(rows, tokens)
        return self.bonuses(state), state

    def bonuses(self, state: Tries) -> Tensor:
        """(rows, V). The nodes that do not apply write to a spare last column."""
        spare, beams = len(self._inside) - 1, state.nodes.shape[1]
        earned, whole = (it.gather(1, state.nodes)[..., None] for it in (state.earned, state.whole))
        parents, tokens, after = (it[:, None].expand(-1, beams, -1) for it in state[:3])
        scores = -earned * (self._inside | ~whole)
        scores.scatter_add_(2, tokens.where(parents == 0, spare), after)
        scores.scatter_(2, tokens.where(parents == state.nodes[..., None], spare), after - earned)
        return scores.flatten(0, 1)[:, :spare]
