import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from data_tools import cutting, labelling
from speech.audio.reading import Recording
from speech.data.manifest import Utterance, read_manifest
from speech.formats.segments import Word
from tests.sounds import RATE, errors, silence

DATA = Path(__file__).parent / "data"
TEXTS = json.loads((DATA / "texts.json").read_text())
PREPARE = ["prepare", "folder", "-o", "data", "--source"]


@pytest.fixture
def talk(tmp_path):
    """Five sentences in one long file, and when each starts and ends."""
    (tmp_path / "audio").mkdir()
    clips = [Recording(DATA / f"{name}.ogg").read(RATE) for name in TEXTS]
    parts = [part for clip in clips for part in (clip, silence(4))]
    soundfile.write(tmp_path / "audio/talk.wav", np.concatenate(parts), RATE)
    edges_s = np.cumsum([0, *map(len, parts)]) / RATE
    return list(zip(edges_s[::2], edges_s[1::2], strict=False))


def prepared():
    found = (u for path in Path("data").glob("*.jsonl") for u in read_manifest(path))
    return sorted(found, key=lambda utterance: utterance.offset_s)


def assert_cut_at(utterances, spans_s):
    for utterance, span_s in zip(utterances, spans_s, strict=True):
        end_s = utterance.offset_s + utterance.duration_s
        assert (utterance.offset_s, end_s) == pytest.approx(span_s, abs=0.6)


def test_a_recording_without_text_is_cut_and_labelled(cli, talk):
    assert "--label-with MODEL" in cli(*PREPARE, "audio")[2]
    status, _, err = cli(*PREPARE, "audio/talk.wav", "--label-with", "base")
    assert status == 0, err
    assert_cut_at(prepared(), talk)
    assert sum(map(errors, TEXTS.values(), (u.text for u in prepared()))) <= 2
    assert {utterance.labelled_by for utterance in prepared()} == {"base"}
    assert "were written by base" in cli("evaluate", "base", "data/dev.jsonl")[2]


def test_doubtful_labels_are_named_and_left_out(cli, talk, monkeypatch):
    monkeypatch.setattr(labelling, "_SURE", 1)
    status, _, err = cli(*PREPARE, "audio", "--label-with", "base")
    assert status == 1
    assert "5 whose label is doubtful: talk.wav@0." in err


def test_a_recording_with_its_text_is_cut_by_alignment(cli, talk):
    Path("audio/talk.txt").write_text("\n".join(TEXTS.values()))
    status, _, err = cli(*PREPARE, "audio", "--label-with", "base")
    assert status == 0, err
    assert_cut_at(prepared(), talk)
    assert [(u.text, u.labelled_by) for u in prepared()] == [(t, None) for t in TEXTS.values()]


@given(st.lists(st.tuples(st.floats(0, 3), st.floats(0.05, 1), st.sampled_from(["a", "B."]))))
def test_pieces_are_short_and_apart_and_hold_every_word_once(steps):
    words, now_s = [], 0
    for pause_s, length_s, text in steps * 4:
        words.append(Word(f" {text}", now_s + pause_s, now_s := now_s + pause_s + length_s, 1))
    pieces = list(cutting.cut(Utterance("a", Path("a"), now_s + 16, "", 100), words))
    assert [word for _, own in pieces for word in own] == words
    for piece, own in pieces:
        assert piece.duration_s < 15.7
        assert piece.offset_s - 0.002 <= 100 + own[0].start
        assert 100 + own[-1].end <= piece.offset_s + piece.duration_s + 0.002
    for (first, _), (second, _) in itertools.pairwise(pieces):
        assert first.offset_s + first.duration_s <= second.offset_s + 0.002
