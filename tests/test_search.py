import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from speech.decoding.search import Scorer, _largest, beam_search
from speech.decoding.warping import first_frames
from speech.engines.attention_times import _median

END = 0
seeds = st.integers(0, 10_000)


def log_probabilities(seed, prefix, longest=5):
    if len(prefix) >= longest:
        return torch.tensor([0, -torch.inf, -torch.inf])
    logits = np.random.default_rng([seed, len(prefix), *prefix]).normal(0, 1.5, 3)
    return torch.tensor(logits).float().log_softmax(0)


class RandomScorer(Scorer):
    """Its state has each row's seed and prefix, so wrong rows give wrong scores."""

    on_host = True

    def __init__(self, seeds, scores=log_probabilities):
        self.seeds, self.scores, self.seen = seeds, scores, set()

    def start(self, beam_size):
        self.beam_size = beam_size
        return self.scored(torch.tensor(self.seeds).repeat_interleave(beam_size)[:, None])

    def advance(self, state, rows, tokens):
        return self.scored(torch.cat([state[rows], tokens[:, None]], 1))

    def scored(self, state):
        rows = [(seed, tuple(prefix)) for seed, *prefix in state.tolist()]
        self.seen |= {(at % self.beam_size, *row) for at, row in enumerate(rows)}
        return torch.stack([self.scores(*row) for row in rows]), state


def search(seeds, beam_size, longest=9):
    scorer = RandomScorer(seeds)
    return beam_search([scorer], [longest] * len(seeds), end_token=END, beam_size=beam_size), scorer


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
        for step, beam in enumerate(found.beams):
            assert (beam, seed, found.tokens[:step]) in scorer.seen


def test_a_stopped_search_says_so():
    found, _ = search(list(range(30)), 1, longest=2)
    assert {(len(h.tokens), h.ended) for h in found} == {(0, True), (1, True), (2, False)}


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ([9, 8, *[1, 2, 3] * 12], 26),
        (list(range(1, 11)) * 6, 40),
        ([1, 2] * 6, 12),
        (list(range(1, 21)) * 3, 60),
    ],
)
def test_a_loop_is_many_copies_and_stops_the_search(text, kept):
    scorer = RandomScorer([0], lambda _, prefix: torch.eye(21)[[*text, END][len(prefix)]].log())
    (found,) = beam_search([scorer], [99], end_token=END, stop_loops=True)
    assert (list(found.tokens), found.ended) == (text[:kept], kept == len(text))


@given(seeds, st.integers(1, 5))
def test_the_best_of_a_large_vocabulary_are_found(seed, count):
    scores = torch.randn(3, 3001, generator=torch.Generator().manual_seed(seed))
    scores[1, -1], scores[2, 7:12] = 9, scores[2, 7:12] + 9
    assert _largest(scores, count)[1].tolist() == scores.topk(count)[1].tolist()


@given(seeds)
def test_the_median_filter_is_torch_s(seed):
    rows = torch.randn(7, 50, generator=torch.Generator().manual_seed(seed))
    assert torch.equal(_median(list(rows)), rows.median(0).values)


@given(seeds, st.integers(1, 4), st.integers(1, 6))
def test_warping_finds_the_best_path(seed, tokens, frames):
    affinity = np.random.default_rng(seed).normal(size=(tokens, frames))

    def best(token, frame):
        if (token, frame) == (0, 0):
            return affinity[0, 0], [0]
        ways = [(a, b) for a in (token - 1, token) for b in (frame - 1, frame) if min(a, b) >= 0]
        total, starts = max(best(*way) for way in ways if way != (token, frame))
        return total + affinity[token, frame], starts + [frame] * (len(starts) == token)

    batch = torch.randn(2, 4, 6, dtype=torch.float64)
    batch[1, :tokens, :frames] = torch.from_numpy(affinity)
    found = first_frames(batch, torch.tensor([4, tokens]), torch.tensor([6, frames]))
    assert found[1, :tokens].tolist() == best(tokens - 1, frames - 1)[1]
