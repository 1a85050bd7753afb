"""Finding and downloading models, against a hub of our own on loopback."""

import errno
import hashlib
import http.server
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from types import SimpleNamespace

import huggingface_hub.constants
import huggingface_hub.file_download
import pytest

import speech
from speech.models import downloads, hub
from speech.models.speaker.onnx_files import find_onnx
from speech.models.whisper.checkpoint import find_checkpoint
from tests.sounds import DATA, ROOT, TEXTS, errors

OLD, NEW = "a" * 40, "b" * 40
FILES = ["config.json", "tokenizer.json", "model.safetensors", "onnx/model.onnx", "other.bin"]
SIZE = 1_000_000


class Hub(http.server.BaseHTTPRequestHandler):
    """Its errors are as huggingface_hub's `hf_raise_for_status` reads them."""

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        state, parts = self.server.state, self.path.partition("?")[0].split("/")[1:]
        state.requests.append(self.path)
        if len(parts) < 4:  # such as the client's own questions about the hub
            return self.answer(404)
        listing = parts[0] == "api"
        name, revision = (parts[3], parts[-1]) if listing else (parts[1], parts[3])
        commit = state.revisions.get(revision)
        if name == "missing":
            return self.answer(401, **{"X-Error-Code": "RepoNotFound"})
        if name == "gated" and not listing:
            return self.answer(401, **{"X-Error-Code": "GatedRepo"})
        if not commit:
            return self.answer(404, **{"X-Error-Code": "RevisionNotFound"})
        if listing:
            siblings = [{"rfilename": file} for file in FILES]
            return self.answer(200, json.dumps({"id": name, "sha": commit, "siblings": siblings}))
        body = f"{commit} {parts[-1]}".ljust(SIZE)
        tag = hashlib.sha1(body.encode()).hexdigest()
        return self.answer(200, body, stalls=name == "slow", ETag=tag, **{"X-Repo-Commit": commit})

    def answer(self, status, body="", *, stalls=False, **headers):
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET" and stalls:
            self.server.state.stalled.set()
            self.server.state.ended.wait()
        elif self.command == "GET":
            self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def site(tmp_path, monkeypatch):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    url, constants = f"http://127.0.0.1:{server.server_port}", huggingface_hub.constants
    server.state = state = SimpleNamespace(
        url=url,
        requests=[],
        revisions={"main": NEW, "v1": OLD, OLD: OLD, NEW: NEW},
        stalled=threading.Event(),
        ended=threading.Event(),
    )
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    template = url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setitem(downloads._PINNED, "our/pinned", OLD)
    yield state
    state.ended.set()
    server.shutdown()
    server.server_close()


def find(name):
    return hub.find_folder(name, {"short": "our/pinned"})


@pytest.mark.parametrize(
    ("name", "commit"),
    [("our/model", NEW), ("our/model@v1", OLD), ("short", OLD), (f"short@{NEW}", NEW)],
)
def test_a_revision_is_fetched_once_and_then_needs_no_network(site, caplog, name, commit):
    folder = find(name)
    assert (folder / "config.json").read_text().startswith(commit)
    assert sorted(os.listdir(folder)) == sorted(FILES[:3])
    assert downloads.origin(folder)[1] == commit
    assert "(3 MB)" in caplog.text
    site.requests.clear()
    assert find(name) == folder
    assert site.requests == []


def test_a_pinned_revision_that_is_gone_gives_way_to_main_and_a_named_one_does_not(site):
    del site.revisions[OLD]
    assert find("short").name == NEW
    with pytest.raises(speech.SpeechError, match="no such revision"):
        find(f"short@{OLD}")


def test_main_from_an_earlier_release_serves_when_offline(site, monkeypatch):
    folder = find("our/pinned@main")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert find("short") == folder
    with pytest.raises(speech.SpeechError, match="HF_HUB_OFFLINE"):
        find("our/model")


def test_a_download_that_was_cut_off_is_finished(site):
    (find("short") / "model.safetensors").unlink()
    assert (find("short") / "model.safetensors").stat().st_size == SIZE


def test_an_onnx_file_is_fetched_alone(site):
    path = find_onnx("our/pinned")
    assert path.read_text().startswith(f"{OLD} model.onnx")
    assert os.listdir(path.parent.parent) == ["onnx"]


@pytest.mark.parametrize("finder", [find, find_onnx])
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("our/missing", "no such repository"),
        ("our/gated", "is gated"),
        ("our/model@../../x", "is not a"),
        ("~models/whisper", "is not a"),
        ("a\0b", "is not a"),
        ("a" * 5000, "is not a"),
    ],
    ids=lambda text: text[:20],
)
def test_each_failure_names_its_cause(site, finder, name, cause):
    with pytest.raises(speech.SpeechError, match=cause):
        finder(name)


def test_a_full_disk_is_named(site, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(huggingface_hub.file_download, "http_get", full)
    with pytest.raises(speech.SpeechError, match=r"the disk is full at .*hub"):
        find("short")


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_stops_a_download_that_would_never_end(site, tmp_path):
    process = subprocess.Popen(
        [sys.executable, "-m", "speech", "download", "our/slow"],
        env=os.environ | {"HF_ENDPOINT": site.url, "HF_HOME": str(tmp_path)},
        cwd=ROOT,
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        assert site.stalled.wait(120)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1].endswith("interrupted\n")
    finally:
        process.kill()
    assert process.returncode == 130


def test_a_copy_of_base_needs_no_hub(tmp_path, monkeypatch):
    copy = shutil.copytree(find_checkpoint("base"), tmp_path / "copy")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    recognizer = speech.load(copy, device="cpu", precision="float32")
    assert recognizer._engine.capabilities.ctc_languages == ("en",)
    assert errors(TEXTS["river"], recognizer.transcribe(DATA / "river.ogg").text) == 0


def test_after_download_a_run_prepares_nothing(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("SPEECH_CACHE", str(tmp_path / "cache"))
    copy = shutil.copytree(find_checkpoint("tiny"), tmp_path / "copy")
    assert cli("download", copy, "--device", "cpu") == (0, "", f"speech: {copy} is ready\n")
    prepared = sorted((tmp_path / "cache").rglob("*"))
    assert cli("transcribe", DATA / "river.ogg", "--model", copy, "--device", "cpu")[0] == 0
    assert sorted((tmp_path / "cache").rglob("*")) == prepared != []
