import itertools
from collections import defaultdict

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from speech.decoding.ctc import PrefixScorer, align, collapse, frames_needed
from speech.decoding.search import beam_search

seeds = st.integers(0, 10_000)


def frames(seed, *shape):
    return (2 * torch.randn(*shape, generator=torch.Generator().manual_seed(seed))).log_softmax(-1)


def paths(log_probs):
    table = log_probs.tolist()
    for path in itertools.product(range(log_probs.shape[1]), repeat=len(table)):
        yield path, sum(row[token] for row, token in zip(table, path, strict=True))


def search(log_probs, lengths, beam_size):
    scorer = PrefixScorer(log_probs, torch.tensor(lengths))
    limits = [length + 1 for length in lengths]
    return beam_search([scorer], limits, end_token=0, beam_size=beam_size, by_mean=False)


def test_repeats_merge_before_blanks_drop():
    def read(path):
        return "".join(map(chr, collapse(0 if c == "_" else ord(c) for c in path)))

    assert read("ttt_h_eee___ ___qqq__") == "the q"
    assert read("se_ee") == "see"


@given(seeds, st.integers(1, 5))
def test_a_wide_beam_equals_brute_force(seed, length):
    log_probs = frames(seed, length, 3)
    totals = defaultdict(float)
    for path, score in paths(log_probs):
        totals[tuple(collapse(path))] += torch.tensor(score).exp().item()
    (found,) = search(log_probs[None], [length], 32)
    assert found.tokens == max(totals, key=totals.get)
    assert torch.tensor(found.total_score).exp() == pytest.approx(max(totals.values()), rel=1e-3)


@given(seeds, st.sampled_from([1, 4]))
def test_a_padded_batch_equals_its_items_and_torchs_loss(seed, beam_size):
    log_probs, lengths = frames(seed, 3, 30, 5), [7, 30, 16]
    for row, found in enumerate(search(log_probs, lengths, beam_size)):
        own = log_probs[row, : lengths[row]]
        assert found.tokens == search(own[None], [len(own)], beam_size)[0].tokens
        loss = torch.nn.functional.ctc_loss(
            own, torch.tensor(found.tokens), (len(own),), (len(found.tokens),), reduction="sum"
        )
        assert found.total_score == pytest.approx(-loss.item(), abs=1e-3)


@given(seeds, st.lists(st.integers(1, 2), min_size=1, max_size=4))
def test_alignment_is_the_best_path_that_spells_the_tokens(seed, tokens):
    log_probs = frames(seed, 5, 3)
    spelling = [(score, path) for path, score in paths(log_probs) if collapse(path) == tokens]
    spans = align(log_probs, tokens)
    assert bool(spelling) == (frames_needed(tokens) <= 5) == (spans is not None)
    if spelling:
        path = [0] * 5
        for span, token in zip(spans, tokens, strict=True):
            path[span.start : span.stop] = [token] * len(span)
        assert tuple(path) == max(spelling)[1]
