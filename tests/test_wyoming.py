import asyncio
import math
import socket
import threading

import numpy as np
import pytest
from wyoming.asr import Transcribe, Transcript, TranscriptChunk
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.error import Error
from wyoming.event import Event
from wyoming.info import Describe, Info
from wyoming.ping import Ping
from wyoming.wake import Detect, Detection

from speech.serve import limits, wyoming_transcription
from speech.wake.session import WakeSession
from tests.serving import eventually, serving, wake_streams_end
from tests.sounds import RATE, TEXTS, errors, silence, spoken
from tests.test_listener import scene

PHRASES = ["hey kitchen", "good morning robot"]


@pytest.fixture(scope="module")
def server(recognizer):
    with serving(recognizer._engine, wake=PHRASES, duration_s=20, streams=2) as running:
        yield running


@pytest.fixture(autouse=True)
def never_spoken(monkeypatch):
    """On a busy machine, a recording could arrive slowly enough to be taken for speech."""
    monkeypatch.setattr(wyoming_transcription, "_SPOKEN_AFTER_S", math.inf)


@pytest.fixture
def being_spoken(monkeypatch):
    monkeypatch.setattr(wyoming_transcription, "_SPOKEN_AFTER_S", 0)


def stream(samples, rate=RATE, width=2, channels=1):
    whole = (np.repeat(samples.clip(-1, 0.99), channels).astype("f8") * 2**31).astype("<i4")
    audio = whole.view("u1").reshape(-1, 4)[:, 4 - width :]
    audio = (audio ^ 128 if width == 1 else audio).tobytes()
    size = 1024 * width * channels
    chunks = (
        AudioChunk(rate, width, channels, audio[i : i + size]) for i in range(0, len(audio), size)
    )
    return [AudioStart(rate, width, channels), *chunks, AudioStop()]


def exchange(server, messages, count=1):
    async def talk():
        async with AsyncTcpClient("127.0.0.1", server.wyoming) as client:
            for message in messages:
                await client.write_event(message if isinstance(message, Event) else message.event())
            return [await asyncio.wait_for(client.read_event(), 60) for _ in range(count)]

    return asyncio.run(talk())


def says_river(event):
    return errors(TEXTS["river"], Transcript.from_event(event).text) <= 1


def test_it_describes_itself(server):
    info, pong = exchange(server, [Describe(), Event("unknown"), Ping("hello")], 2)
    info = Info.from_event(info)
    assert {"en", "de"} <= set(info.asr[0].models[0].languages)
    assert info.asr[0].supports_transcript_streaming
    assert [model.phrase for model in info.wake[0].models] == PHRASES
    assert pong.data == {"text": "hello"}


@pytest.mark.parametrize("shape", [(16_000, 2, 1), (44_100, 3, 2), (8000, 1, 1), (48_000, 4, 1)])
def test_any_format_wakes_and_is_transcribed(server, shape):
    rate = shape[0]
    wake = np.concatenate([silence(1, rate), spoken("wake", rate), silence(1, rate)])
    messages = [Detect(), *stream(wake, *shape), Transcribe(language="en-GB")]
    woke, heard = exchange(server, messages + stream(spoken("river", rate), *shape), 2)
    assert Detection.from_event(woke).name == "hey kitchen"
    assert 1300 < woke.data["timestamp"] < 2500
    assert says_river(heard)


def test_an_empty_stream_gives_an_empty_transcript_and_the_next_works(server):
    messages = [Transcribe(), *stream(silence(0)), AudioStop(), *stream(silence(1))]
    *empty, heard = exchange(server, messages + stream(spoken("river")), 4)
    assert [Transcript.from_event(event).text for event in empty] == [""] * 3
    assert says_river(heard)


@pytest.mark.usefixtures("being_spoken")
@pytest.mark.parametrize("shape", [(16_000, 2, 1), (44_100, 3, 2)])
def test_words_come_while_a_command_is_spoken(server, shape):
    *most, stop = stream(spoken("river", shape[0]), *shape)

    async def talk():
        async with AsyncTcpClient("127.0.0.1", server.wyoming) as client, asyncio.timeout(120):
            for message in most:
                await client.write_event(message.event())
            events = [await client.read_event(), await client.read_event()]
            await client.write_event(stop.event())
            while events[-1].type != "transcript-stop":
                events.append(await client.read_event())
            return events

    start, *chunks, heard, _ = asyncio.run(talk())
    assert start.type == "transcript-start"
    assert {chunk.type for chunk in chunks} == {"transcript-chunk"}
    assert TranscriptChunk.from_event(chunks[-1]).text == Transcript.from_event(heard).text
    assert says_river(heard)


@pytest.mark.usefixtures("being_spoken")
def test_with_no_live_place_a_command_is_heard_at_its_end(server, monkeypatch):
    monkeypatch.setattr(
        server.transcriber.live, "places", limits.ConcurrencyLimit(0, "live sessions")
    )
    assert says_river(*exchange(server, stream(spoken("river"))))


@pytest.mark.usefixtures("being_spoken")
def test_a_full_queue_refuses_a_recording_and_no_spoken_command(server, monkeypatch):
    monkeypatch.setattr(server.transcriber, "places", limits.ConcurrencyLimit(0, "recordings"))
    assert exchange(server, stream(spoken("river")))[0].type == "transcript-start"
    monkeypatch.setattr(server.transcriber.live, "places", limits.ConcurrencyLimit(0, "sessions"))
    (refused,) = exchange(server, stream(silence(0.2)))
    assert Error.from_event(refused).code == "rate_limit_exceeded"


def test_a_client_that_was_told_of_streaming_gets_it_for_a_recording(server):
    _, start, chunk, heard, stop = exchange(server, [Describe(), *stream(spoken("river"))], 5)
    assert (start.type, stop.type) == ("transcript-start", "transcript-stop")
    assert (chunk.type, chunk.data["text"]) == ("transcript-chunk", heard.data["text"])
    assert says_river(heard)


def test_a_stream_that_is_started_over_is_forgotten(server):
    assert says_river(*exchange(server, stream(spoken("train"))[:-1] + stream(spoken("river"))))


def test_only_the_phrases_asked_for_wake(server, caplog):
    audio = stream(scene(1, "wake", 1))
    found = exchange(
        server, [Detect([PHRASES[1], "other"]), *audio, Detect(), *stream(silence(0))], 2
    )
    assert [event.type for event in found] == ["not-detected"] * 2
    assert "no wake phrase 'other'" in caplog.text


def test_a_wake_stream_that_is_behind_takes_its_backlog_in_long_steps(server, monkeypatch):
    free, steps, catch_up = threading.Event(), [], WakeSession.catch_up

    def held_up(session, samples):
        free.wait(60)
        steps.append(len(samples))
        return catch_up(session, samples)

    monkeypatch.setattr(WakeSession, "catch_up", held_up)
    audio = scene(3, "wake", 1)
    *most, stop = stream(audio)

    async def talk():
        async with AsyncTcpClient("127.0.0.1", server.wyoming) as client, asyncio.timeout(30):
            for message in [Detect(), *most, Ping(), stop]:
                await client.write_event(message.event())
            await client.read_event()  # the pong: all the audio has arrived
            free.set()
            return await client.read_event()

    assert Detection.from_event(asyncio.run(talk())).name == "hey kitchen"
    assert len(steps) <= 4
    wake_streams_end(server, 2)


def test_a_wake_comes_before_the_stream_ends_and_leaving_frees_its_place(server):
    for _ in range(3):
        (woke,) = exchange(server, [Detect(), *stream(scene(1, "wake", 1))[:-1]])
        assert woke.type == "detection"
        wake_streams_end(server, 2)


@pytest.mark.parametrize("request_", [Detect(), Transcribe()])
def test_leaving_in_a_burst_of_audio_ends_the_conversation(server, request_, monkeypatch):
    monkeypatch.setattr(limits, "IDLE_S", 1000)
    for _ in range(3):
        exchange(server, [Ping(), request_, *stream(silence(2))[:-1]])
        eventually(lambda: not server.server._conversations)


def test_a_detection_has_the_name_that_was_asked_for(server, caplog):
    (woke,) = exchange(server, [Detect(["ok_nabu"]), *stream(scene(1, "wake", 1))])
    assert Detection.from_event(woke).name == "ok_nabu"
    assert "no wake phrase 'ok_nabu'" in caplog.text


def test_of_too_many_terms_the_first_are_used(server, caplog):
    request = Transcribe(transcript_names=["a", "b"], transcript_terms=["long" * 20_000, "c"])
    assert says_river(*exchange(server, [request, *stream(spoken("river"))]))
    assert "the first 2 of 4 names and terms" in caplog.text


def test_a_stream_that_stalls_is_ended(server, monkeypatch):
    monkeypatch.setattr(limits, "IDLE_S", 0.5)
    error, after = exchange(server, [Detect(), *stream(silence(0.1))[:-1]], 2)
    assert "no audio came" in Error.from_event(error).text
    assert after is None


def test_stopping_waits_for_a_transcript(recognizer):
    async def talk(running):
        *most, stop = stream(spoken("river"))
        async with AsyncTcpClient("127.0.0.1", running.wyoming) as client:
            for message in [*most, Ping()]:
                await client.write_event(message.event())
            await client.read_event()
            running.server.should_exit = True
            eventually(lambda: not running.server._service.is_serving())
            await client.write_event(stop.event())
            return await client.read_event(), await client.read_event()

    with serving(recognizer._engine, drain_s=60) as running:
        heard, after = asyncio.run(talk(running))
    assert says_river(heard)
    assert after is None


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([Transcribe(language="xx"), *stream(silence(1))], "no language"),
        (stream(silence(21)), "over the limit of 20 s"),
        ([AudioChunk(1, 2, 1, b"00"), AudioStop()], "cannot read"),
        ([AudioChunk(RATE, 2, 1, b"000"), AudioStop()], "cannot read"),
        ([AudioChunk(RATE, 2, 1, b"00"), AudioChunk(8000, 2, 1, b"00"), AudioStop()], "changed"),
        ([Event("audio-chunk", {}, b"00"), AudioStop()], "malformed: rate"),
        ([Event("transcribe", {"language": 5})], "malformed: language"),
        ([Event("transcribe", {"transcript_terms": "lamp"})], "malformed: transcript_terms"),
        ([Event("detect", {"names": [["hey"]]})], "malformed: names.0"),
    ],
)
def test_an_error_ends_the_connection_and_outlasts_the_audio_after_it(server, messages, cause):
    error, after = exchange(server, messages + stream(silence(10)), 2)
    assert cause in Error.from_event(error).text
    assert after is None


@pytest.mark.parametrize(
    ("sent", "answer"),
    [
        (b'POST / HTTP/1.1\r\n\r\n{"type": "describe"}\n', b"malformed"),
        (b'{"type": 5}\n', b"malformed"),
        (b'{"type": "transcribe", "data_length": 3}\n{{{', b"malformed"),
        (b'{"type": "ping", "data": 5}\n', b"malformed"),
        pytest.param(b"[" * 60_000 + b"\n", b"malformed", id="deep"),
        pytest.param(b" " * 200_000, b"64 KB", id="long"),
        (b'{"type": "audio-chunk", "payload_length": 9000000000}\n', b"at most 16 MB"),
        (b"[]\n", b"malformed"),
    ],
)
def test_what_is_not_wyoming_ends_the_connection(server, sent, answer):
    with socket.create_connection(("127.0.0.1", server.wyoming), 60) as connection:
        connection.sendall(sent)
        received = connection.makefile("rb").read()
    assert answer in received
    assert b'"info"' not in received
