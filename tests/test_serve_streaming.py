"""OpenAI's streamed answers and realtime sessions, through its SDK."""

import asyncio
import base64
import contextlib
import io
import itertools
import threading

import numpy as np
import openai
import pydantic
import pytest
import soundfile
from openai.types.audio import TranscriptionDiarized, TranscriptionStreamEvent
from openai.types.realtime import RealtimeServerEvent
from websockets.exceptions import ConnectionClosed, InvalidStatus

from speech.serve import realtime
from speech.serve.limits import ConcurrencyLimit
from speech.serve.live import Live
from speech.serve.monitoring import Monitor
from tests.serving import eventually, held_decoding, serving
from tests.sounds import RATE, TEXTS, errors, silence, spoken
from tests.test_serve import flac, transcribe

PCM = 24_000
TRANSCRIPTION = "conversation.item.input_audio_transcription"
DELTA, COMPLETED = f"{TRANSCRIPTION}.delta", f"{TRANSCRIPTION}.completed"
STREAMED, REALTIME = map(pydantic.TypeAdapter, (TranscriptionStreamEvent, RealtimeServerEvent))


@pytest.fixture(scope="module")
def running(recognizer):
    with serving(recognizer._engine, live=1, duration_s=1000) as server:
        yield server


@pytest.fixture
def server(running):
    eventually(lambda: running.transcriber.live.places.any_free)
    return running


def turns(*names, rate=RATE):
    return np.concatenate([np.pad(spoken(name, rate), rate) for name in names])


def test_the_deltas_join_to_give_the_transcript(server):
    audio = flac(turns("river", "train"))
    *deltas, done = transcribe(server, audio, stream=True)
    for event in (*deltas, done):
        STREAMED.validate_python(event.to_dict())
    assert len(deltas) >= 2
    assert "".join(each.delta for each in deltas) == done.text == transcribe(server, audio).text
    assert [event.text for event in transcribe(server, flac(silence(1)), stream=True)] == [""]


def test_text_comes_before_the_end_and_leaving_stops_the_work(server, recognizer, monkeypatch):
    held = held_decoding(recognizer._engine, monkeypatch, call=2)
    with transcribe(server, flac(turns(*["train"] * 40)), stream=True) as events:
        assert errors(TEXTS["train"], next(events).delta) <= 1
    eventually(lambda: server.transcriber.places._free == 32)
    held.go_on.set()
    assert transcribe(server, flac(turns("river", *["wake"] * 10))).text  # it is next in the queue
    assert sum(held.counts) < 30  # of 51 clips


def test_an_error_has_its_status_or_else_ends_the_stream(server):
    with pytest.raises(openai.BadRequestError, match="not in an audio"):
        transcribe(server, b"not audio", stream=True)
    honest = flac(np.concatenate([turns(*["river"] * 8), silence(60)]))
    lying = honest[:22] + (40 * RATE).to_bytes(4) + honest[26:]  # its header says 40 s
    with serving(server.transcriber.engine, duration_s=50) as strict:
        events = transcribe(strict, lying, stream=True)
        with pytest.raises(openai.APIError, match="over the limit of 50 s"):
            list(events)


def test_speakers_are_marked_in_the_answer_and_in_the_stream(server):
    audio, settings = flac(turns("river", "train")), {"response_format": "diarized_json"}
    whole = transcribe(server, audio, **settings)
    TranscriptionDiarized.model_validate(whole.to_dict())
    assert whole.segments[0].speaker == "A"
    assert "".join(segment.text for segment in whole.segments).strip() == whole.text

    settings |= {"known_speaker_names": ["Host, retired"], "extra_body": {"speakers": 1}}
    *events, done = transcribe(server, audio, stream=True, **settings)
    for event in (*events, done):
        STREAMED.validate_python(event.to_dict())
    deltas, segments = events[::2], events[1::2]
    assert [delta.segment_id for delta in deltas] == [segment.id for segment in segments]
    assert {segment.speaker for segment in segments} == {"Host, retired"}
    assert done.text == whole.text
    text = transcribe(server, audio, **settings | {"response_format": "text"})
    assert text.startswith("Host, retired")


def connect(server, key="none"):
    api = openai.OpenAI(api_key=key, websocket_base_url=f"ws://127.0.0.1:{server.port}/v1")
    return api.realtime.connect(
        extra_query={"intent": "transcription"}, websocket_connection_options={"proxy": None}
    )


def until(connection, kind):
    """The events up to the first of that kind, each checked against the SDK's own type."""
    events = []
    while not events or events[-1].type != kind:
        events.append(REALTIME.validate_json(connection._connection.recv(120)))
        assert events[-1].type != "error" or kind == "error", events[-1]
    return events


def update(connection, **settings):
    connection.session.update(session={"type": "transcription", "audio": {"input": settings}})
    return until(connection, "session.updated")[-1].session.audio.input


def append(connection, samples, size=4801, subtype="PCM_16"):
    soundfile.write(file := io.BytesIO(), samples, PCM, subtype, "LITTLE", "RAW")
    file.seek(0)
    while piece := file.read(size):
        connection.input_audio_buffer.append(audio=base64.b64encode(piece).decode())


def committed(connection):
    connection.input_audio_buffer.commit()
    return until(connection, COMPLETED)[-1].transcript


@pytest.mark.parametrize("size", [4801, 10 << 20])
def test_a_pause_ends_a_turn(server, size):
    with connect(server) as connection:
        until(connection, "session.created")
        append(connection, np.pad(turns("river", "train", rate=PCM), (0, PCM)), size)
        previous_id, start_s = None, 1
        for name in ("river", "train"):
            events = until(connection, COMPLETED)
            started, *deltas, stopped, commit, done = events
            kinds = [
                kind.rpartition(".")[2] for kind, _ in itertools.groupby(e.type for e in events)
            ]
            assert kinds == ["speech_started", "delta", "speech_stopped", "committed", "completed"]
            assert {event.item_id for event in events} == {done.item_id}
            assert commit.previous_item_id == previous_id
            assert "".join(each.delta for each in deltas) == done.transcript
            assert errors(TEXTS[name], done.transcript) <= 1
            end_s = start_s + len(spoken(name)) / RATE
            assert start_s - 1.5 < started.audio_start_ms / 1000 < start_s + 0.2
            assert stopped.audio_end_ms / 1000 == pytest.approx(end_s + 0.25, abs=0.75)
            previous_id, start_s = done.item_id, end_s + 2


def test_without_turn_detection_words_come_early_and_a_commit_ends_the_turn(server):
    with connect(server) as connection:
        settings = update(connection, transcription={"model": "gpt-live-transcribe"})
        assert settings.turn_detection is None
        append(connection, spoken("garden", PCM)[:PCM])
        connection.input_audio_buffer.clear()
        until(connection, "input_audio_buffer.cleared")
        append(connection, np.concatenate([turns("river", rate=PCM), spoken("train", PCM)]))
        assert [event.type for event in until(connection, DELTA)] == [DELTA]
        assert errors(f"{TEXTS['river']} {TEXTS['train']}", committed(connection)) <= 1
        append(connection, silence(1, PCM))
        assert committed(connection) == ""


@pytest.mark.parametrize(("kind", "subtype"), [("audio/pcmu", "ULAW"), ("audio/pcma", "ALAW")])
def test_telephone_audio_is_read(server, kind, subtype):
    with connect(server) as connection:
        update(connection, format={"type": kind}, turn_detection=None)
        append(connection, spoken("river", 8000), subtype=subtype)
        assert errors(TEXTS["river"], committed(connection)) <= 1


def test_a_bad_event_gets_an_error_and_changes_nothing(server):
    unknown = {"type": "transcription", "audio": {"input": {"transcription": {"language": "xx"}}}}
    with connect(server) as connection:
        update(connection, turn_detection=None)
        connection.input_audio_buffer.append(audio="")
        connection.input_audio_buffer.commit()
        assert until(connection, "error")[-1].error.code == "input_audio_buffer_commit_empty"
        append(connection, spoken("river", PCM))
        for event, cause in [
            ({"type": "response.create"}, "type: Input should be"),
            ({"type": "session.update", "session": {"type": "realtime"}}, "'transcription'"),
            ({"type": "session.update", "session": unknown}, "no language 'xx'"),
            ({"type": "input_audio_buffer.append", "audio": "a"}, "audio: Base64"),
        ]:
            connection.send(event | {"event_id": "mine"})
            error = until(connection, "error")[-1].error
            assert (cause in error.message, error.event_id) == (True, "mine")
        connection.send_raw("{")
        assert "Invalid JSON" in until(connection, "error")[-1].error.message
        assert errors(TEXTS["river"], committed(connection)) <= 1


def close_code(connection):
    """It must come before any other event, since LiveKit gives up for good at an error."""
    with pytest.raises(ConnectionClosed) as closed:
        connection._connection.recv(60)
    return closed.value.rcvd.code


def test_a_session_too_many_or_too_idle_is_closed_with_no_error_event(server, monkeypatch):
    with connect(server) as first:
        assert first.recv().type == "session.created"
        with connect(server) as second:
            assert close_code(second) == 1013
    eventually(lambda: server.transcriber.live.places.any_free)
    monkeypatch.setattr(realtime, "_IDLE_S", 0.4)
    with connect(server) as idle:
        until(idle, "session.created")
        assert close_code(idle) == 1001


def test_a_session_may_have_another_rate_and_ask_for_logprobs(server):
    with connect(server) as connection:
        include = ["item.input_audio_transcription.logprobs"]
        connection.session.update(session={"type": "transcription", "include": include})
        until(connection, "session.updated")
        update(connection, format={"type": "audio/pcm", "rate": RATE}, turn_detection=None)
        append(connection, spoken("german"))
        connection.input_audio_buffer.commit()
        done = until(connection, COMPLETED)[-1]
    assert [language.code for language in done.languages] == ["de"]
    assert "".join(score.token for score in done.logprobs).strip() == done.transcript != ""


def test_sessions_that_speak_at_once_are_all_heard(recognizer):
    names = ("river", "train", "garden")
    with serving(recognizer._engine) as server, contextlib.ExitStack() as stack:
        connections = [stack.enter_context(connect(server)) for _ in names]
        for connection, name in zip(connections, names, strict=True):
            update(connection, turn_detection=None)
            append(connection, spoken(name, PCM))
        for connection, name in zip(connections, names, strict=True):
            assert errors(TEXTS[name], committed(connection)) <= 1


def test_a_crowd_of_sessions_leaves_a_worker_for_the_end_of_speech(recognizer):
    held, steps = threading.Event(), []

    class Session:
        speaking = True

        def feed(self, samples):
            steps.append(self.interim)
            return held.wait(60) if self.interim else []

    async def step_at_once(count, recordings):
        queue = ConcurrencyLimit(1, "recordings")
        live = Live(recognizer._engine, count, queue, Monitor())
        with contextlib.ExitStack() as stack, queue.taken() if recordings else stack:
            for _ in range(count):
                stack.enter_context(live.places.taken())
            work = asyncio.gather(*(live.step(Session(), silence(1), RATE) for _ in range(count)))
            await asyncio.to_thread(eventually, lambda: len(steps) == count)
            held.set()
            await work

    for count, recordings, decoded_early in ((2, 1, 2), (5, 0, 1), (5, 1, 0)):
        held.clear()
        steps.clear()
        asyncio.run(step_at_once(count, recordings))
        assert sum(steps) == decoded_early


def test_a_session_needs_the_key(recognizer):
    with serving(recognizer._engine, key="secret") as server:
        with pytest.raises(InvalidStatus, match="401"):
            connect(server).enter()
        with connect(server, "secret") as connection:
            assert connection.recv().type == "session.created"


def test_a_session_does_not_wait_for_a_file(server, recognizer, monkeypatch):
    held = held_decoding(recognizer._engine, monkeypatch)
    upload = threading.Thread(target=transcribe, args=(server, flac(turns("river", "train"))))
    upload.start()
    assert held.reached.wait(60)
    with connect(server) as connection:
        append(connection, spoken("train", PCM))
        assert errors(TEXTS["train"], committed(connection)) <= 1
    assert upload.is_alive()
    held.go_on.set()
    upload.join()


def test_a_session_that_is_behind_answers_pings_and_loses_nothing(server, recognizer, monkeypatch):
    held = held_decoding(recognizer._engine, monkeypatch)
    with connect(server) as connection:
        update(connection, turn_detection=None)
        append(connection, spoken("river", PCM))
        assert held.reached.wait(60)
        append(connection, np.pad(spoken("train", PCM), (25 * PCM, 0)))
        assert connection._connection.ping().wait(60)
        held.go_on.set()
        assert errors(f"{TEXTS['river']} {TEXTS['train']}", committed(connection)) <= 1
