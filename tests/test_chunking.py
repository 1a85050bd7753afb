import itertools
import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speech import Word
from speech.audio.endpointing import Endpointer
from speech.audio.vad import FRAME_S, Vad, runs
from speech.transcribe import checking
from speech.transcribe.assembly import Assembler
from speech.transcribe.chunking import MAX_CHUNK_S, Chunk, Chunker
from speech.transcribe.stitching import stitch
from tests.sounds import DATA, RATE, TEXTS, silence, spoken


def story(rate=RATE):
    pauses = itertools.cycle([0.4, 0.4, 0.4, 0.4, 0.4, 0.4, 5])
    parts = [(spoken(name, rate), silence(next(pauses), rate)) for name in list(TEXTS) * 2]
    return np.concatenate([part for pair in parts for part in pair])


def cut_up(blocks, rate=RATE, **options):
    chunker = Chunker(rate, 30, **options)
    chunks = [chunk for block in blocks for chunk in chunker.feed(block)]
    return chunks + chunker.feed(silence(0), last=True)


def all_speech(seconds, start_s=0, overlaps_next=False):
    frames = round(seconds / FRAME_S)
    scored = np.ones(frames, "f4"), np.ones(frames, bool)
    return Chunk(start_s, RATE, silence(frames * FRAME_S), *scored, overlaps_next)


def said(text, start=0.0, pace=0.3):
    return [
        Word(f" {word}", start + i * pace, start + (i + 1) * pace, 1)
        for i, word in enumerate(text.split())
    ]


def text(words):
    return "".join(word.word for word in words).strip()


def test_the_detector_agrees_with_its_publishers_code():
    """In a process of its own, since importing that package changes torch's thread count."""
    code = f"""
import silero_vad, soundfile, torch
from speech.audio import vad as activity
samples = torch.tensor(soundfile.read({str(DATA / "german.ogg")!r}, dtype="float32")[0][:51200])
theirs = silero_vad.load_silero_vad().audio_forward(samples, 16000)[0]
ours, _ = activity._network()(torch.nn.functional.pad(samples, (64, 0)).unfold(0, 576, 512), None)
torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("gain", [1, 0.003])
def test_the_detector_hears_loud_and_faint_speech(gain):
    samples = np.concatenate([silence(2), spoken("garden") * gain])
    probabilities, _ = Vad(RATE).feed(samples, last=True)
    assert probabilities[:60].max() < 0.2
    assert np.median(probabilities[65:]) > 0.9


@settings(max_examples=8)
@given(st.lists(st.integers(0, 600_000), max_size=8), st.sampled_from([16_000, 44_100]))
def test_chunks_do_not_depend_on_block_sizes_and_hold_their_own_audio(cuts, rate):
    samples = story(rate)
    whole, pieces = cut_up([samples], rate), cut_up(np.split(samples, sorted(cuts)), rate)
    assert [(c.start_s, c.end_s) for c in pieces] == [(c.start_s, c.end_s) for c in whole]
    for chunk in pieces:
        start = round(chunk.start_s * rate)
        assert np.array_equal(chunk.samples, samples[start : start + len(chunk.samples)])


@given(st.text("x.", max_size=30), st.integers(1, 4))
def test_runs_and_endpoints_are_those_of_a_regular_expression(marks, pause):
    speech = np.array([mark == "x" for mark in marks], bool)
    found = re.finditer(rf"x(\.{{0,{pause - 1}}}x)*", marks)
    assert runs(speech, pause - 1) == [match.span() for match in found]
    first = re.search(rf"(?<=x)\.{{{pause}}}", marks)
    endpointer = Endpointer(pause * FRAME_S)
    assert [it.end for it in endpointer.utterances(speech) if it.ended][:1] == (
        [first.start()] if first else []
    )
    assert endpointer.has_ended(speech) == bool(re.search(rf"x\.{{{pause},}}$", marks))


def test_cuts_fall_in_pauses_and_lose_no_sound():
    samples = story()
    chunks = cut_up([samples])
    assert len(chunks) >= 3
    assert all(c.duration_s <= MAX_CHUNK_S and not c.overlaps_next for c in chunks)
    assert sum(c.duration_s for c in chunks) < len(samples) / RATE - 3
    assert sum((c.samples**2).sum() for c in chunks) == pytest.approx((samples**2).sum(), rel=1e-3)


def test_with_detection_off_everything_is_kept():
    samples = story() + 1e-4
    assert np.array_equal(
        np.concatenate([c.samples for c in cut_up([samples], keep_all=True)]), samples
    )


def test_speech_with_no_pause_is_cut_with_an_overlap():
    first, second = all_speech(20).halves()
    assert first.overlaps_next
    assert first.end_s - second.start_s == pytest.approx(2, abs=0.1)


@given(st.floats(-0.2, 0.2), st.floats(3, 6), st.booleans())
def test_stitching_keeps_each_word_once(disagreement_s, start_s, garbled_edges):
    truth = said(" ".join(f"w{i}" for i in range(30)))
    left = [word for word in truth if word.start < start_s + 2]
    right = [word for word in truth if word.end > start_s]
    right = said(text(right), right[0].start + disagreement_s)
    if garbled_edges:
        left[-1], right[0] = said("x.", left[-1].start)[0], said("Y", right[0].start)[0]
    joined = stitch(left, right, start_s, start_s + 2)
    assert text(joined) == text(truth)
    assert all(a.end <= b.start + 1e-9 for a, b in itertools.pairwise(joined))


def test_stitching_keeps_real_repeats():
    joined = stitch(said("no " * 6, pace=0.5), said("no " * 6, 1.05, pace=0.5), 1, 3)
    assert text(joined) == ("no " * 8).strip()


def test_stitching_goes_by_the_clock_when_no_word_is_shared():
    assert text(stitch(said("a b c d", pace=1), said("C D e", 2, pace=1), 2, 4)) == "a b c D e"


def test_words_held_for_an_overlap_come_out_if_it_never_comes():
    assembler = Assembler()
    assembler.add(all_speech(3, overlaps_next=True), said("One. Two three four five"), "en")
    assert [s.text for s in assembler.take(1)] == ["One."]
    assert [s.text for s in assembler.take(9)] == ["Two three four five"]


def test_segments_end_at_sentences_but_not_at_titles():
    assembler = Assembler()
    assembler.add(all_speech(5), said("Ask Mr. J. Smith. So do I. Why?"), "en")
    assert [s.text for s in assembler.take(9)] == ["Ask Mr. J. Smith.", "So do I.", "Why?"]


def test_repeats_with_no_audio_go_and_real_ones_stay():
    real = said("no no no thank you thank you")
    assert checking.without_loops(real) == real
    assert checking.without_loops(real + said("thank you " * 9, 2.1, pace=0.01)) == real


def test_skipped_speech_is_noticed():
    assert not checking.has_skipped(said("some words here " * 5), all_speech(4.5))
    assert checking.has_skipped(said("some words here " * 2), all_speech(4.5))
    assert checking.has_skipped(said("some words here " * 2, 2.7), all_speech(4.5))


def test_cyrillic_words_get_no_more_time_than_latin_ones():
    for word in ("slovo ", "\u0441\u043b\u043e\u0432\u043e "):
        assert checking.has_skipped(said(word * 8, pace=0.75), all_speech(6))


def test_stitching_keeps_the_words_that_the_second_chunk_skipped():
    assert text(stitch(said("a b c d", pace=1), said("e", 4, pace=1), 2, 4)) == "a b c d e"


@pytest.mark.parametrize(
    ("first", "second", "segments"),
    [
        ("We left and", "Tom stayed.", ["We left and Tom stayed."]),
        ("We left, as", "You know you did.", ["We left, as you know you did."]),
        ("We left early.", "to see Tom.", ["We left early to see Tom."]),
        ("We left early.", "Tom stayed.", ["We left early.", "Tom stayed."]),
    ],
)
def test_a_sentence_goes_on_where_chunks_meet(first, second, segments):
    assembler = Assembler()
    assembler.add(all_speech(1), said(first), "en")
    early = assembler.take(1)
    assembler.add(all_speech(1), said(second, 1.1), "en")
    assert [segment.text for segment in early + assembler.take(9)] == segments
