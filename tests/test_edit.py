"""`speech edit` and its server, without a browser."""

import io
import json
import re
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from speech.audio.reading import Recording
from speech.cli import edit
from speech.provenance import Output, file_mark
from tests.editing import client, conversation, editing
from tests.sounds import DATA, RATE, ROOT, spoken


@pytest.fixture
def path(tmp_path):
    return conversation(tmp_path)


def change(page, old, new, base=None, writer="a"):
    now = json.loads(page("/page/transcript").content)
    text = json.dumps(now["transcript"]).replace(old, new)
    return page(f"/page/transcript?base={base or now['version']}&writer={writer}", text)


def test_it_transcribes_first_and_what_is_saved_is_never_replaced(cli, tmp_path):
    recording, path = shutil.copy(DATA / "river.ogg", tmp_path), tmp_path / "river.json"
    command = [sys.executable, "-m", "speech", "edit", recording, "--model=tiny", "--no-browser"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=ROOT) as process:
        try:
            line = next(line for line in process.stderr if "the editor is at" in line)
            url, key = re.search(r"(http://127\.0\.0\.1:\d+)/#(\S+)", line).groups()
            assert change(client(url, key), "slowly", "gently").status == 200
        finally:
            process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 0
    status, _, errors = cli("transcribe", recording, "--model=tiny", "-f", "json", "-o", tmp_path)
    assert (status, "has been changed" in errors) == (1, True)
    assert "moving gently" in json.loads(path.read_text())["text"]


def test_a_transcript_finds_only_its_own_recording(cli, path, tmp_path):
    recording, elsewhere = path.with_suffix(".wav"), tmp_path / "out" / path.name
    assert edit._recording_of(path) == recording
    elsewhere.parent.mkdir()
    elsewhere.write_text(json.dumps({"segments": [], "file": str(recording)}))
    assert edit._recording_of(elsewhere) == recording
    elsewhere.write_text(json.dumps({"segments": [], "file": str(DATA / "river.ogg")}))
    assert "its recording was not found" in cli("edit", elsewhere)[2]
    shutil.copy(DATA / "river.ogg", path.with_suffix(".ogg"))
    assert "several recordings" in cli("edit", path)[2]

    with Output(path, [file_mark(recording)], overwrite=True).replacing() as partial:
        partial.write_bytes(path.read_bytes())
    assert edit._recording_of(path) == recording
    assert "made from another recording" in cli("edit", path.with_suffix(".ogg"))[2]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["none.wav"], "no such file"),
        (["."], "it is not a file"),
        (["talk.wav", "notes.txt"], "one recording and its JSON"),
        (["talk.wav", "other.json"], "is not a transcript"),
        (["notes.txt", "talk.json"], "notes.txt: it is not in an audio"),
    ],
)
def test_wrong_files_are_named_and_left_alone(cli, path, tmp_path, files, cause):
    (tmp_path / "notes.txt").write_text("words")
    (tmp_path / "other.json").write_text("{}")
    before = {it: it.read_bytes() for it in tmp_path.iterdir()}
    status, _, errors = cli("edit", *files, "--no-browser", "--port=0")
    assert (status, cause in errors) == (1, True)
    assert {it: it.read_bytes() for it in tmp_path.iterdir()} == before


def test_only_the_page_with_the_key_is_served(path):
    before = path.read_bytes()
    with editing(path) as server:
        page, stranger = client(server.url, server.access.key), client(server.url, "wrong")
        for route in ("session", "transcript", "audio"):
            assert stranger(f"/page/{route}").status == 401
        for route in ("transcript", "files", "align"):
            assert stranger(f"/page/{route}", "{}").status == 401
        for header in ({"Origin": "https://other.example"}, {"Host": "other.example"}):
            assert page("/page/transcript", **header).status == 403
        for route in ("/page/talk.json", "/talk.wav", "/v1/models"):
            assert page(route).status == 404
        assert "default-src 'self'" in stranger("/").headers["content-security-policy"]
        once = client(server.url, server.access.ticket)
        assert json.loads(once("/page/session").content)["key"] == server.access.key
        assert once("/page/session").status == 401
        assert change(page, '"end": 0.5', '"end": "soon"').status == 400
    assert path.read_bytes() == before


def test_a_save_keeps_the_mode_a_link_and_other_changes(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"note": "mine"}))
    real = path.rename(path.with_name("real.json"))
    real.chmod(0o640)
    path.symlink_to(real)
    with editing(path) as server:
        page = client(server.url, server.access.key)
        first = json.loads(page("/page/transcript").content)["version"]
        assert change(page, "goat", "boat").status == 200
        assert change(page, "small", "big", base=first, writer="b").status == 409
        assert change(page, "boat", "ship", base=first).status == 200  # its answer was lost
        real.write_text(real.read_text().replace("slowly", "gently"))
        assert change(page, "small", "big", base=first).status == 409
    content = json.loads(real.read_text())
    assert content["text"].startswith("A small ship was moving gently")
    assert (path.is_symlink(), real.stat().st_mode & 0o777, content["note"]) == (1, 0o640, "mine")


@pytest.mark.parametrize("suffix", [".wav", ".mp3"])
def test_any_range_of_the_audio_is_on_the_words_clock(path, suffix):
    recording = path.with_suffix(suffix)
    soundfile.write(recording, np.tile(spoken("garden"), 4), RATE)
    with editing(path, suffix=suffix) as server:
        page, address = client(server.url, "none"), f"/page/audio?key={server.access.key}"
        samples, rate = soundfile.read(io.BytesIO(whole := page(address).content))
        wanted = Recording(recording).read(rate)
        assert np.abs(samples[: len(wanted)] - wanted[: len(samples)]).max() < 0.01
        start = 44 + 2 * 9 * rate
        part = page(address, Range=f"bytes={start + 1}-")
        assert (part.status, len(part.content)) == (206, len(whole) - start - 1)
        later = np.frombuffer(part.content[1:], "<i2") / 32768
        assert np.corrcoef(later, samples[9 * rate + 1 :])[0, 1] > 0.99
        last = page(address, Range=f"bytes={len(whole) - 1}-")
        assert len(last.content) == 1
        assert page(address, Range=f"bytes={len(whole)}-").status == 416
