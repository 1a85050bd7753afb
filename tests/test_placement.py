import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speech.decoding.placement import place
from speech.engines.ctc_times import CtcFrames
from speech.text.script import written_words
from speech.text.spoken import readings
from speech.text.vocabulary import UNKNOWN, Vocabulary
from speech.transcribe.aligning.by_frames import _missing

LETTERS = Vocabulary.characters(["abcdefghijklmnopqrstuvwxyz"])
WORDS = st.lists(st.lists(st.integers(3, 9), min_size=1, max_size=4), max_size=6)


def frames_of(words, gap=2):
    """A head that is sure of `words`, and the first and last frame of each."""
    path, spans = [0] * gap, []
    for word in words:
        spans.append((len(path), len(path) + 2 * len(word) - 2))
        path += [label for token in word for label in (token, 0)] + [0] * gap
    frames = np.full((len(path), len(LETTERS)), -15, np.float32)
    frames[range(len(path)), path] = -1e-5
    return frames, spans


def spans_of(places):
    return [where and (where.first, where.last) for where in places]


@given(WORDS, st.integers(0, 3))
def test_words_that_were_heard_are_placed_where_they_were(words, gap):
    frames, spans = frames_of(words, gap)
    places = place(frames, words)
    assert spans_of(places) == spans
    assert all(where.confidence > 0.99 for where in places)


@given(WORDS, WORDS)
def test_a_passage_that_only_one_side_has_moves_nothing(before, after):
    passage = [[20, 21, 22], [23, 24], [25, 26, 27]]
    before, after = [*before, [10, 11, 12]], [[13, 14, 15], *after]
    frames, spans = frames_of(before + after)
    wanted = spans[: len(before)] + [None] * 3 + spans[len(before) :]
    assert spans_of(place(frames, before + passage + after)) == wanted
    frames, spans = frames_of(before + passage + after)
    assert spans_of(place(frames, before + after)) == spans[: len(before)] + spans[-len(after) :]


@pytest.mark.parametrize("written", [[20, 21], [UNKNOWN, UNKNOWN]])
def test_a_misheard_or_unspellable_word_takes_the_sounds_that_are_there(written):
    frames, spans = frames_of([[3, 4], [5, 6], [7, 8]])
    places = place(frames, [[3, 4], written, [7, 8]])
    assert spans_of(places) == spans
    assert places[1].confidence < 0.01


@given(
    st.lists(st.lists(st.integers(1, 9), max_size=3), max_size=8),
    st.integers(0, 20),
    st.integers(0, 99),
)
def test_any_words_get_times_in_order_within_the_clip(words, length, seed):
    chance = np.random.default_rng(seed)
    frames = np.log(chance.dirichlet([2] + [0.05] * 9, length) + 1e-9).astype("f4")
    heard = CtcFrames(frames, chance.normal(-40, 20, 4 * length), LETTERS, 0.04)
    spans = heard.spans(place(frames, words))
    assert len(spans) == len(words)
    edges = [0, *itertools.chain(*spans), length * 0.04]
    assert all(a <= b + 1e-9 for a, b in itertools.pairwise(edges))


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("1984,", "nineteen eighty four"),
        ("2005", "two thousand five"),
        ("1,200", "one thousand two hundred"),
        ("$25", "twenty five dollars"),
        ("$3.50", "three dollars and fifty cents"),
        ("40%", "forty percent"),
        ("7:05", "seven oh five"),
        ("4.5", "four point five"),
        ("21st", "twenty first"),
        ("40th", "fortieth"),
        ("007", "zero zero seven"),
        ("R&D", "r and d"),
        ("Mr.", "mister"),
        ("Café's", "cafe's"),
        ("...", ""),
    ],
)
def test_how_a_word_is_said(written, said):
    assert readings(written)[0] == said


@given(st.text() | st.from_regex(r"[$0-9,.:thrd%]{1,40}", fullmatch=True))
def test_any_text_has_a_few_readings(text):
    assert 1 <= len(readings(text)) <= 8


def test_a_number_is_spelled_as_it_was_heard():
    for said in ("twenty nineteen", "two thousand nineteen"):
        frames, _ = frames_of([LETTERS.encode(said)])
        assert CtcFrames(frames, None, LETTERS, 0.04).spell(["2019"]) == [LETTERS.encode(said)]


def test_only_a_lone_short_word_with_some_evidence_is_excused():
    words, scores = written_words("the a the a longer of"), [0.01, 1, 0, 1, 0.01, 0.01]
    assert list(_missing(words, scores)) == [False, False, True, False, True, True]
