"""What the page of `speech serve` asks of the server, without a browser."""

import json

import numpy as np
import pytest
from websockets.sync.client import connect

from tests.editing import client
from tests.serving import serving
from tests.sounds import DATA, RATE, spoken


def test_new_words_are_aligned_in_a_recording_that_is_sent_again(recognizer):
    said = [(" A", 0, 0.1), (" small", 0.1, 0.5), (" boat", 0.5, 0.74), (" was moving", 0.74, 0.74)]
    said += [(" slowly", 0.78, 1.74), (" down", 1.74, 2.06)]
    words = [{"word": word, "start": start, "end": end} for word, start, end in said]
    asked = {"words": words, "first": 3, "stop": 4, "language": "en", "recording": "unknown"}
    with serving(recognizer._engine, duration_s=60) as server:
        page = client(server.url, "none")
        assert page("/page/align", json.dumps(asked)).status == 404
        held = page("/page/recordings", (DATA / "river.ogg").read_bytes())
        asked["recording"] = json.loads(held.content)
        for _ in range(2):
            times = json.loads(page("/page/align", json.dumps(asked)).content)
            assert times[3] == pytest.approx({"start": 0.78, "end": 1.34}, abs=0.15)
        words[0] |= {"start": 70, "end": 71}
        assert page("/page/align", json.dumps(asked)).status == 413


def test_captions_get_their_last_words_when_the_server_stops(recognizer):
    with (
        serving(recognizer._engine) as server,
        connect(f"ws://127.0.0.1:{server.port}/page/captions", proxy=None) as socket,
    ):
        socket.send(json.dumps({"rate": RATE}))
        assert json.loads(socket.recv())["event"] == "ready"
        server.transcriber.drain.begun = server.server.should_exit = True
        socket.send((spoken("river") * 32767).astype(np.int16).tobytes())
        *_, last = map(json.loads, socket)
    assert "down the river" in last["transcript"]["text"]
