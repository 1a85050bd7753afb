import json
import os
import subprocess
import sys

import pytest

from speech.cli.program import split_command
from tests import toys
from tests.sounds import DATA

PREPARE = [sys.executable, "-m", "speech", "prepare", "pairs", "--source", "a.tsv", "-o", "data"]


def test_a_manifests_escapes_do_not_reach_the_terminal(cli, tmp_path):
    name = "\x1b]0;title\x07\x9b2J"
    row = {"id": name, "audio_filepath": str(DATA / "river.ogg"), "offset": 0, "duration": 1}
    manifest = toys.write_rows(tmp_path / "m.jsonl", [row | {"text": "a \x1b[31m b"}])
    command = ["evaluate", "tiny", manifest, "--normalizer", "none"]
    plain, as_json = cli(*command)[1], cli(*command, "--json")[1]
    assert r"\u001b]0;title" in plain
    assert (plain + as_json).replace("\n", "").isprintable()
    assert json.loads(as_json)["worst"][0]["id"] == name


@pytest.mark.skipif(sys.platform == "win32", reason="needs preexec_fn")
@pytest.mark.parametrize(
    ("closed", "status", "lines", "err"),
    [(0, 0, 3, ""), (1, 1, 0, "speech: standard output is closed\n"), (2, 0, 3, "")],
)
def test_a_closed_standard_stream(tmp_path, closed, status, lines, err):
    (tmp_path / "a.tsv").write_text("".join(f"a{n}\tb\n" for n in range(40)))
    done = subprocess.run(
        PREPARE, cwd=tmp_path, capture_output=True, text=True, preexec_fn=lambda: os.close(closed)
    )
    assert (done.returncode, done.stdout.count("\n"), done.stderr) == (status, lines, err)


def test_no_semaphore_outlives_the_program():
    code = """import multiprocessing, speech.cli.main as cli
lock = multiprocessing.get_context("spawn").Lock()
cli.main = lambda argv: 0
cli.run()"""
    assert not subprocess.run([sys.executable, "-c", code], capture_output=True).stderr


def test_a_command_line_loses_its_quotes_on_every_system():
    line = r""""C:\Program Files\a.exe" --to="b c" C:\O'Neil\ #1"""
    words = [r"C:\Program Files\a.exe", "--to=b c", "C:\\O'Neil\\", "#1"]
    assert split_command(line, windows=True) == words
    assert split_command(r"""a\ b 'c d' "e" #1""", windows=False) == ["a b", "c d", "e", "#1"]
