import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from speech import Segment, Word
from speech.evaluation.diarization import error_seconds
from speech.formats.segments import Turn
from speech.transcribe.speakers.attribution import attributed, joined
from speech.transcribe.speakers.clustering import speakers_of
from speech.transcribe.speakers.diarizer import Piece
from speech.transcribe.speakers.evidence import weighed
from speech.transcribe.speakers.naming import recognized

TURNS = st.lists(
    st.builds(
        lambda start, length, speaker: Turn(start, start + length, speaker),
        st.integers(0, 20),
        st.integers(1, 6),
        st.sampled_from("abc"),
    ),
    max_size=6,
)


def pieces_of(people, seed=0):
    """Three noisy pieces for each turn, and two turns in a window."""
    chance = np.random.default_rng(seed)
    voices = chance.standard_normal((max(people) + 1, 128))
    vectors = voices[people].repeat(3, 0) + 0.7 * chance.standard_normal((3 * len(people), 128))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    tracks = [int(i % 2 and people[i] != people[i - 1]) for i in range(len(people))]
    return [Piece(i, i + 1, i // 6, tracks[i // 3], 1.5, v) for i, v in enumerate(vectors)]


def partition(labels):
    first = list(dict.fromkeys(labels))
    return [first.index(label) for label in labels]


@pytest.mark.parametrize("count", [1, 2, 6, 30])
def test_the_count_is_found_or_obeyed(count):
    people = list(range(count)) * 4
    pieces = pieces_of(people, count)
    assert partition(speakers_of(pieces, None)) == np.repeat(people, 3).tolist()
    for told in (1, 3, count + 2):
        assert len(set(speakers_of(pieces, told))) == told


def test_labels_hold_over_a_long_recording_and_a_rare_voice_is_kept():
    people = [0, 1, 1, *[0] * 200, 2, 2, *[0] * 300, 1]
    assert partition(speakers_of(pieces_of(people), None)) == np.repeat(people, 3).tolist()


def test_sounds_that_recur_do_not_become_speakers():
    once = pieces_of([0, 1] * 4)
    looped = [replace(piece, window=piece.window + 9 * i) for i in range(20) for piece in once]
    assert len(set(speakers_of(looped, None))) == 2


def moved(piece, direction, distance):
    vector = piece.vector + distance * np.eye(128)[direction]
    return vector / np.linalg.norm(vector)


def saying(pieces, texts):
    words = (Word(f" {t}", p.start_s, p.end_s, 1) for p, t in zip(pieces, texts, strict=True))
    return weighed(pieces, [Segment((word,), language="en") for word in words])


@pytest.mark.parametrize("word", ["Um,", "Okay."])
def test_a_word_that_someone_keeps_saying_is_no_third_speaker(word):
    pieces = pieces_of([0, 1] * 10)
    alike = range(0, len(pieces), 6)
    for index in alike:
        pieces[index] = replace(pieces[index], vector=moved(pieces[index], 0, 1.8), clear_s=0.7)
    assert len(set(speakers_of(pieces, None))) == 3
    texts = [word if index in alike else f"word{index}" for index in range(len(pieces))]
    assert partition(speakers_of(saying(pieces, texts), None)) == [0, 0, 0, 1, 1, 1] * 10


def test_someone_who_only_says_no_is_still_found():
    pieces = [replace(it, clear_s=0.5) if it.track else it for it in pieces_of([0, 1] * 10)]
    texts = ["No." if it.track else f"word{index}" for index, it in enumerate(pieces)]
    assert partition(speakers_of(saying(pieces, texts), None)) == [0, 0, 0, 1, 1, 1] * 10


@pytest.mark.parametrize("caller", [0, 1])
def test_a_change_of_line_is_no_change_of_speaker(caller):
    people = [0] * 6 + [caller] * 6
    pieces = [replace(it, by_telephone=moved(it, 0, 1.2)) for it in pieces_of(people)]
    pieces[18:] = [replace(it, vector=it.by_telephone) for it in pieces[18:]]
    assert partition(speakers_of(pieces, None)) == np.repeat(people, 3).tolist()
    assert len(set(speakers_of([replace(it, by_telephone=None) for it in pieces], None))) == 2


def test_a_name_goes_to_the_one_speaker_who_is_likest_its_sample():
    pieces = pieces_of([0, 0, 0, 1, 1, 1, 2, 2])
    twin = [replace(it, vector=moved(it, 0, 0.3)) for it in pieces[:6]]
    speakers = {"twin": twin, "first": pieces[:6], "stranger": pieces[9:18]}
    assert recognized(speakers, {"Ada": pieces[3:9], "Absent": pieces[18:]}) == {"first": "Ada"}


def test_fewer_pieces_than_speakers():
    assert [len(speakers_of(pieces_of([0])[:n], 5)) for n in range(4)] == [0, 1, 2, 3]


def test_a_one_word_reply_is_a_segment_and_a_late_edge_is_not():
    times = [(0, 0.4), (0.4, 1), (1.1, 1.35), (1.5, 1.6), (1.6, 2)]
    words = tuple(
        Word(f" {w}", *t, 1)
        for w, t in zip(["You", "came,", "yes,", "and", "left"], times, strict=True)
    )
    turns = [Turn(0, 1, "a"), Turn(1.05, 1.58, "b"), Turn(1.58, 2, "a")]
    found = [(s.speaker, s.text) for s in attributed([Segment(words)], turns)]
    assert found == [("a", "You came,"), ("b", "yes,"), ("a", "and left")]


@given(TURNS.filter(bool), st.integers(1, 12))
def test_every_word_gets_a_speaker_and_keeps_its_place(turns, count):
    words = tuple(Word(f" w{i}", 3 * i, 3 * i + 0.5, 1) for i in range(count))
    segments = list(attributed([Segment(words, language="en")], joined(turns)))
    assert tuple(word for segment in segments for word in segment.words) == words
    assert {s.speaker for s in segments} <= {turn.speaker for turn in turns}
    assert all(a.speaker != b.speaker for a, b in itertools.pairwise(segments))
    assert {segment.language for segment in segments} == {"en"}


@given(TURNS, TURNS, st.integers(0, 1))
def test_der_equals_brute_force(reference, hypothesis, collar_s):
    ends = [at for turn in reference for at in (turn.start, turn.end)]
    scored = [t for t in np.arange(0.5, 30) if all(abs(t - at) > collar_s for at in ends)]
    said, heard = (
        [{turn.speaker for turn in turns if turn.start < t < turn.end} for t in scored]
        for turns in (reference, hypothesis)
    )
    least = min(
        sum(
            max(len(a), len(b)) - len(a & {order["abc".index(name)] for name in b})
            for a, b in zip(said, heard, strict=True)
        )
        for order in itertools.permutations("abc")
    )
    seconds = error_seconds(reference, hypothesis, collar_s)
    assert seconds.pop("speech") == sum(map(len, said))
    assert sum(seconds.values()) == least


def test_a_reader_on_another_day_is_no_new_speaker_among_distinct_voices():
    people = [0, 0, 1, 1, 2, 2, 3, 3] * 4
    pieces = pieces_of(people)
    pieces[48:] = [
        replace(it, vector=moved(it, 0, 1.0)) if people[index // 3] == 0 else it
        for index, it in enumerate(pieces[48:], 48)
    ]
    assert partition(speakers_of(pieces, None)) == np.repeat(people, 3).tolist()
    alone = [it for index, it in enumerate(pieces) if people[index // 3] == 0]
    assert len(set(speakers_of(alone, None))) == 2


def test_a_voice_may_drift_in_a_long_meeting_but_two_people_never_drift_into_one():
    people = [0, 0, 1, 1] * 30
    pieces = [replace(it, vector=moved(it, 1, 0.9)) for it in pieces_of(people)]
    for index in range(3, len(pieces), 12):
        for at in range(index, index + 3):
            pieces[at] = replace(pieces[at], vector=moved(pieces[at], 0, 0.7))
    pieces = [replace(it, by_telephone=it.vector + np.eye(128)[2]) for it in pieces]
    assert partition(speakers_of(pieces, None)) == np.repeat(people, 3).tolist()
    alike = [it for index, it in enumerate(pieces) if people[index // 3] == 0]
    assert len(set(speakers_of(alike, None))) == 2
