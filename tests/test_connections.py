"""Clients that are idle, slow or too many."""

import contextlib
import select
import socket
import time

import pytest
from wyoming.ping import Ping

from speech.serve import limits
from tests.serving import serving
from tests.test_serve import CLOSING, FORM, OPENING, RIVER, client, post, refusal
from tests.test_wyoming import exchange

CHUNK = (
    b'{"type":"audio-chunk","data":{"rate":16000,"width":2,"channels":1},"payload_length":2}\n00'
)
UNREAD_BODY = b"POST /none HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999\r\n\r\n"


@pytest.fixture(scope="module")
def server(recognizer):
    with serving(recognizer._engine, queue=1) as running:
        yield running


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(limits, "IDLE_S", 0.5)


def answer_to_trickle(port, opening, piece):
    """All that the server says before it closes the connection."""
    said = b""
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(opening)
        for _ in range(200):
            try:
                if not select.select([connection], [], [], 0.1)[0]:
                    connection.sendall(piece)
                elif more := connection.recv(4096):
                    said += more
                else:
                    return said
            except ConnectionError:
                return said
    raise AssertionError("it was never closed")


@pytest.mark.parametrize(
    ("port", "opening", "piece", "answer"),
    [
        ("port", b"", b"", b""),
        ("port", b"GET / HTTP/1.1\r\nHost: ", b"a", b""),
        ("port", UNREAD_BODY, b"a", b"HTTP/1.1 404"),
        ("wyoming", b"", b"", b""),
        ("wyoming", b'{"type": "', b"a", b""),
        ("wyoming", CHUNK, CHUNK, b'{"type": "er'),
    ],
)
@pytest.mark.usefixtures("impatient")
def test_an_idle_or_trickling_connection_is_closed(server, port, opening, piece, answer):
    assert answer_to_trickle(getattr(server, port), opening, piece)[:12] == answer


@pytest.mark.usefixtures("impatient")
def test_a_trickling_upload_loses_its_place_and_a_slow_one_keeps_it(server):
    trickling = post(server, OPENING, FORM | {"Content-Length": "9999"})
    for _ in range(200):
        if select.select([trickling.sock], [], [], 0.1)[0]:
            break
        trickling.send(b"a")
    else:
        pytest.fail("it was never refused")
    assert refusal(trickling) == (408, "timeout")

    def slowly(body):
        for start in range(0, len(body), 1000):
            time.sleep(0.1)
            yield body[start : start + 1000]

    assert post(server, slowly(OPENING + RIVER.read_bytes() + CLOSING)).getresponse().status == 200


@pytest.mark.parametrize("port", ["port", "wyoming"])
def test_idle_connections_make_room_for_a_client(server, port, monkeypatch):
    monkeypatch.setattr(limits, "IDLE_S", 1000)
    address, most = ("127.0.0.1", getattr(server, port)), limits.Limits(queue=1).connections
    with contextlib.ExitStack() as stack:
        idle = [
            stack.enter_context(socket.create_connection(address, 60)) for _ in range(most + 20)
        ]
        assert [connection.recv(1) for connection in idle[:20]] == [b""] * 20
        assert not select.select(idle[20:], [], [], 0)[0]
        assert client(server).models.list().data
        assert exchange(server, [Ping()])[0].type == "pong"
