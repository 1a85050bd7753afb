import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from speech.decoding.loops import is_looping
from speech.decoding.search import beam_search
from speech.decoding.warping import first_frames

END = 0
seeds = st.integers(0, 10_000)


def log_probabilities(seed, prefix, longest=5):
    if len(prefix) >= longest:
        return torch.tensor([0, -torch.inf, -torch.inf])
    logits = np.random.default_rng([seed, len(prefix), *prefix]).normal(0, 1.5, 3)
    return torch.tensor(logits).float().log_softmax(0)


class RandomScorer:
    """Keeps its own copy of each row's prefix, so a wrong `select` gives wrong scores."""

    def __init__(self, seeds):
        self.seeds, self.seen = seeds, []

    def start(self, beam_size):
        return [(seed, ()) for seed in self.seeds for _ in range(beam_size)]

    def score(self, state, prefixes):
        state = [
            (s, (*own, *row[-1:])) for (s, own), row in zip(state, prefixes.tolist(), strict=True)
        ]
        self.seen.append(state)
        return torch.stack([log_probabilities(*row) for row in state]), state

    def select(self, state, rows):
        return [state[row] for row in rows]


def search(seeds, beam_size, longest=9, **settings):
    scorer = RandomScorer(seeds)
    limits = [longest] * len(seeds)
    return beam_search([scorer], limits, end_token=END, beam_size=beam_size, **settings), scorer


@given(seeds)
def test_a_beam_of_one_is_greedy(seed):
    tokens = []
    while token := int(log_probabilities(seed, tokens).argmax()):
        tokens.append(token)
    assert search([seed], 1)[0][0].tokens == tuple(tokens)


@given(seeds)
def test_a_wide_beam_equals_brute_force(seed):
    def mean(tokens):
        steps = enumerate((*tokens, END))
        return np.mean([log_probabilities(seed, tokens[:i])[token] for i, token in steps])

    every = [tokens for n in range(6) for tokens in itertools.product((1, 2), repeat=n)]
    assert search([seed], 64)[0][0].tokens == max(every, key=mean)


@given(st.lists(seeds, min_size=1, max_size=6), st.integers(1, 4))
def test_a_batch_equals_its_items_alone_and_rows_trace_each_result(seeds, beam_size):
    together, scorer = search(seeds, beam_size)
    for seed, found in zip(seeds, together, strict=True):
        alone = search([seed], beam_size)[0][0]
        assert (found.tokens, found.scores) == (alone.tokens, alone.scores)
        for step, row in enumerate(found.rows):
            assert scorer.seen[step][row] == (seed, found.tokens[:step])


@pytest.mark.parametrize("limit", [{"longest": 2}, {"give_up": lambda tokens: len(tokens) == 2}])
def test_a_stopped_search_says_so(limit):
    found, _ = search(list(range(30)), 1, **limit)
    assert {(len(h.tokens), h.ended) for h in found} == {(0, True), (1, True), (2, False)}


def test_loops_are_many_copies():
    assert is_looping([9, 8, *[1, 2, 3] * 8])
    assert is_looping(list(range(10)) * 4)
    assert not is_looping([1, 2] * 6)
    assert not is_looping(list(range(20)) * 3)


@given(seeds, st.integers(1, 4), st.integers(1, 6))
def test_warping_finds_the_best_path(seed, tokens, frames):
    affinity = np.random.default_rng(seed).normal(size=(tokens, frames))

    def best(token, frame):
        if (token, frame) == (0, 0):
            return affinity[0, 0], [0]
        ways = [(a, b) for a in (token - 1, token) for b in (frame - 1, frame) if min(a, b) >= 0]
        total, starts = max(best(*way) for way in ways if way != (token, frame))
        return total + affinity[token, frame], starts + [frame] * (len(starts) == token)

    assert first_frames(affinity) == best(tokens - 1, frames - 1)[1]
