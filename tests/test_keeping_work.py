"""No command replaces a file that is someone's work, or passes over work that is still to do."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from speech.cli.autosave import Autosave
from speech.errors import SpeechError
from speech.provenance import Output, file_mark
from tests import toys
from tests.serving import eventually
from tests.sounds import DATA, RATE, TEXTS, errors, silence, spoken

RIVER, TRAIN = DATA / "river.ogg", DATA / "train.ogg"
TINY = ["--model", "tiny", "--language", "en"]


def box(name, recording):
    Path(name).mkdir()
    shutil.copy(recording, f"{name}/tape.ogg")
    return name


@pytest.mark.parametrize(
    "command", [["transcribe", RIVER], ["dictate", "--input", RIVER], ["align", RIVER, "said.txt"]]
)
def test_only_an_unchanged_output_of_the_same_input_is_replaced(cli, recognizer, command):
    Path("said.txt").write_text(TEXTS["river"])
    command, path = [*command, *TINY, "-o", "out", "-f", "txt"], Path("out/river.txt")
    assert [cli(*command)[0] for _ in range(2)] == [0, 0]
    path.write_text("corrected")
    status, out, err = cli(*command)
    assert (status, out, path.read_text()) == (1, "", "corrected")
    assert "river.txt has been changed" in err
    assert cli(*command, "--overwrite")[0] == 0
    assert errors(TEXTS["river"], path.read_text()) <= 1


def test_the_batch_goes_on_past_a_file_with_no_record(cli, recognizer):
    Path("river.txt").write_text("mine")
    status, _, err = cli("transcribe", RIVER, TRAIN, *TINY, "-o", ".")
    assert (status, "no record" in err, Path("river.txt").read_text()) == (1, True, "mine")
    assert Path("train.txt").exists()
    assert cli("transcribe", RIVER, TRAIN, *TINY, "-o", ".", "--skip-existing")[0] == 0


def test_resuming_writes_the_missing_format_and_keeps_the_corrected_one(cli, recognizer):
    command = ["transcribe", RIVER, *TINY, "-o", "out", "-f", "all", "--skip-existing"]
    cli(*command)
    Path("out/river.txt").write_text("corrected")
    Path("out/river.srt").unlink()
    assert cli(*command)[0] == 0
    assert (Path("out/river.txt").read_text(), Path("out/river.srt").exists()) == (
        "corrected",
        True,
    )


def test_a_namesake_is_not_skipped_and_a_moved_archive_is(cli, recognizer):
    resume = [*TINY, "--skip-existing", "-o"]
    cli("transcribe", box("box1", RIVER), *resume, "out")
    status, _, err = cli("transcribe", box("box2", TRAIN), *resume, "out", "-f", "all")
    assert (status, "made from another input" in err) == (1, True)
    assert [path.name for path in Path("out").glob("tape.*")] == ["tape.txt"]
    status, _, err = cli("transcribe", box("moved", RIVER), *resume, shutil.move("out", "new"))
    assert (status, "skipping 1 of 1" in err) == (0, True)


def test_an_alignment_replaces_the_draft_but_not_the_other_way_round(cli, recognizer):
    Path("said.txt").write_text(TEXTS["river"])
    flags = [*TINY, "-o", "out", "-f", "srt"]
    commands = ["transcribe", RIVER], ["align", RIVER, "said.txt"], ["transcribe", RIVER]
    assert [cli(*command, *flags)[0] for command in commands] == [0, 0, 1]


def test_prepare_keeps_a_corrected_manifest(cli, tmp_path):
    source = toys.write_recordings(tmp_path / "audio", toys.sentences(8))
    command, path = (
        ["prepare", "folder", "--source", source, "-o", "data"],
        Path("data/train.jsonl"),
    )
    assert [cli(*command)[0] for _ in range(2)] == [0, 0]
    path.write_text("corrected")
    assert (cli(*command)[0], path.read_text()) == (1, "corrected")
    assert (cli(*command, "--overwrite")[0], path.read_text()[0]) == (0, "{")


def test_train_wake_keeps_another_model(cli):
    Path("mine.safetensors").write_text("a model")
    status, _, err = cli("train-wake", "hey kitchen", "-o", "mine.safetensors")
    assert (status, "--overwrite" in err) == (1, True)


def write(output, text):
    with output.replacing() as partial:
        partial.write_text(text)


def test_a_kill_between_the_record_and_the_file_leaves_it_replaceable(tmp_path, monkeypatch):
    output, move = Output(tmp_path / "a.txt", ["tape"]), Path.replace
    write(output, "first")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", lambda a, b: sys.exit() if b == output.path else move(a, b))
        with pytest.raises(SystemExit):
            write(output, "second")
    assert (output.path.read_text(), output.clash()) == ("first", "")


def test_of_two_writers_the_later_does_not_replace_the_earlier(tmp_path):
    ours, theirs = (Output(tmp_path / "a.txt", [tape]) for tape in ("one", "two"))

    def overtaken():
        with ours.replacing() as partial:
            partial.write_text("ours")
            write(theirs, "theirs")

    with pytest.raises(SpeechError, match="another input"):
        overtaken()
    assert ours.path.read_text() == "theirs"


@pytest.mark.parametrize("damage", [b"", b"[1]", b'{"a": 3}', b'{"a": []}', b"\xff"])
def test_a_damaged_record_keeps_the_file(tmp_path, damage):
    write(output := Output(tmp_path / "a.txt", ["tape"]), "first")
    Path(output._record).write_bytes(damage)
    assert "no record" in output.clash()


def test_tapes_of_one_length_with_silent_ends_differ(tmp_path):
    for name in "ab":
        (tmp_path / name).write_bytes(bytes(200_000) + name.encode() * 200_000 + bytes(200_000))
    assert file_mark(tmp_path / "a") != file_mark(tmp_path / "b")


def test_a_killed_dictation_has_its_sentences_on_disk(tmp_path):
    command = [sys.executable, "-m", "speech", "dictate", *TINY, "--raw", str(RATE), "-o", tmp_path]
    audio = np.concatenate([spoken("river"), silence(2)])
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        try:
            process.stdin.write((audio * 32767).astype("<i2").tobytes())
            process.stdin.flush()
            eventually(lambda: any("river" in it.read_text() for it in tmp_path.glob("dict*.txt")))
        finally:
            process.send_signal(signal.SIGKILL)
    assert errors(TEXTS["river"], next(tmp_path.glob("dictation-*.txt")).read_text()) <= 1


def test_a_session_whose_file_is_edited_goes_on_in_another(tmp_path):
    said, path = ["One."], tmp_path / "notes.txt"
    with Autosave([Output(path, ["session"])], lambda _: " ".join(said)) as saved:
        saved.changed()
        eventually(path.exists)
        path.write_text("edited")
        said.append("Two.")
    assert (path.read_text(), (tmp_path / "notes-2.txt").read_text()) == ("edited", "One. Two.")
