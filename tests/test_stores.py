"""Inputs and outputs in S3, as moto plays it on loopback."""

import io
import logging
import os
import threading
from pathlib import Path
from types import SimpleNamespace

import fsspec
import numpy as np
import pytest
import soundfile
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from speech.audio.reading import Recording
from speech.batch.inputs import gather
from speech.batch.stores import StoredOutput, Url
from speech.errors import AudioError, SpeechError
from speech.provenance import file_mark
from tests.sounds import DATA, RATE, TEXTS, noise

RIVER, TRAIN = DATA / "river.ogg", DATA / "train.ogg"
TINY = ["transcribe", "--model", "tiny", "--language", "en"]


@pytest.fixture(scope="module")
def server():
    """Its `fault` may answer a request in moto's place."""
    moto, state = DomainDispatcherApplication(create_backend_app), SimpleNamespace()

    def app(request, respond):
        state.requests.append((request["REQUEST_METHOD"], request.get("HTTP_RANGE")))
        return (state.fault(request) or moto)(request, respond)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    listening = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=listening.serve_forever, daemon=True).start()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{listening.port}",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        yield state
        fsspec.get_filesystem_class("s3").clear_instance_cache()
    listening.shutdown()


@pytest.fixture
def bucket(server):
    server.fault, server.requests, name = lambda _: None, [], os.urandom(6).hex()
    fsspec.filesystem("s3").mkdir(name)
    return Url(f"s3://{name}")


def refusal(status, code):
    def app(request, respond):
        request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
        respond(status, [("Content-Type", "application/xml")])
        return [f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()]

    return app


def long_wav(bucket):
    soundfile.write(content := io.BytesIO(), noise(200), RATE, format="wav")
    (url := bucket.joined("long.wav")).write(content.getvalue())
    return url, content.getvalue()


def test_a_prefix_is_transcribed_into_another_and_resumes(cli, recognizer, bucket):
    for key, path in {"in/a b#1.ogg": RIVER, "in/sub/no-suffix": TRAIN, "input.ogg": RIVER}.items():
        bucket.joined(key).write(path.read_bytes())
    for key in ("in/notes.doc", "in/.hidden.ogg"):
        bucket.joined(key).write(b"hello")
    command = [*TINY, bucket.joined("in"), "-o", out := bucket.joined("out/")]
    assert cli(*command) == (0, "", "")
    assert {name: url.read().decode().strip() for url, name in out.below()} == {
        "a b#1.txt": TEXTS["river"],
        "sub/no-suffix.txt": TEXTS["train"],
    }
    out.joined("a b#1.txt").write(b"corrected")
    assert "skipping 2 of 2" in cli(*command, "--skip-existing")[2]
    status, _, err = cli(*command)
    assert (status, "has been changed" in err) == (1, True)
    assert out.joined("a b#1.txt").read() == b"corrected"


def test_outputs_that_are_copied_to_a_store_still_resume(cli, recognizer, bucket):
    cli(*TINY, RIVER, "-o", "out")
    for path in filter(Path.is_file, Path("out").rglob("*")):
        bucket.joined(path.as_posix()).write(path.read_bytes())
    (url := bucket.joined("river.ogg")).write(RIVER.read_bytes())
    assert url.mark() == file_mark(RIVER)
    resume = [*TINY, url, "-o", bucket.joined("out"), "--skip-existing"]
    assert cli(*resume)[0] == 0
    url.write(TRAIN.read_bytes())
    assert "another input" in cli(*resume)[2]


def test_an_object_is_read_in_parts_past_passing_faults(server, bucket):
    def broken_off(request, respond):
        respond("206 Partial Content", [("Content-Length", "1000"), ("Connection", "close")])
        return [b"part"]

    url, content = long_wav(bucket)
    server.requests.clear()
    faults = [None, refusal("503 Slow Down", "SlowDown"), None, broken_off]
    server.fault = lambda request: "HTTP_RANGE" in request and faults and faults.pop(0)
    assert np.array_equal(Recording(url).read(RATE), Recording(content).read(RATE))
    assert not faults
    assert all(part for method, part in server.requests if method == "GET")


def test_a_lasting_fault_writes_no_part_of_the_transcript(cli, recognizer, server, bucket):
    url, _ = long_wav(bucket)
    denied, middle = refusal("403 Forbidden", "AccessDenied"), f"bytes={2 << 20}-"
    server.fault = lambda request: request.get("HTTP_RANGE", "").startswith(middle) and denied
    assert cli(*TINY, url, RIVER, "-o", "out") == (1, "", f"speech: {url}: AccessDenied\n")
    assert [path.name for path in Path("out").glob("*.txt")] == ["river.txt"]


def test_a_write_is_tried_again(server, bucket):
    faults = [refusal("500 Internal Server Error", "InternalError")]
    server.fault = lambda request: request["REQUEST_METHOD"] == "PUT" and faults and faults.pop()
    StoredOutput(url := bucket.joined("a.txt"), ["tape"]).write(b"text")
    assert (url.read(), faults) == (b"text", [])


def test_of_two_writers_the_later_is_refused(bucket, monkeypatch):
    ours, theirs = (StoredOutput(bucket.joined("a.txt"), [tape]) for tape in ("one", "two"))
    next_record = StoredOutput._next_record

    def overtaken(output, *arguments):
        if output is ours:
            theirs.write(b"theirs")
        return next_record(output, *arguments)

    monkeypatch.setattr(StoredOutput, "_next_record", overtaken)
    with pytest.raises(SpeechError, match="another command"):
        ours.write(b"ours")
    assert (theirs.path.read(), theirs.clash()) == (b"theirs", "")


def test_wildcards_and_keys_that_would_lead_out_of_the_folder(bucket):
    for key in ("a.wav", "b.wav", "c.mp3"):
        bucket.joined(key).write(b"")
    assert [it.stem for it in gather([bucket.joined("*.wav")])[0]] == ["a", "b"]
    inputs, _ = gather([f"{bucket}/../../x.wav", f"{bucket}/a/../x.wav"])
    assert not any(".." in it.stem for it in inputs)


def test_what_is_missing_is_named(cli, recognizer, bucket):
    assert "no such object" in cli(*TINY, bucket.joined("gone.wav"))[2]
    assert "cannot write in s3://absent/out" in cli(*TINY, RIVER, "-o", "s3://absent/out")[2]
    assert "must start with s3://" in cli(*TINY, "tape://a.wav")[2]


def test_a_plain_string_is_never_opened_as_a_url(server, bucket):
    (url := bucket.joined("river.ogg")).write(RIVER.read_bytes())
    server.requests.clear()
    with pytest.raises(AudioError, match="No such file"):
        Recording(str(url)).read(RATE)
    assert not server.requests
