import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from speech.text.normalizers import NORMALIZERS
from speech.text.vocabulary import UNKNOWN, Vocabulary


@given(st.lists(st.text(), min_size=1, max_size=5), st.sampled_from([0, 3, 40]))
def test_any_alphabet_comes_back(texts, size):
    texts = [*texts, "<end> <unknown>"]
    vocabulary = Vocabulary.subwords(texts, size) if size else Vocabulary.characters(texts)
    for text in texts:
        tokens = vocabulary.encode(text)
        assert vocabulary.decode(tokens) == " ".join(unicodedata.normalize("NFC", text).split())
        assert min(tokens, default=2) > UNKNOWN


def test_subwords_are_shorter_and_growing_keeps_every_id():
    old = Vocabulary.subwords(["the cat", "the hat"], 14)
    assert len(old) == 14
    assert old.pieces(old.encode("the")) == [" the"]
    assert UNKNOWN in old.encode("th\u00e9")
    new = old.grown(["the\u0301"])
    assert new.tokens == (*old.tokens, "\u00e9")
    assert new.encode("the cat") == old.encode("the cat")


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("basic", "\u201cDon\u2019t,\u201d she said--'twice'.", "don't she said twice"),
        (
            "basic",
            "\u0928\u092e\u0938\u094d\u0924\u0947\u0964",
            "\u0928\u092e\u0938\u094d\u0924\u0947",
        ),
        ("english", "Mr. Smith has twenty-one colours", "mister smith has 21 colors"),
        ("none", " As  it is. ", "As it is."),
    ],
)
def test_normalizers(name, text, expected):
    assert NORMALIZERS[name](text) == expected
