import itertools
import json
import os
import pty
import re
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import speech
from speech.cli.captions import Captions
from speech.cli.dictation import Dictation
from speech.engines.auto import Auto
from speech.transcribe.keeping_up import keeping_up
from speech.transcribe.seams import after_known
from speech.transcribe.stitching import continuation
from tests.sounds import DATA, RATE, TEXTS, errors, melody, noise, silence, spoken

DICTATE = [sys.executable, "-m", "speech", "dictate", "--model", "tiny", "--language", "en"]
CUT_S = 0.78


def follow(session, samples, block_s):
    """Each event, with the time at which it came."""
    size = round(block_s * RATE)
    for start in range(0, len(samples), size):
        yield from (((start + size) / RATE, e) for e in session.feed(samples[start : start + size]))
    yield from ((len(samples) / RATE, event) for event in session.finish())


def pcm(samples):
    return (samples * 32767).astype("<i2").tobytes()


def unbroken(*names):
    """The sentences with the silence round each cut away."""
    loud = [np.flatnonzero(np.abs(spoken(name)) > 0.02) for name in names]
    return np.concatenate([spoken(n)[at[0] : at[-1]] for n, at in zip(names, loud, strict=True)])


def hesitant(pause_s=0.9):
    """A sentence with a pause after "A small boat"."""
    river, cut = spoken("river"), round(CUT_S * RATE)
    return np.concatenate([river[:cut], silence(pause_s), river[cut:]])


def test_words_appear_and_become_final_while_the_speech_goes_on(recognizer):
    session, audio = recognizer.live(sample_rate=RATE), unbroken(*TEXTS)
    events = list(follow(session, audio, 0.1))
    finals = [(at_s, event) for at_s, event in events if isinstance(event, speech.Final)]
    text = "".join(final.text for _, final in finals)
    assert errors(" ".join(TEXTS.values()), text) <= 3
    assert isinstance(events[0][1], speech.Partial)
    assert events[0][0] < 1.5
    assert np.median([at_s - word.end for at_s, final in finals for word in final.words]) < 1.6
    times = [t for _, final in finals for word in final.words for t in (word.start, word.end)]
    assert times == sorted(times)
    assert finals[-1][1].ends_sentence
    assert (session.transcript().text, session.transcript().language) == (text.strip(), "en")
    assert session._window.duration_s < 11


def test_a_pause_makes_every_word_final(recognizer):
    session = recognizer.live(sample_rate=RATE, language="en")
    assert session.feed(spoken("river")[: 2 * RATE])
    assert session.speaking
    *_, last = session.feed(np.concatenate([spoken("river")[2 * RATE :], silence(0.6)]))
    assert (last.ends_sentence, session.speaking) == (True, False)
    assert session.transcript().text == TEXTS["river"]
    assert session.finish() == []


def finals_of(recognizer, audio, **options):
    session = recognizer.live(sample_rate=RATE, **options)
    events = follow(session, audio, 0.25)
    return session, [(at_s, event) for at_s, event in events if isinstance(event, speech.Final)]


def test_a_hesitation_ends_no_sentence_and_holds_back_no_word(recognizer):
    audio = np.concatenate([hesitant(), silence(2.5)])
    session, finals = finals_of(recognizer, audio, language="en", pause_s=1.5)
    assert "".join(final.text for _, final in finals).strip() == TEXTS["river"]
    assert [final.text for _, final in finals if final.ends_sentence] == ["."]
    assert session.transcript().segments[0].words[3].start == pytest.approx(CUT_S + 0.9, abs=0.2)
    assert finals[-1][0] - finals[-2][0] >= 0.75  # only the full stop waits
    assert session.transcript().text == TEXTS["river"]


def test_a_word_that_is_timed_anew_is_not_doubled():
    known = [speech.Word(" Hey", 0.2, 0.4, 1), speech.Word(" Joe.", 0.4, 0.7, 1)]
    again = [speech.Word(" Hey,", 0.2, 0.6, 1), speech.Word(" Joe,", 1.9, 2.6, 1)]
    more = [speech.Word(" Joe", 2.7, 3, 1)]
    assert after_known(known, again + more) == (",", more)


def test_the_first_sentence_in_another_language_is_not_translated(recognizer):
    audio = np.concatenate([spoken("river"), silence(0.7), spoken("german")[: 4 * RATE]])
    session, _ = finals_of(recognizer, audio, pause_s=1.5)
    english, *german = session.transcript().segments
    assert (english.text, {segment.language for segment in german}) == (TEXTS["river"], {"de"})


def test_a_glossary_rewrites_events_and_transcript_across_a_hesitation(recognizer, tmp_path):
    (tmp_path / "terms").write_text("boat was moving => boat drifted\nriver => Thames")
    options = {"language": "en", "pause_s": 1.5, "glossary": tmp_path / "terms", "clean": True}
    session, finals = finals_of(recognizer, hesitant(), **options)
    assert [final.text.strip() for _, final in finals] == [session.transcript().text]
    assert session.transcript().text == "A small boat drifted slowly down the Thames."


def test_a_backlog_loses_nothing_and_takes_few_decodings(recognizer, monkeypatch):
    decode, calls = recognizer._engine.decode, []
    monkeypatch.setattr(recognizer._engine, "decode", lambda *a: calls.append(1) or decode(*a))
    session = recognizer.live(sample_rate=RATE, language="en")
    audio = np.concatenate([unbroken(*TEXTS, *list(TEXTS)[::-1][1:]), silence(3), spoken("river")])
    list(follow(session, audio, 60))
    said = [*TEXTS.values(), *list(TEXTS.values())[::-1][1:], TEXTS["river"]]
    assert errors(" ".join(said), session.transcript().text) <= 4
    assert len(calls) <= 6


def test_a_model_of_short_clips_is_never_given_longer_ones(recognizer, monkeypatch):
    encode, lengths = recognizer._engine.encode, []
    monkeypatch.setattr(
        recognizer._engine, "encode", lambda x: lengths.extend(map(len, x)) or encode(x)
    )
    monkeypatch.setattr(recognizer._engine, "longest_clip_s", 4.0)
    session = recognizer.live(sample_rate=RATE, language="en")
    list(follow(session, np.concatenate([unbroken("river", "train"), silence(1.9)] * 2), 60))
    assert max(lengths) <= 4 * RATE
    said = f"{TEXTS['river']} {TEXTS['train']} " * 2
    assert errors(said, session.transcript().text) <= 5


def test_other_sounds_give_nothing_and_are_not_kept(recognizer):
    session = recognizer.live(sample_rate=RATE)
    assert not list(follow(session, np.concatenate([silence(20), noise(10), melody()]), 0.5))
    assert session._window.duration_s < 1
    assert (session.transcript().duration, session.transcript().language) == (40, None)


@given(st.integers(1, 8), st.integers(0, 7), st.floats(-0.2, 0.2), st.booleans())
def test_the_continuation_survives_other_times_and_spellings(known, skipped, shift_s, respelled):
    said = ["we", "planted", "seven", "apple", "trees", "behind", "the", "garden", "wall"]
    words = [speech.Word(f" {w}", 1 + 0.3 * i, 1.3 + 0.3 * i, 1) for i, w in enumerate(said)]
    again = [
        speech.Word(w.word.title() + "," * respelled, w.start + shift_s, w.end + shift_s, 1)
        for w in words[min(skipped, known - 1) :]
    ]
    rest = continuation(words[:known], again)
    assert [word.word.strip(" ,").lower() for word in rest] == said[known:]
    assert rest[0].start >= words[known - 1].end


def test_a_file_is_printed_handed_to_a_program_and_saved(cli, tmp_path):
    soundfile.write("a.wav", np.concatenate([spoken("river"), silence(1), spoken("train")]), RATE)
    (tmp_path / "keep.py").write_text("open('typed', 'a').write(input() + '|')")
    program = f"{sys.executable} keep.py"
    status, out, _ = cli(
        *DICTATE[3:], "--input", "a.wav", "--exec", program, "-o", ".", "-f", "srt"
    )
    assert (status, out) == (0, f"{TEXTS['river']}\n{TEXTS['train']}\n")
    assert (tmp_path / "typed").read_text() == out.replace("\n", "|")
    assert (tmp_path / "a.srt").read_text().count("-->") == 2


def test_ctrl_c_finishes_the_sentence_from_a_raw_pipe(tmp_path):
    command = [*DICTATE, "--raw", "8000", "--json", "-o", tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        audio = pcm(spoken("river", 8000))
        for part in (audio[:1001], audio[1001:]):  # a write may end inside a sample
            process.stdin.write(part)
            process.stdin.flush()
        events = [json.loads(process.stdout.readline())]
        process.send_signal(signal.SIGINT)
        events += map(json.loads, process.stdout)
        assert process.wait() == 0
    finals = [event for event in events if event["event"] == "final"]
    assert list(finals[0]) == ["event", "text", "start", "end", "words"]
    assert errors(TEXTS["river"], "".join(final["text"] for final in finals)) <= 1
    assert errors(TEXTS["river"], next(tmp_path.glob("dictation-*.txt")).read_text()) <= 1


def test_a_terminal_shows_tentative_words_dimmed():
    ours, theirs = pty.openpty()
    command, environment = [*DICTATE, "--input", DATA / "river.ogg"], os.environ | {"TERM": "xterm"}
    assert not subprocess.run(command, stdout=theirs, env=environment).returncode
    shown = os.read(ours, 1 << 16).decode()
    assert re.search(r"\x1b\[2m[^\x1b]*boat", shown)
    assert f"{TEXTS['river']}\r\n" in shown


@pytest.mark.parametrize(("block_s", "messages"), [(2, 1), (60, 0)])
def test_a_slow_machine_is_told_once(recognizer, monkeypatch, capsys, block_s, messages):
    ticks = iter(range(0, 1000, 2))
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))
    session = recognizer.live(sample_rate=RATE)
    Dictation(session).follow([silence(block_s)] * 7, Captions(print), print, paced=True)
    assert capsys.readouterr().err.count("cannot keep up") == messages


@pytest.mark.parametrize(
    ("encoding_s", "language", "loaded", "kept"),
    [(0.05, "English", ["base"], True), (0.5, None, ["base"], False), (0.5, "nl", [], True)],
)
def test_granite_is_taken_only_where_it_would_keep_up_and_is_not_loaded_to_find_out(
    recognizer, monkeypatch, caplog, encoding_s, language, loaded, kept
):
    names, base = [], recognizer._engine
    auto = Auto(lambda name: names.append(name) or base, base.device)
    clock = SimpleNamespace(monotonic=itertools.count(step=encoding_s).__next__)
    monkeypatch.setattr("speech.transcribe.keeping_up.time", clock)
    assert keeping_up(auto, language, 1) is (auto if kept else base)
    assert (names, "using Whisper base" in caplog.text) == (loaded, not kept)
    assert keeping_up(base, language, 1) is base


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--raw", "16000", "--mic", "1"], "cannot go with --mic"),
        (["--raw", "16", "--input", DATA / "river.ogg"], "16 Hz, is not in"),
        (["--raw", "16000", "--input", "gone.raw"], "gone.raw: No such file"),
        (["--hold", "f9", "--input", DATA / "river.ogg"], "--hold is for a microphone or a pipe"),
        (["-f", "srt"], "needs --output-dir"),
    ],
)
def test_bad_flags_name_the_cause(cli, flags, cause):
    status, out, err = cli(*DICTATE[3:], *flags)
    assert (status, out) == (1, "")
    assert cause in err


def test_listen_takes_raw_audio_too(cli, tmp_path):
    from tests.test_listener import scene

    (tmp_path / "a.raw").write_bytes(pcm(scene(1, "wake", 1)))
    flags = ["--wake", "hey kitchen", "--no-command", "--no-confirm"]
    assert "hey kitchen" in cli("listen", *flags, "--raw", RATE, "--input", "a.raw")[1]
