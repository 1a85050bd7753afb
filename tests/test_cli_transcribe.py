import functools
import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import termios
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from speech.batch.inputs import gather
from speech.files import atomic_path
from tests.sounds import DATA, RATE, ROOT, TEXTS, cut, encode, silence, spoken, words

RIVER, TRAIN = DATA / "river.ogg", DATA / "train.ogg"
COMMAND = [sys.executable, "-m", "speech", "transcribe", "--model", "tiny"]


@pytest.fixture
def transcribe(cli, recognizer):
    """While `recognizer` is alive, the command shares its model."""
    return lambda *argv: cli("transcribe", "--model", "tiny", "--device", "cpu", *argv)


def place(source, name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(source, name)


def written(folder="out"):
    files = (
        path for path in Path(folder).rglob("*") if path.is_file() and path.parent.name != ".speech"
    )
    return {str(path.relative_to(folder)): path.read_text().strip() for path in files}


def test_text_goes_to_standard_output(transcribe):
    assert transcribe(RIVER) == (0, TEXTS["river"] + "\n", "")


def test_several_files_are_told_apart(transcribe):
    _, out, _ = transcribe(RIVER, "--language", "en", TRAIN)
    assert out == f"==> {RIVER} <==\n{TEXTS['river']}\n==> {TRAIN} <==\n{TEXTS['train']}\n"
    _, out, _ = transcribe(RIVER, TRAIN, "-f", "json")
    assert [json.loads(line)["file"] for line in out.splitlines()] == [str(RIVER), str(TRAIN)]


def test_all_formats_and_an_awkward_name(transcribe):
    assert (
        transcribe("-f", "all", "-o", "out", "--", place(RIVER, "-Réunion 会议 v1.2.MP3"))[0] == 0
    )
    assert set(written()) == {
        f"-Réunion 会议 v1.2.{e}" for e in ("txt", "srt", "vtt", "tsv", "json")
    }


@pytest.mark.parametrize(
    "flags", [["--word-timestamps"], ["--word_timestamps", "True"], ["--word_timestamps=False"]]
)
def test_the_spellings_of_openai_whisper(transcribe, flags):
    shared = ["--output_format=json", "--output_dir", "my_out", "--beam_size", "2"]
    assert transcribe(*shared, "--initial_prompt", "Hi.", *flags, RIVER)[0] == 0
    assert json.loads(written("my_out")["river.json"])["options"]["beam_size"] == 2


def test_a_bad_file_gets_one_line_and_the_batch_goes_on(transcribe):
    Path("notes.wav").write_text("not audio")
    status, _, err = transcribe("notes.wav", "gone.wav", RIVER, "-o", "out")
    assert status == 1
    assert [line.split(": ")[1] for line in err.splitlines()] == ["notes.wav", "gone.wav"]
    assert written() == {"river.txt": TEXTS["river"]}


def test_a_damaged_tail_is_a_warning(transcribe):
    samples = np.concatenate([spoken("river"), silence(5)])
    status, out, err = transcribe(cut(encode("a.wav", samples, RATE, "wav", "pcm_s16le"), 0.6))
    assert (status, out.strip()) == (0, TEXTS["river"])
    assert "a.wav: warning: the file is cut off" in err


def test_a_file_with_no_samples_is_an_empty_transcript(transcribe):
    soundfile.write("a.wav", silence(0), RATE)
    assert transcribe("a.wav", "-o", "out")[0] == 0
    assert written() == {"a.txt": ""}


def test_a_folder_means_the_audio_in_it(transcribe):
    place(RIVER, "in/no-suffix"), place(TRAIN, "in/sub/b.ogg"), place(TRAIN, "in/.hidden.ogg")
    Path("in/notes.txt").write_text("hello")
    Path("in/broken.mp3").write_text("hello")
    os.mkfifo("in/pipe")
    status, _, err = transcribe("in", "-o", "out")
    assert (status, err.count("\n"), "broken.mp3" in err) == (1, 1, True)
    assert written() == {"no-suffix.txt": TEXTS["river"], "sub/b.txt": TEXTS["train"]}


def test_inputs_with_one_stem_both_survive(transcribe):
    names = [place(RIVER, "a/x.ogg"), place(TRAIN, "b/x.ogg"), place(TRAIN, "a/x.wav")]
    transcribe(*names, "-o", "out")
    assert written() == {
        "a/x.ogg.txt": TEXTS["river"],
        "b/x.ogg.txt": TEXTS["train"],
        "x.wav.txt": TEXTS["train"],
    }


@given(st.lists(st.from_regex(r"/none/([ab]/){0,2}[xX](-2)?(\.wav|\.mp3){0,2}", fullmatch=True)))
def test_output_names_never_clash(paths):
    inputs, _ = gather(paths)
    assert len({str(item.stem).lower() for item in inputs}) == len(set(paths))
    assert not any(Path(item.stem).is_absolute() for item in inputs)


def test_an_output_never_replaces_an_input(transcribe):
    status, _, err = transcribe(place(RIVER, "a.txt"), "-o", ".")
    assert (status, "would replace an input" in err) == (1, True)
    assert Path("a.txt").read_bytes() == RIVER.read_bytes()


def test_skip_existing_resumes(transcribe):
    place(DATA / "texts.json", "out/river.txt")
    before = written()
    assert transcribe(RIVER, TRAIN, "-o", "out", "--skip-existing")[0] == 0
    assert written() == before | {"train.txt": TEXTS["train"]}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-f", "all"], "needs --output-dir"),
        (["--language", "xx"], "no language 'xx'"),
        (["--model", "huge"], "'huge' is not a folder"),
        (["--device", "cuda:9"], "not available"),
        (["--device", "tpu"], "must be auto"),
        (["--threads", "-1"], "whole number"),
        (["-o", RIVER], "it is a file"),
    ],
)
def test_bad_settings_are_explained(cli, flags, cause):
    status, out, err = cli("transcribe", RIVER, "--model", "tiny", *flags)
    assert status != 0
    assert (out, cause in err) == ("", True)


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    def interrupted():
        with atomic_path(tmp_path / "a.txt") as partial:
            partial.write_text("ne")
            raise KeyboardInterrupt

    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert written(tmp_path) == {"a.txt": "old"}


def test_ctrl_c_keeps_finished_files_and_leaves_no_others(tmp_path):
    path = tmp_path / "a.wav"
    soundfile.write(path, np.tile(np.concatenate([spoken("river"), silence(3)]), 300), RATE)
    (tmp_path / "bad.wav").touch()
    command = [*COMMAND, RIVER, tmp_path / "bad.wav", path, "-o", tmp_path / "out"]
    # A shell's background jobs ignore SIGINT, and so would their children.
    listen = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=listen) as process:
        assert "bad.wav" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == "speech: interrupted\n"
    assert process.returncode == 130
    assert written(tmp_path / "out") == {"river.txt": TEXTS["river"]}


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_wait_on_a_pipe_and_leaves_nothing(tmp_path, sent):
    soundfile.write(tmp_path / "a.wav", np.concatenate([spoken("river"), silence(60)]), RATE)
    listen = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    command = [*COMMAND, "-", "-o", tmp_path / "out"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, preexec_fn=listen) as process:
        process.stdin.write((tmp_path / "a.wav").read_bytes()[:500_000])  # more than a pipe holds
        process.stdin.flush()
        process.send_signal(sent)
        assert process.wait(60) == 128 + sent
    assert written(tmp_path / "out") == {}


def test_standard_input_with_a_progress_bar_on_a_terminal():
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    out = subprocess.check_output([*COMMAND, "-"], input=RIVER.read_bytes(), stderr=theirs)
    assert out.decode() == TEXTS["river"] + "\n"
    assert b"%|" in os.read(ours, 10_000)


def test_an_installed_wheel_transcribes_the_sample(tmp_path):
    skipped = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    source, site = shutil.copytree(ROOT, tmp_path / "source", ignore=skipped), tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, source]
    subprocess.run(pip, check=True)
    settings = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}, "text": True}
    where = [sys.executable, "-c", "import speech; print(speech.__file__)"]
    assert subprocess.check_output(where, **settings).startswith(str(site))
    command = [site / "bin" / "speech", *COMMAND[3:], ROOT / "samples" / "hello.ogg"]
    assert words(subprocess.check_output(command, **settings))[:3] == ["hello", "and", "welcome"]
    assert "an4" in subprocess.check_output([command[0], "prepare", "--help"], **settings)
    assert "birnn" in subprocess.check_output([command[0], "train", "--help"], **settings)
    assert (site / "recipes/birnn/an4.toml").is_file()
    assert (site / "speech/models/shipped/g2p.safetensors").is_file()
