"""Bad flags, full disks, closed pipes and Windows' habits, which every command must survive."""

import argparse
import io
import os
import subprocess
import sys
import threading
from pathlib import Path

import loky
import pytest
import torch

from speech.audio.reading import Recording
from speech.batch.inputs import gather
from speech.cli.arguments import natural, number, positive
from speech.cli.process import start_torch
from tests.sounds import DATA, RATE

RIVER = DATA / "river.ogg"
LATIN = os.fsdecode(b"Jos\xe9")


@pytest.mark.parametrize(
    "command",
    [
        ["transcribe", RIVER, "-o", "out", "--speaker-names"],
        ["transcribe", RIVER, "--hotwords"],
        ["transcribe", RIVER, "--initial-prompt"],
        ["listen", "--wake"],
        ["generate", "g2p"],
    ],
)
def test_text_in_another_encoding_is_named(cli, command):
    status, _, err = cli(*command, LATIN)
    assert (status, r"Jos\xe9' is not UTF-8" in err) == (2, True)


def test_a_files_name_may_be_in_any_encoding(cli, recognizer):
    Path(f"{LATIN}.ogg").write_bytes(RIVER.read_bytes())
    assert cli("transcribe", f"{LATIN}.ogg", "--model", "tiny", "-f", "all", "-o", LATIN)[0] == 0
    assert "river" in Path(LATIN, f"{LATIN}.json").read_text()


@pytest.mark.parametrize("kind", [natural, positive, number(0, 60)])
@pytest.mark.parametrize("text", ["", "-1", "nan", "inf", "1e300", "9" * 5000, "²", "1,5"])
def test_a_number_past_its_limits_is_refused(kind, text):
    with pytest.raises(argparse.ArgumentTypeError, match=r"from [01] to"):
        kind(text)


def test_threads_are_no_more_than_the_processors():
    before = torch.get_num_threads()
    start_torch(100_000)
    taken = torch.get_num_threads()
    torch.set_num_threads(before)
    assert taken == loky.cpu_count()


def test_a_url_is_not_taken_for_a_folder(cli):
    status, _, err = cli("export", "tiny", "-o", "s3://models/tiny")
    assert (status, "not the URL" in err, os.listdir()) == (2, True, [])


def program(body, **streams):
    code = f"""import speech.cli.devices as command, speech.cli.main as cli
from speech.cli.console import report, show
def run(args):
    {body}
    return 0
command.run = run
cli.run()"""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    done = subprocess.run([sys.executable, "-c", code, "devices"], text=True, **streams)
    return done.returncode, done.stdout, done.stderr


def test_an_unforeseen_error_is_one_line():
    line = "speech: RuntimeError: disk full (SPEECH_DEBUG=1 shows where)\n"
    assert program("raise RuntimeError('disk\\nfull')") == (1, "", line)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_stops_results_but_not_messages():
    with open("/dev/full", "w") as full:
        line = "speech: standard output: No space left on device\n"
        assert program("show('a')", stdout=full) == (1, None, line)
        assert program("report('a'); show('b')", stderr=full) == (0, "b", None)


def test_a_closed_pipe_ends_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    assert program("show('a')", stdout=writing) == (141, None, "")
    command = [sys.executable, "-m", "speech", "--help"]
    assert not subprocess.run(command, stdout=writing, stderr=subprocess.PIPE).stderr
    os.close(writing)


class WindowsPipe(io.FileIO):
    def seekable(self):
        return True

    def seek(self, *_):
        return 0

    tell = seek


def test_a_pipe_that_claims_to_seek_is_read_in_order():
    reading, writing = os.pipe()

    def write():
        with open(writing, "wb") as pipe:
            pipe.write(RIVER.read_bytes())

    threading.Thread(target=write).start()
    with io.BufferedReader(WindowsPipe(reading)) as pipe:
        assert len(Recording(pipe).read(RATE)) == len(Recording(RIVER).read(RATE))


def test_wildcards_that_the_shell_left_are_expanded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["box [1]/a.wav", "box [1]/b.wav", "box [1]/c/d.wav", "why?.wav", "whys.wav"]
    for path in map(Path, names):
        path.parent.mkdir(exist_ok=True)
        path.touch()

    def found(pattern):
        return [item.source for item in gather([pattern])[0]]

    assert found("box [1]/*.wav") == names[:2]
    assert found("box*/**/?.wav") == names[:3]
    assert found("why?.wav") == ["why?.wav"]
    assert found("*.mp3") == ["*.mp3"]  # and so is reported as missing
