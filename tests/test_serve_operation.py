"""Watching the server, stopping it, and answers that take a long time."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import InvalidStatus

from tests.serving import eventually, held_decoding, serving
from tests.sounds import RATE, TEXTS, errors, silence, spoken
from tests.test_serve import FORM, OPENING, RIVER, flac, post, refusal, transcribe
from tests.test_serve_streaming import (
    COMPLETED,
    DELTA,
    PCM,
    append,
    close_code,
    committed,
    connect,
    until,
    update,
)

ROUTE = "/v1/audio/transcriptions"


def get(server, path, **headers):
    with openai.DefaultHttpxClient() as http:
        return http.get(f"{server.url}{path}", headers=headers)


def metrics(server, key="none"):
    families = text_string_to_metric_families(
        get(server, "/metrics", Authorization=f"Bearer {key}").text
    )
    return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}


def stop(server):
    server.server.should_exit = True
    eventually(lambda: server.transcriber.drain.begun)


@pytest.fixture
def held(recognizer, monkeypatch):
    held = held_decoding(recognizer._engine, monkeypatch, call=None)
    yield held
    held.go_on.set()


def test_each_answer_is_counted_and_has_one_log_line(recognizer, caplog):
    caplog.set_level(logging.INFO, "speech.serve")
    with serving(recognizer._engine, key="secret") as server:
        health = get(server, "/health", Host="any.example", **{"x-request-id": "from-proxy"})
        assert (health.json(), health.headers["x-request-id"]) == ({"ready": True}, "from-proxy")
        refused = get(server, "/metrics", **{"x-request-id": "a status=200"})
        missing = get(server, "/river?river", Authorization="Bearer secret")
        assert (refused.status_code, missing.status_code) == (401, 404)
        heard = transcribe(server, key="secret", prompt="The river.")
        with connect(server, "secret") as connection:
            session = connection._connection.response
        eventually(lambda: not server.transcriber.drain.in_hand)
        series = metrics(server, "secret")
    ids = [each.headers["x-request-id"] for each in (health, refused, missing, session)]
    for request_id in (*ids, heard._request_id):
        assert caplog.text.count(f"id={request_id} ") == 1
    assert " " not in ids[1]
    assert "river" in heard.text
    assert "river" not in caplog.text + str(series)
    assert series["speech_requests_total", ROUTE, "200"] == 1
    assert series["speech_requests_total", "/v1/realtime", "101"] == 1
    assert series["speech_errors_total", "invalid_api_key"] == 1
    assert (
        series["speech_request_seconds_count", ROUTE] == series["speech_wait_seconds_count",] == 1
    )
    assert series["speech_audio_seconds_total",] == pytest.approx(
        len(spoken("river")) / RATE, abs=0.1
    )
    assert series["speech_waiting",] == series["speech_recordings",] == 0


def test_a_drain_finishes_what_it_has_and_refuses_the_rest(recognizer, held):
    with serving(recognizer._engine, drain_s=100) as server, ThreadPoolExecutor() as pool:
        answer = pool.submit(transcribe, server)
        assert held.reached.wait(60)
        stop(server)
        health = get(server, "/health")
        assert (health.status_code, health.json()) == (503, {"ready": False})
        assert refusal(post(server, b"")) == (503, "server_stopping")
        with pytest.raises(InvalidStatus, match="503"):
            connect(server).enter()
        assert metrics(server)["speech_waiting",] == 1
        held.go_on.set()
        assert errors(TEXTS["river"], answer.result().text) == 0


def test_what_outlasts_a_drain_is_told_to_come_again(recognizer, held, caplog):
    with serving(recognizer._engine, drain_s=1) as server, ThreadPoolExecutor() as pool:
        working = pool.submit(transcribe, server)
        assert held.reached.wait(60)
        arriving = post(server, OPENING, FORM | {"Content-Length": "9999"})
        queued = pool.submit(transcribe, server, stream=True)
        events = impatient(server, stream=True).parse()  # which has had its status
        eventually(lambda: server.transcriber.drain.in_hand == 4)
        stop(server)
        assert refusal(arriving) == (503, "server_stopping")
        assert working.exception().response.headers["retry-after"] == "1"
        assert working.exception().status_code == queued.exception().status_code == 503
        with pytest.raises(openai.APIError) as cut_off:
            list(events)
        assert cut_off.value.code == "server_stopping"
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]


@pytest.mark.parametrize("drain_s", [0, 100])
def test_a_drain_closes_a_session_once_its_turn_is_complete(recognizer, drain_s, monkeypatch):
    monkeypatch.setattr("speech.serve.realtime._LAST_TURN_S", 60)
    monkeypatch.setattr("speech.serve.server._LAST_ANSWERS_S", 60)
    with (
        serving(recognizer._engine, drain_s=drain_s) as server,
        connect(server) as silent,
        connect(server) as speaking,
    ):
        update(silent)
        update(speaking, turn_detection=None)
        append(speaking, np.pad(spoken("river", PCM), (0, PCM)))
        until(speaking, DELTA)
        stop(server)
        assert close_code(silent) == 1012
        if drain_s:
            append(speaking, spoken("train", PCM))
            assert errors(f"{TEXTS['river']} {TEXTS['train']}", committed(speaking)) <= 1
        else:
            assert errors(TEXTS["river"], until(speaking, COMPLETED)[-1].transcript) <= 1
        assert close_code(speaking) == 1012


def impatient(server, file=RIVER, **settings):
    """The SDK gives up after a silence of 2 s here, as it does after ten minutes by default."""
    api = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0, timeout=2)
    return api.audio.transcriptions.with_raw_response.create(model="tiny", file=file, **settings)


def test_a_late_answer_is_the_same_as_a_prompt_one(recognizer, held):
    whole = flac(np.concatenate([spoken("river"), spoken("train")]))
    cut = whole[: len(whole) * 2 // 3]
    with serving(recognizer._engine) as server, ThreadPoolExecutor() as pool:
        late = {"vtt": pool.submit(impatient, server, cut, response_format="vtt")}
        assert held.reached.wait(60)
        late["json"] = pool.submit(impatient, server, cut, response_format="json")
        streamed = pool.submit(lambda: list(impatient(server, stream=True).parse()))
        threading.Timer(3, held.go_on.set).start()
        assert errors(TEXTS["river"], streamed.result()[-1].text) == 0
        for kind, answer in late.items():
            wanted = transcribe(server, cut, response_format=kind)
            assert answer.result().headers["content-encoding"] == "gzip"
            assert "cut off" in answer.result().headers["x-speech-warnings"]
            assert answer.result().parse() == wanted


def test_a_late_failure_is_never_taken_for_an_answer(recognizer, held):
    honest = flac(silence(101))
    lying = honest[:22] + (40 * RATE).to_bytes(4) + honest[26:]  # its header says 40 s
    long = flac(np.pad(spoken("river"), (0, 30 * RATE)))
    with serving(recognizer._engine, duration_s=50) as server:
        api = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", timeout=2)
        streaming = api.audio.transcriptions.with_streaming_response
        with streaming.create(model="tiny", file=long, response_format="text") as begun:
            with pytest.raises(openai.APIStatusError, match="over the limit of 50 s"):
                impatient(server, lying)  # which is queued behind the other
            stop(server)
            with pytest.raises(Exception, match=r"incomplete chunked read|Connection error"):
                begun.read()
