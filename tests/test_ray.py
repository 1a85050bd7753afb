"""Batches on real Ray clusters, whose every process listens only on loopback."""

import csv
import ipaddress
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import speech
from speech.batch.cluster import Share, choose_share, grouped
from speech.batch.connection import private_environment
from speech.batch.folder import give_label
from speech.batch.jobs import Job
from speech.batch.worker import Site
from speech.errors import SpeechError
from tests.sounds import DATA, RATE, TEXTS, errors, silence, spoken

COMMAND = [sys.executable, "-m", "speech", "transcribe", "--model", "tiny", "--language", "en"]
FLAGS = ["in", "-o", "out", "--report", "report.csv", "--device", "cpu"]

# Every process notes what it does. A recording's name says what befalls the one that opens it.
MISHAPS = """
import os, sys, time
ROOT = os.path.dirname(__file__)
def note(what, name=""):
    with open(ROOT + "/events", "a") as events:
        print(what, os.getpid(), name, file=events)
def hook(event, details):
    if event == "import" and details[0] == "torch":
        note("torch")
    elif event == "open" and str(details[0]).endswith(".wav"):
        note("open", name := os.path.basename(details[0]))
        while os.path.exists(f"{ROOT}/hold-{name}"):
            time.sleep(0.05)
        if name == "crash.wav":
            os.kill(os.getpid(), 9)
    elif event == "os.rename" and os.path.basename(os.path.dirname(details[1])) == "out":
        if os.path.exists(fatal := f"{ROOT}/die-{os.path.basename(details[1])}"):
            os.remove(fatal)
            os.kill(os.getpid(), 9)
        note("write", os.path.basename(details[1]))
    elif event in ("socket.connect", "socket.getaddrinfo"):
        note("reach", details[0] if event == "socket.getaddrinfo" else details[1][0])
sys.addaudithook(hook)
"""


@pytest.fixture
def site(tmp_path, monkeypatch, recognizer):
    """`recognizer` has put the model in the cache."""
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    Path("events").touch()
    Path("sitecustomize.py").write_text(MISHAPS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:  # for Unix sockets
        monkeypatch.setenv("RAY_TMPDIR", short)
        yield


@pytest.fixture
def cluster(site, monkeypatch):
    for name, value in private_environment().items():
        monkeypatch.setenv(name, value)
    command = [sys.executable, Path(__file__).with_name("two_nodes.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        address, second = process.stdout.readline().decode().split()

        def lose_second():
            process.stdin.write(b"\n")
            process.stdin.flush()
            assert process.stdout.readline()

        yield SimpleNamespace(address=address, second=int(second), lose_second=lose_second)


def eventually(condition):
    """Ray takes its time to notice a lost node, and more on a busy machine."""
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)


def record(name, padding_s=0):
    soundfile.write(f"in/{name}", np.concatenate([spoken("river"), silence(padding_s)]), RATE)


def events(kind):
    lines = (line.split(" ", 2) for line in Path("events").read_text().splitlines())
    return [(int(process), name) for what, process, name in lines if what == kind]


def opener(name):
    eventually(lambda: name in (opened for _, opened in events("open")))
    return psutil.Process(next(process for process, opened in events("open") if opened == name))


def statuses():
    with open("report.csv") as file:
        return sorted((row["file"][3:], row["status"]) for row in csv.DictReader(file))


def test_kills_a_lost_node_and_a_crashing_file_lose_nothing(cluster):
    names = ["first", "second", "half-written", "last"]
    for name, padding_s in zip(names, (90, 80, 20, 1), strict=True):
        record(f"{name}.wav", padding_s)
    for mishap in ("hold-first.wav", "hold-second.wav", "hold-last.wav", "die-half-written.srt"):
        Path(mishap).touch()
    command = [*COMMAND, *FLAGS, "-f", "txt", "-f", "srt", "--ray", cluster.address]
    with subprocess.Popen(command) as driver:
        try:
            workers = [opener("first.wav"), opener("second.wav")]
            assert {name for _, name in events("open")} == {"first.wav", "second.wav"}
            (on_head,) = (it for it in workers if it.ppid() != cluster.second)
            cluster.lose_second()
            on_head.kill()
            for name in names[:2]:
                os.remove(f"hold-{name}.wav")
            opener("last.wav")
            os.remove("hold-last.wav")
            eventually(lambda: len(events("write")) >= 6)
        finally:
            driver.kill()
    assert driver.pid not in dict(events("open") + events("torch"))

    record("crash.wav")
    for number in range(5):  # enough that it has others in its group
        record(f"good-{number}.wav")
        names.append(f"good-{number}")
    done = subprocess.run([*command, "--skip-existing"], capture_output=True, text=True)
    assert (done.returncode, "crash.wav: its worker died 3 times" in done.stderr) == (1, True)
    assert statuses() == sorted([("crash.wav", "failed")] + [(f"{n}.wav", "done") for n in names])
    written = Counter(name for _, name in events("write"))
    assert written == {f"{name}.{kind}": 1 for name in names for kind in ("txt", "srt")}
    assert not any(errors(TEXTS["river"], Path(f"out/{it}.txt").read_text()) for it in names)
    assert not Path("die-half-written.srt").exists()


def test_a_local_cluster_keeps_to_this_machine_and_ends_with_the_command(site):
    for name in ("a.wav", "b.wav", "c.wav", "hold.wav"):
        record(name)
    Path("in/no-suffix").write_bytes((DATA / "train.ogg").read_bytes())
    Path("hold-hold.wav").touch()
    cores = str(os.cpu_count())  # so that there is one worker
    command = [*COMMAND, *FLAGS, "--ray", "local", "--threads", cores]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as driver:
        try:
            opener("hold.wav")
            family = (own := psutil.Process(driver.pid)).children(recursive=True)
            sockets = [it for process in (own, *family) for it in process.net_connections()]
            os.remove("hold-hold.wav")
            assert (driver.stderr.read(), driver.wait()) == ("", 0)
        finally:
            driver.send_signal(signal.SIGTERM)
    addresses = (ipaddress.ip_address(it.laddr.ip) for it in sockets)
    assert {(getattr(it, "ipv4_mapped", None) or it).is_loopback for it in addresses} == {True}
    assert {host for _, host in events("reach")} <= {"127.0.0.1", "::1", "localhost", "/"}
    assert len(dict(events("torch"))) == 1
    assert [status for _, status in statuses()] == ["done"] * 5
    assert Path("out/no-suffix.txt").read_text().strip() == TEXTS["train"]

    def is_alive(process):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    eventually(lambda: not any(map(is_alive, family)))


def test_a_wrong_address_is_named_at_once(cli):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        assert "no Ray cluster answers" in cli("transcribe", "a", "-o", "o", "--ray", address)[2]
    assert "HOST:PORT" in cli("transcribe", "a", "-o", "o", "--ray", "head node")[2]
    assert "needs --output-dir" in cli("transcribe", "a", "--ray", "local")[2]


def test_a_node_with_another_folder_of_that_name_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ours, theirs = (Path(tempfile.mkdtemp(dir=tmp_path)) for _ in range(2))
    Site(speech.__version__, ".", ours, label := give_label(ours)).enter()
    with pytest.raises(SpeechError, match="does not see"):
        Site(speech.__version__, ".", theirs, label).enter()


@pytest.mark.parametrize(
    ("nodes", "device", "threads", "share", "count"),
    [
        ([Share(64)], "auto", 0, Share(4), 16),
        ([Share(6)], "auto", 0, Share(3), 2),
        ([Share(0), Share(1)], "auto", 0, Share(1), 1),
        ([Share(8)], "auto", 1, Share(1), 8),
        ([Share(4), Share(64, 8), Share(12, 1)], "auto", 0, Share(8, 1), 9),
        ([Share(64, 8)], "cpu", 0, Share(4), 16),
        ([Share(4)], "cuda", 0, Share(1, 1), 0),
    ],
)
def test_a_worker_has_a_gpu_or_a_group_of_cores(nodes, device, threads, share, count):
    assert (choose_share(nodes, device, threads), share.count(nodes)) == (share, count)


@given(st.lists(st.integers(1, 1000), max_size=50), st.integers(1, 8))
def test_groups_hold_every_job_once_with_the_largest_first(sizes, workers):
    groups = list(grouped([Job("", "", size, ()) for size in sizes], workers, 4, 500))
    assert [job.size for group in groups for job in group] == sorted(sizes, reverse=True)
    assert all(len(it) == 1 or (len(it) <= 4 and sum(j.size for j in it) <= 500) for it in groups)
    assert len(groups) >= min(workers, len(sizes))
