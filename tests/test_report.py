"""The report, lists of inputs, and what JSON says of its own making."""

import csv
import errno
import io
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import speech
from speech.audio.reading import Recording
from speech.batch.inputs import read_list
from speech.batch.jobs import Outcome
from speech.batch.report import COLUMNS, Report
from speech.batch.summary import Summary, confidence
from speech.errors import AudioError, SpeechError
from speech.formats.segments import Segment, Span, Word
from speech.formats.transcript import Transcript
from speech.provenance import Output
from tests.sounds import DATA, RATE, TEXTS, noise, spoken

RIVER, TRAIN = DATA / "river.ogg", DATA / "train.ogg"
TINY = ["transcribe", "--model", "tiny", "--language", "en"]
SUMMARY = Summary(2.0, 1.5, "en", None, 4, 0.9, [], 0.1)


def rows(path="report.csv", **dialect):
    with open(path, newline="", encoding="utf-8") as file:
        listed = list(csv.DictReader(file, **dialect))
    by_file = {row["file"]: row for row in listed}
    assert len(by_file) == len(listed)
    return by_file


def test_each_input_has_a_row_and_the_worst_sort_first(cli, recognizer):
    river = spoken("river")
    soundfile.write("clear.wav", river, RATE)
    soundfile.write("noisy.wav", river + noise(len(river) / RATE, river.std() * 0.7), RATE)
    Path("bad.wav").write_text("no audio")
    Path("empty").mkdir()
    status, _, _ = cli(*TINY, "*.wav", "empty", "-o", "out", "--report", "report.csv")
    found = rows()
    worst = sorted(found, key=lambda name: float(found[name]["confidence"]))
    assert (status, worst) == (1, ["empty", "bad.wav", "noisy.wav", "clear.wav"])
    clear, bad = found["clear.wav"], found["bad.wav"]
    assert (clear["status"], clear["language"], clear["speakers"]) == ("done", "en", "")
    assert int(clear["words"]) == len(TEXTS["river"].split())
    assert 1 < float(clear["speech"]) <= float(clear["duration"]) == round(len(river) / RATE, 3)
    assert (bad["status"], "not in an audio" in bad["warnings"]) == ("failed", True)


def test_a_resumed_report_has_the_rows_of_earlier_runs(cli, recognizer):
    resume = [*TINY, "-o", "out", "--skip-existing"]
    cli(*resume, RIVER)  # as if it had been killed before its row was written
    cli(*resume, "late.ogg", "--report", "report.csv")
    assert rows()["late.ogg"]["status"] == "failed"
    shutil.copy(TRAIN, "late.ogg")
    Path("out/garden.txt").write_text("from an earlier release")
    assert cli(*resume, RIVER, "late.ogg", DATA / "garden.ogg", "--report", "report.csv")[0] == 0
    assert [(row["status"], bool(row["confidence"])) for row in rows().values()] == [
        ("done", True),
        ("done", True),
        ("skipped", False),
    ]
    before = Path("report.csv").read_bytes()
    cli(*resume, RIVER, "--report", "report.csv")
    assert Path("report.csv").read_bytes() == before


def test_a_clash_has_its_row(cli):
    Path("river.txt").write_text("mine")
    assert cli(*TINY, RIVER, "-o", ".", "--report", "report.csv")[0] == 1
    assert (row := rows()[str(RIVER)])["status"] == "kept"
    assert "no record" in row["warnings"]


def test_a_row_is_on_disk_before_the_run_ends(tmp_path):
    Report(tmp_path / "r.csv").add([Outcome("a.wav", "done", SUMMARY)])
    assert rows(tmp_path / "r.csv")["a.wav"]["confidence"] == "0.9"


@pytest.mark.parametrize(("delimiter", "encoding"), [(";", "utf-8-sig"), ("\t", "utf-16")])
def test_a_persons_column_survives(tmp_path, delimiter, encoding):
    lines = [["checked by", "File", *COLUMNS[1:-1], "Time taken"], ["Zoë", "a.wav", "failed"]]
    path = tmp_path / "r.csv"
    path.write_text("".join(delimiter.join(line) + "\r\n" for line in lines), encoding)
    report = Report(path)
    report.add([Outcome("a.wav", "done", SUMMARY)])
    report.close()
    (row,) = csv.DictReader(path.read_text().splitlines(), delimiter=delimiter)
    assert (row["checked by"], row["status"], row["Time taken"]) == ("Zoë", "done", "0.1")


def test_another_table_is_not_taken_for_a_report(tmp_path):
    (path := tmp_path / "catalogue.csv").write_text("file,title\na.wav,Rivers\n")
    with pytest.raises(SpeechError, match="is kept"):
        Report(path)
    assert path.read_text() == "file,title\na.wav,Rivers\n"


@given(st.text(st.sampled_from('=+-@\t\r\n ",;aé\udce9'), max_size=6))
def test_a_name_stays_one_cell_of_text(tmp_path_factory, start):
    path = tmp_path_factory.mktemp("report") / "r.csv"
    for _ in range(2):
        report = Report(path)
        report.add([Outcome(f"{start}.wav", "failed", problems=[f"{start}.wav: empty"])])
        report.close()
    (row,) = rows(path).values()
    assert row["file"].endswith(".wav")
    assert not any(cell.startswith(tuple("=+-@\t\r")) for cell in row.values())


def test_speech_with_no_words_lowers_the_confidence():
    said = (Segment((Word(" Yes", 0, 1, 0.9), Word(" indeed", 1, 3, 0.7))),)
    assert confidence(Transcript(said, "en", 9)) == pytest.approx(0.8)
    assert confidence(Transcript(said, "en", 9, untranscribed=(Span(4, 7),))) == pytest.approx(0.4)
    assert confidence(Transcript((), None, 9)) == 0


def test_json_says_how_it_was_made(cli, recognizer):
    command = [*TINY, RIVER, "-f", "json", "--hotwords", "Thames", "--beam-size", "1"]
    printed = cli(*command)[1]
    cli(*command, "-o", "out")
    assert Path("out/river.json").read_text() == printed
    made = json.loads(printed)
    assert (made["file"], made["version"]) == (str(RIVER), speech.__version__)
    assert re.fullmatch("tiny@[0-9a-f]{7,}", made["model"])
    assert made["options"].items() >= {"hotwords": ["Thames"], "beam_size": 1}.items()


def test_inputs_come_from_a_list_as_windows_saves_it(cli, recognizer):
    shutil.copy(RIVER, "Zoë 1.ogg")
    Path("list.txt").write_text(f'"Zoë 1.ogg"\r\n\r\n{TRAIN} \r\n', "utf-16")
    assert cli(*TINY, "--files-from", "list.txt", "-o", "out")[0] == 0
    assert sorted(path.name for path in Path("out").glob("*.txt")) == ["Zoë 1.txt", "train.txt"]


@pytest.mark.parametrize(("text", "cause"), [(b"\n \n", "no files"), (b"a.wav\0b.wav\0", "NUL")])
def test_a_list_without_lines_of_names_is_refused(monkeypatch, text, cause):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
    with pytest.raises(SpeechError, match=cause):
        read_list(Path("-"))


def test_a_full_disk_ends_the_batch(cli, recognizer, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Output, "write", full)
    status, _, err = cli(*TINY, RIVER, TRAIN, "-o", "out")
    assert (status, err.count("No space left")) == (1, 1)


def test_a_share_that_fails_part_way_is_not_taken_for_a_damaged_file():
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if 1_000_000 < self.tell() < 1_500_000:
                raise OSError(errno.EIO, os.strerror(errno.EIO))
            return super().read(size)

    soundfile.write(content := io.BytesIO(), np.zeros(60 * RATE), RATE, format="wav")
    with pytest.raises(AudioError, match="Input/output error"):
        Recording(Failing(content.getvalue())).read(RATE)


def test_ranks_share_the_files_and_one_report(tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    loopback = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    command = [*TINY, RIVER, TRAIN, "gone.wav", "-o", "out", "--report", "report.csv"]
    done = subprocess.run(
        [*torchrun, *loopback, "--local-addr", "127.0.0.1", "-m", "speech", *command],
        cwd=tmp_path,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
    )
    assert done.returncode == 1
    assert (tmp_path / "out/train.txt").read_text().strip() == TEXTS["train"]
    statuses = {name: row["status"] for name, row in rows(tmp_path / "report.csv").items()}
    assert statuses == {str(RIVER): "done", str(TRAIN): "done", "gone.wav": "failed"}
