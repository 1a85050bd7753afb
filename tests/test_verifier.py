import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from speech.models.verifier.head import TOKENS, word_tokens
from speech.models.verifier.judge import Judge, occupancy
from speech.text.phones import PHONES


@pytest.mark.parametrize("length", [1, 2, 3])
def test_occupancy_is_the_sum_over_every_path(length):
    torch.manual_seed(length)
    frames, own, blank = 5, torch.randn(1, 1, 3, 5), torch.randn(1, 1, 1, 5)
    # A path is the state of each frame: 0 before the phrase, and then each phone and its gap.
    scores = [torch.zeros(frames)]
    for place in range(length):
        scores += [own[0, 0, place], blank[0, 0, 0] * (place < length - 1)]
    expected = torch.zeros(7, frames)
    for path in itertools.combinations_with_replacement(range(len(scores)), frames):
        if set(range(1, len(scores), 2)) <= set(path):
            weight = math.exp(sum(scores[state][at] for at, state in enumerate(path)))
            expected[path, range(frames)] += weight
    expected /= expected.sum(0)
    on_phone, in_gap = occupancy(own, blank, torch.arange(3)[None, None] < length)
    torch.testing.assert_close(on_phone[0, 0], expected[1::2], atol=1e-3, rtol=0)
    torch.testing.assert_close(in_gap[0, 0], expected[2::2], atol=1e-3, rtol=0)


@given(st.lists(st.lists(st.integers(1, len(PHONES) - 1), min_size=1, max_size=9), min_size=2))
def test_a_phrase_is_judged_alike_alone_and_among_longer_ones(phrases):
    torch.manual_seed(0)
    judge, log_probs = Judge(8), (3 * torch.randn(1, 12, TOKENS)).log_softmax(-1)
    together = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, phrases)), True)
    alone = torch.cat([judge(log_probs, torch.tensor([[it]])) for it in phrases], 1)
    torch.testing.assert_close(judge(log_probs, together[None]), alone, atol=0.01, rtol=0)


@pytest.mark.parametrize("frames", [1, 20])
def test_certain_frames_and_too_few_of_them_give_finite_odds_and_gradients(frames):
    logits = torch.zeros(1, frames, TOKENS).index_fill(2, torch.tensor(0), 200).requires_grad_()
    odds = Judge(8)(logits.log_softmax(-1), torch.tensor([[[3, 20, 5], [4, 0, 0]]]))
    odds.sum().backward()
    assert np.isfinite([*odds[0].tolist(), logits.grad.sum()]).all()


def test_a_phone_has_a_token_for_each_place_in_a_word():
    tokens = {t for p in range(1, len(PHONES)) for w in [(p,), (p, p, p)] for t in word_tokens(w)}
    assert tokens == set(range(1, TOKENS))
