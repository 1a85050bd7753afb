import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import speech
from speech.decoding.hotwords import HotwordScorer, trie
from speech.text.vocabulary import END, Vocabulary
from speech.text.whisper_tokenizer import WhisperTokenizer
from tests.sounds import DATA, words

LETTERS = Vocabulary.characters(["ab"])
WORD = st.text("ab", min_size=1, max_size=3)


@given(st.sets(WORD, min_size=1), st.lists(WORD, max_size=5))
def test_only_whole_hotwords_keep_a_bonus(listed, text):
    space = LETTERS.ids[" "]
    inside = torch.tensor([token in "ab" for token in LETTERS.tokens])
    spellings = [([space, *LETTERS.encode(word)], 3.0) for word in listed]
    scorer = HotwordScorer([trie([]), trie(spellings, opened=True)], inside, space)
    (scores, state), total = scorer.start(1), 0
    for token in [*LETTERS.encode(" ".join(text)), END]:
        total += float(scores[1, token])
        assert not scores[0].any()
        scores, state = scorer.advance(state, torch.arange(2), torch.tensor([token] * 2))
    assert total == pytest.approx(3 * sum(word in listed for word in text), abs=1e-4)


def test_whisper_knows_which_tokens_go_on_with_a_word(tiny_folder):
    tokenizer = WhisperTokenizer(tiny_folder)
    inside = set(tokenizer.inside_words())
    found = [tokenizer.encode(text)[0] in inside for text in ("ing", "é", "7", " and", ",", "'s")]
    assert found == [True] * 3 + [False] * 3


@pytest.mark.parametrize("model", ["tiny", "base", "birnn-en"])
def test_absent_hotwords_change_nothing(model):
    recognizer = speech.load(model, device="cpu")
    plain = recognizer.transcribe(DATA / "train.ogg")
    heard = recognizer.transcribe(DATA / "train.ogg", hotwords="Kubernetes, New Delhi,,Siobhan")
    assert heard.text == plain.text


def test_a_hotword_is_spelled_as_given_and_its_bonus_is_not_confidence():
    heard = speech.load("base").transcribe(DATA / "wake.ogg", language="en", hotwords=["kitchin"])
    assert words(heard.text) == ["hey", "kitchin"]
    assert 0 < heard.segments[0].words[1].probability < 1


@pytest.mark.parametrize(("model", "module"), [("tiny", "whisper"), ("birnn-en", "birnn")])
def test_the_flag_reaches_the_search_of_either_kind_of_model(cli, monkeypatch, model, module):
    monkeypatch.setattr(f"speech.engines.{module}._HOTWORD_BONUS", 25.0)
    out = cli("transcribe", DATA / "train.ogg", "--model", model, "--hotwords", "hour,")[1]
    assert "hour" in words(out)


def test_hotwords_that_cannot_work_are_refused(cli):
    command = ["transcribe", DATA / "train.ogg", "--model", "birnn-en", "--hotwords"]
    assert "hotwords need a beam" in cli(*command, "bus", "--search", "greedy")[2]
    assert "no letters to write the hotword" in cli(*command, "東京")[2]
