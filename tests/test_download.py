import hashlib
import http.server
import io
import random
import tarfile
import threading

import pytest

from data_tools import librispeech
from data_tools.download import Archive, fetch, unpack
from speech.errors import SpeechError
from tests import toys
from tests.sounds import DATA

CONTENT = random.Random(0).randbytes(300_000)


def packed(files, links=()):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, target in links:
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            tar.addfile(link)
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if server.ranges else 0
        server.starts.append(start)
        if start >= server.reachable or start >= len(server.body):
            self.send_error(416 if start >= len(server.body) else 503)
            return
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(server.body) - start)
        self.end_headers()
        self.wfile.write(server.body[start : server.reachable])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.body, running.starts = packed({"top/a.bin": CONTENT}), []
        running.ranges, running.reachable = True, 10**9
        running.url = f"http://127.0.0.1:{running.server_port}/corpus.tar.gz"
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


def honest(server):
    return Archive(server.url, f"sha256:{hashlib.sha256(server.body).hexdigest()}")


@pytest.mark.parametrize("ranges", [True, False])
def test_a_cut_download_resumes_and_happens_once(server, tmp_path, ranges):
    server.ranges, server.reachable = ranges, 100_000
    with pytest.raises(SpeechError, match="again to resume"):
        fetch(honest(server), tmp_path)
    server.reachable, server.starts = 10**9, []
    for _ in range(2):
        assert (fetch(honest(server), tmp_path) / "top/a.bin").read_bytes() == CONTENT
    assert server.starts == [100_000 if ranges else 0]


def test_a_whole_download_that_was_not_unpacked(server, tmp_path):
    (tmp_path / "corpus.tar.gz.partial").write_bytes(server.body)
    assert (fetch(honest(server), tmp_path) / "top/a.bin").exists()


@pytest.mark.parametrize("algorithm", ["md5", "sha256", "files"])
def test_a_wrong_checksum_leaves_nothing(server, tmp_path, algorithm):
    with pytest.raises(SpeechError, match="not 00"):
        fetch(Archive(server.url, f"{algorithm}:00"), tmp_path)
    assert not list(tmp_path.glob("corpus*"))


def test_a_digest_of_the_files_survives_repacking(server, tmp_path):
    digest = hashlib.sha256(f"{hashlib.sha256(CONTENT).hexdigest()}\n".encode()).hexdigest()
    server.body = packed({"renamed/a.bin": CONTENT})
    assert (fetch(Archive(server.url, f"files:{digest}"), tmp_path) / "renamed/a.bin").exists()


def test_nothing_is_unpacked_outside_its_folder(tmp_path):
    archive, outside = tmp_path / "a.tar.gz", tmp_path / "outside"
    outside.mkdir()
    for name in ("../outside/x", f"{outside}/x"):
        archive.write_bytes(packed({name: b"x"}))
        with pytest.raises(SpeechError, match="outside its folder"):
            unpack(archive, tmp_path / "target")
    archive.write_bytes(packed({"door/x": b"x"}, [("door", str(outside))]))
    unpack(archive, tmp_path / "target")
    assert not list(outside.iterdir())


def test_a_plain_file_is_kept_as_it_is(server, tmp_path):
    server.body, server.url = CONTENT, server.url.replace("corpus.tar.gz", "words.dict")
    for _ in range(2):
        assert (fetch(honest(server), tmp_path) / "words.dict").read_bytes() == CONTENT
    assert server.starts == [0]


def test_prepare_downloads(cli, server, monkeypatch, tmp_path):
    stem = "LibriSpeech/dev-clean/1/2/1-2"
    audio = (DATA / "river.ogg").read_bytes()
    server.body = packed({f"{stem}.trans.txt": b"1-2-0 A BOAT\n", f"{stem}-0.flac": audio})
    monkeypatch.setattr(librispeech, "ARCHIVES", {"dev-clean": honest(server)})
    assert cli("prepare", "librispeech", "--parts", "dev-clean", "-o", "data")[0] == 0
    (row,) = toys.rows(tmp_path / "data/dev.jsonl")
    assert (row["text"], row["audio_filepath"]) == ("a boat", f"downloads/corpus/{stem}-0.flac")
