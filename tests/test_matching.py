"""Aligning to a made-up transcript, so that long and badly heard recordings take no model."""

import itertools
import random
import string

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speech import Segment, Transcript, Word
from speech.decoding.pairing import pair_up
from speech.text.script import with_sentences, written_words
from speech.transcribe.aligning import anchors
from speech.transcribe.aligning.by_words import WordHearing
from speech.transcribe.aligning.matching import is_right_text, match_words
from speech.transcribe.aligning.timing import divided, timed

WORD_S = 0.4


def invented(count, seed=0):
    chance = random.Random(seed)
    letters = string.ascii_lowercase
    return ["".join(chance.choices(letters, k=chance.randint(3, 8))) for _ in range(count)]


def hearing_of(heard, speech=()):
    words = (Word(f" {w}", i * WORD_S, (i + 1) * WORD_S, 1) for i, w in enumerate(heard) if w)
    return WordHearing(Transcript((Segment(tuple(words)),), "xx", len(heard) * WORD_S), speech)


def aligned(text, heard, hearing=None):
    """The timed words, and whether the text is taken to be the right one."""
    hearing, duration_s = hearing or hearing_of(heard), len(heard) * WORD_S
    words = with_sentences(written_words(text), None)
    matches = match_words(words, hearing, duration_s)
    found = timed(words, matches, duration_s)
    assert list(itertools.chain(*divided(words, found))) == found
    return found, is_right_text(words, matches, hearing)


def places(words):
    return [round(word.start / WORD_S) for word in words]


@given(st.integers(0, 4), st.integers(0, 4), st.integers(0, 999))
def test_pairing_finds_the_best_path(rows, columns, seed):
    scores = np.random.default_rng(seed).integers(-9, 12, (rows, columns)).astype(np.int32)
    gaps, tolls = ((2, 2), (5, 0)), np.zeros((rows, 2), np.int32)
    tolls[:, 1] = seed % 3

    def total(pairs):
        edges = [(-1, -1), *pairs, (rows, columns)]
        cost = 0
        for (top, left), (bottom, right) in itertools.pairwise(edges):
            down, across = bottom - top - 1, right - left - 1
            toll = 0 if top < 0 else seed % 3
            cost += min(2 + 2 * down, 5) * bool(down) + min(2 + 2 * across, 5 + toll) * bool(across)
        return sum(scores[pair] for pair in pairs) - cost

    best = max(
        total(list(zip(left, right, strict=True)))
        for size in range(5)
        for left in itertools.combinations(range(rows), size)
        for right in itertools.combinations(range(columns), size)
    )
    assert total([pair for pair in enumerate(pair_up(scores, gaps, tolls)) if pair[1] >= 0]) == best


@given(st.text(" \n.-[]:1abAB会ก", min_size=1).filter(str.strip), st.lists(st.text("ab1会")))
def test_every_word_gets_a_time_in_order_within_the_recording(text, heard):
    words, _ = aligned(text, heard)
    assert "".join(word.word for word in words).split() == text.split()
    edges = [0, *(t for word in words for t in (word.start, word.end)), len(heard) * WORD_S + 1e-3]
    assert edges == sorted(edges)


def test_a_chapter_is_found_in_its_book_and_a_quotation_in_its_recording():
    book = invented(3000)
    words, is_right = aligned(" ".join(book), book[1000:1100])
    assert is_right
    assert places(words[1000:1100]) == list(range(100))
    assert [word.missing for word in words] == [not 1000 <= i < 1100 for i in range(3000)]
    words, is_right = aligned(" ".join(book[2000:2030]), book)
    assert (is_right, places(words)) == (True, list(range(2000, 2030)))


def test_a_refrain_is_found_each_time_around_a_passage_too_many():
    verse = invented(25)
    words, _ = aligned(" ".join(verse * 10 + invented(80, 1) + verse * 10), verse * 20)
    assert places(words[:250] + words[330:]) == list(range(500))


def test_a_long_recording_is_aligned_though_no_word_is_heard_right():
    text = invented(1200)
    heard = [word[0] + "9" + word[2:] for word in text]
    heard[300:300] = invented(60, 1)
    words, is_right = aligned(" ".join(text), [word.replace("9", "q") for word in heard])
    assert is_right
    assert np.mean(np.equal(places(words), [*range(300), *range(360, 1260)])) > 0.98


def test_a_chance_run_of_words_does_not_make_the_wrong_text_right():
    heard = invented(300)
    assert not aligned(" ".join(invented(150, 1) + heard[150:158] + invented(150, 2)), heard)[1]


def test_a_sentence_that_the_engine_skipped_goes_where_the_speech_is():
    heard = ["first", "sentence", *[""] * 8, "final", "words"]
    speech = np.zeros(150, np.float32)
    speech[75:100] = 1
    hearing = hearing_of(heard, [speech])
    words, _ = aligned("First sentence. Skipped. Final words.", heard, hearing)
    assert (words[2].start, words[2].missing) == (pytest.approx(2.4), True)


def test_vowel_points_and_a_languages_other_script_make_no_difference():
    for text, heard in (("كَتَبَ الْوَلَدُ", ["كتب", "الولد"]), ("后期 总部", ["後期", "總部"])):
        assert [word.probability for word in aligned(text, heard)[0]] == [1, 1]


@pytest.mark.parametrize("alphabet", ["".join(map(chr, range(0x4E00, 0x5E00))), "ab"], ids=len)
def test_no_search_grows_with_a_text_that_has_no_spaces(alphabet, monkeypatch):
    heard, areas = invented(5000), []
    hearing = hearing_of(heard)

    def match(words, start_s, stop_s):
        areas.append(sum(len(hearing.spelling(word.text)) for word in words) * (stop_s - start_s))
        return [None] * len(words)

    monkeypatch.setattr(hearing, "match", match)
    text = "".join(random.Random(0).choices(alphabet, k=20_000))
    words, is_right = aligned(text, heard, hearing)
    assert ("".join(word.word for word in words), is_right) == (f" {text}", False)
    assert max(areas) <= anchors._MOST_AREA
