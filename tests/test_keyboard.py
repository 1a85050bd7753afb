import json
import shutil
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import soundfile

from speech.keyboard import hold
from speech.keyboard.hold import Gate
from speech.keyboard.typist import Typist
from tests.desktop import Terminal, display, until
from tests.sounds import DATA, RATE, TEXTS, silence, spoken
from tests.test_live import DICTATE, hesitant, pcm


@pytest.fixture(scope="module")
def desktop():
    if not (shutil.which("Xvfb") and shutil.which("xterm")):
        pytest.skip("needs Xvfb and xterm")
    with display() as name, pytest.MonkeyPatch.context() as patch:
        patch.setenv("DISPLAY", name)
        patch.delenv("WAYLAND_DISPLAY", raising=False)
        patch.setenv("XDG_SESSION_TYPE", "x11")
        yield name


@pytest.fixture
def terminal(desktop, tmp_path):
    with Terminal(desktop, tmp_path / "keys") as terminal:
        yield terminal


def layout(terminal):
    return [list(filter(None, key)) for key in terminal.display.get_keyboard_mapping(8, 248)]


@pytest.mark.parametrize("caps_lock", [False, True])
def test_any_script_is_typed_and_the_layout_is_left_as_it_was(terminal, caps_lock):
    sentences = [
        "Élodie's <café> costs 5 €, naïve señor Ærø!",
        " Привет, κόσμε.",
        "今日は良い天気ですね、明日も晴れるでしょう。",
        "我们下午三点在火车站见面。",
        " 안녕하세요.",
    ]
    before, typist = layout(terminal), Typist(None, erases=False)
    for _ in range(caps_lock):
        terminal.tap("Caps_Lock")
    for sentence in sentences:
        typist.write(sentence, ends_sentence=True)
    typist.write("cafe\N{COMBINING ACUTE ACCENT}\tand\rtea", ends_sentence=False)
    typist.finish()
    typist.close()
    for _ in range(caps_lock):
        terminal.tap("Caps_Lock")
    expected = f"{sentences[0]}{sentences[1]} {''.join(sentences[2:])} café and tea"
    assert terminal.all_text() == expected
    assert layout(terminal) == before


def test_only_what_lies_before_the_cursor_is_erased(terminal, caplog):
    typist = Typist(None, erases=True)
    typist.write(" One.", ends_sentence=True)
    typist.write(" Two.", ends_sentence=True)
    typist.erase(" Two.")
    typist.erase(".")
    typist.write(", three.", ends_sentence=True)
    until(lambda: terminal.text() == "One, three. ")
    terminal.tap("x")
    until(lambda: not typist._erasable)
    typist.erase(" One, three.")
    typist.finish()
    typist.close()
    assert terminal.all_text() == "One, three. x"
    assert "was not erased" in caplog.text


def test_a_hesitant_sentence_is_typed_as_one_and_enter_is_never_pressed(cli, terminal):
    soundfile.write("a.wav", np.concatenate([hesitant(), silence(2), spoken("train")]), RATE)
    assert cli(*DICTATE[3:], "--input", "a.wav", "--type")[0] == 0
    assert terminal.all_text() == f"{TEXTS['river']} {TEXTS['train']} "


def test_a_scratched_sentence_leaves_the_window_the_output_and_the_file(cli, terminal, tmp_path):
    (tmp_path / "terms").write_text("turn on the light => scratch that\nslowly => comma")
    parts = [spoken("river"), silence(1), spoken("train"), silence(1), spoken("command")]
    soundfile.write("a.wav", np.concatenate(parts), RATE)
    flags = ["--glossary", "terms", "--spoken-punctuation", "--pause", 0.5, "--type", "-o", "."]
    text = "A small boat was moving, down the river."
    assert cli(*DICTATE[3:], "--input", "a.wav", *flags)[:2] == (0, f"{text}\n")
    assert (terminal.all_text(), (tmp_path / "a.txt").read_text()) == (f"{text} ", f"{text}\n")


def test_only_speech_under_the_held_key_is_typed_and_not_as_shortcuts(terminal):
    command = [*DICTATE, "--raw", str(RATE), "--type", "--hold", "ctrl_r", "--json"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        watchdog = threading.Timer(180, process.kill)
        watchdog.start()
        assert b"hold ctrl_r" in process.stderr.readline()
        process.stdin.write(pcm(np.concatenate([spoken("train"), silence(60)])))
        time.sleep(1)  # this audio comes faster than speech, and must pass before the press
        terminal.key("Control_R", down=True)
        process.stdin.write(pcm(np.concatenate([silence(9), spoken("river"), silence(0.6)])))
        events = map(json.loads, process.stdout)
        next(event for event in events if event["event"] == "final")
        assert terminal.text() == ""
        time.sleep(1)  # for the rest to be read
        terminal.key("Control_R", down=False)
        until(lambda: terminal.text().endswith(". "))
        process.communicate(pcm(np.concatenate([silence(1), spoken("train")])))
        watchdog.cancel()
    assert (process.returncode, terminal.all_text()) == (0, f"{TEXTS['river']} ")


def test_the_gate_keeps_a_lead_and_a_tail_and_the_clock(monkeypatch):
    timers = []

    class Timer:
        def __init__(self, _, close):
            self.close, self.start, self.cancel = close, bool, bool
            timers.append(self)

    def source():
        yield np.full(1000, 1.0)
        gate.change(True)
        yield np.full(200, 2.0)
        gate.change(False)  # as when a key repeats
        gate.change(True)
        timers[0].close()
        yield np.full(200, 2.0)
        gate.change(False)
        yield np.full(15, 3.0)
        timers[1].close()
        yield np.full(1000, 4.0)

    monkeypatch.setattr(hold.threading, "Timer", Timer)
    gate = Gate(100, closing_s=2)
    passed = np.concatenate(list(gate.blocks(source())))
    np.testing.assert_array_equal(passed, np.repeat([0, 1, 2, 3, 0], [970, 30, 400, 15, 1000]))


def test_an_unknown_key_is_refused_with_the_known_ones(cli, desktop):
    status, _, err = cli(*DICTATE[3:], "--raw", RATE, "--hold", "banana")
    assert (status, "no key 'banana'" in err, "f9" in err) == (1, True, True)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"WAYLAND_DISPLAY": "wayland-0"}, "--type cannot work on Wayland"),
        ({}, "--type needs a desktop, and DISPLAY is not set"),
    ],
)
@pytest.mark.skipif(sys.platform != "linux", reason="Linux's causes")
def test_where_typing_is_not_allowed_the_cause_is_named(monkeypatch, variables, cause):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "XDG_SESSION_TYPE"):
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    command = [*DICTATE, "--input", DATA / "river.ogg", "--type"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert cause in done.stderr
