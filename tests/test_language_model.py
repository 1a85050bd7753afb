import gzip
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from speech.decoding.ctc import PrefixScorer
from speech.decoding.fusion import FusionScorer, NGramFusion, _Row
from speech.decoding.search import beam_search
from speech.errors import SpeechError
from speech.text.ngram import estimate, read_arpa
from speech.text.vocabulary import Vocabulary

TEXTS = ["the cat sat", "the cat ran", "a cat sat on the mat", "the rat sat"]
ARPA = """Made by hand. It starts at \\data\\ below.
\\data\\
ngram 1=5
ngram 2=2

\\1-grams:
-2.0\t<UNK>
-99 <s> -0.5
-1.0 </s>
-0.7 THE -0.25
-0.9 CAT

\\2-grams:
-0.1 <s> THE
-0.2 THE CAT

\\end\\
"""


@given(st.lists(st.sampled_from(["<s>", "the", "cat", "sat", "<unk>"]), max_size=2))
def test_an_estimated_model_sums_to_one_after_any_history(history):
    model = estimate(TEXTS)
    words = [gram[0] for gram in model.log_probs if len(gram) == 1]
    assert sum(math.exp(model.score(tuple(history), word)) for word in words) == pytest.approx(1)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_arpa_file_backs_off(tmp_path, pack):
    (tmp_path / "lm").write_bytes(pack(ARPA.replace("\n", "\r\n").encode("utf-8-sig")))
    model = read_arpa(tmp_path / "lm")
    cases = [("the", "cat"), ("the", "the"), ("<s>", "cat"), ("cat", "</s>"), ("the", "dog")]
    scores = [model.score((before,), word) / math.log(10) for before, word in cases]
    assert scores == pytest.approx([-0.2, -0.95, -1.4, -1.0, -2.25])


@pytest.mark.parametrize(
    ("content", "cause"),
    [(ARPA[:-8], "cut off"), ("the cat\n", "no .data"), (ARPA.replace("-0.9", "x"), "line 11")],
)
def test_a_broken_arpa_file_is_refused(tmp_path, content, cause):
    (tmp_path / "lm").write_text(content)
    with pytest.raises(SpeechError, match=cause):
        read_arpa(tmp_path / "lm")


@pytest.mark.parametrize(
    "vocabulary", [Vocabulary.characters(TEXTS), Vocabulary.subwords(TEXTS, 20)]
)
@given(words=st.lists(st.sampled_from(["the", "cat", "mat", "ran", "tram"]), max_size=4))
def test_token_scores_add_up_to_the_sentences(vocabulary, words):
    model = estimate(TEXTS)
    fusion = NGramFusion(model, vocabulary.pieces(range(len(vocabulary))), 0.5, 1.5)
    row, total = _Row(("<s>",), ""), 0
    for token in [*vocabulary.encode(" ".join(words)), 0]:
        total += fusion.scores(row)[token]
        row = fusion.advance(row, token)
    said = ["<s>", *(word.replace("tram", "<unk>") for word in words), "</s>"]
    expected = sum(model.score(tuple(said[:i]), said[i]) for i in range(1, len(said)))
    expected -= 2 * len("tram") * words.count("tram")
    assert total == pytest.approx(0.5 * expected + 1.5 * len(words))


def test_fusion_mends_a_doubtful_letter():
    vocabulary = Vocabulary.characters(TEXTS)
    probabilities = torch.eye(len(vocabulary))[vocabulary.encode("the cot")] + 1e-4
    probabilities[5, vocabulary.encode("a")] = 0.5
    ctc = PrefixScorer(probabilities.log()[None], torch.tensor([7]))
    fusion = NGramFusion(estimate(TEXTS), vocabulary.pieces(range(len(vocabulary))), 0.5, 1)
    for scorers, expected in (
        ([ctc], "the cot"),
        ([ctc, FusionScorer(fusion, 1, torch.device("cpu"))], "the cat"),
    ):
        (found,) = beam_search(scorers, [8], end_token=0, beam_size=4, by_mean=False)
        assert vocabulary.decode(found.tokens) == expected
