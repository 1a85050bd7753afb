import base64
import gc
import http.client
import io
import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
import tempfile
import typing
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import openai
import pytest
import soundfile
from openai.types.audio import TranscriptionVerbose
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from speech.errors import SpeechError
from speech.serve.limits import Limits
from speech.serve.prompts import rare_words
from speech.serve.transcriber import Transcriber
from tests.serving import eventually, held_decoding, serving
from tests.sounds import DATA, RATE, TEXTS, errors, silence, spoken
from tests.test_speakers import deep, joined

RIVER = DATA / "river.ogg"
FORM = {"Content-Type": "multipart/form-data; boundary=cut"}
OPENING = b'--cut\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
CLOSING = b"\r\n--cut--\r\n"


@pytest.fixture(scope="module")
def server(recognizer):
    with serving(recognizer._engine, upload_mb=8, duration_s=100) as running:
        yield running


def client(server, key="none"):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=key, max_retries=0)


def transcribe(server, file=RIVER, key="none", **settings):
    return client(server, key).audio.transcriptions.create(model="whisper-1", file=file, **settings)


def flac(samples):
    soundfile.write(file := io.BytesIO(), samples, RATE, format="FLAC")
    return file.getvalue()


def data_url(content):
    return f"data:audio/flac;base64,{base64.b64encode(content).decode()}"


def post(server, body, headers=FORM, path="/v1/audio/transcriptions"):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    connection.request("POST", path, body, headers)
    return connection


def refusal(connection):
    response = connection.getresponse()
    error = json.load(response)["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    return response.status, error["code"]


def test_every_format_says_what_the_library_does(server, recognizer):
    wanted = recognizer.transcribe(RIVER)
    assert transcribe(server).text == wanted.text
    assert transcribe(server, response_format="text") == f"{wanted.text}\n"
    for name in ("srt", "vtt"):
        assert transcribe(server, response_format=name) == wanted.render(name)
    verbose = transcribe(
        server, response_format="verbose_json", timestamp_granularities=["word", "segment"]
    )
    TranscriptionVerbose.model_validate(verbose.model_dump())
    assert (verbose.language, verbose.duration) == ("english", wanted.duration)
    assert [(w.word, w.start, w.end) for w in verbose.words] == [
        (w.word.strip(), w.start, w.end) for w in wanted.segments[0].words
    ]
    assert verbose.segments[0].end == wanted.segments[0].end


def test_the_sides_of_a_call_are_kept_apart(server):
    river, train = spoken("river"), spoken("train")
    call = flac(np.stack([np.pad(river, (0, len(train))), np.pad(train, (len(river), 0))], 1))
    each = {"extra_body": {"channels": "each"}}
    for kind in ("json", "verbose_json", "diarized_json"):
        first, second = transcribe(server, call, response_format=kind, **each).to_dict()["segments"]
        assert (first["channel"], second["channel"]) == (1, 2)
        assert errors(TEXTS["river"], first["text"]) + errors(TEXTS["train"], second["text"]) <= 1
    assert (first["speaker"], second["speaker"]) == ("A", "B")
    assert "Channel 2" in transcribe(server, call, response_format="text", **each)
    events = transcribe(server, call, stream=True, known_speaker_names=["Agent", "Caller"], **each)
    sides = [(e.channel, e.speaker) for e in events if e.type == "transcript.text.segment"]
    assert sides == [(1, "Agent"), (2, "Caller")]


def test_logprobs_are_given_when_asked_for(server, recognizer):
    words = recognizer.transcribe(RIVER).segments[0].words
    scores = transcribe(server, include=["logprobs"]).logprobs
    assert [score.token for score in scores] == [word.word for word in words]
    assert np.exp([s.logprob for s in scores]) == pytest.approx([w.probability for w in words])
    assert transcribe(server).logprobs is None


def test_translations_models_and_silence(server, recognizer):
    german, api = DATA / "german.ogg", client(server)
    english = recognizer.transcribe(german, task="translate").text
    assert api.audio.translations.create(model="tiny", file=german).text == english
    assert transcribe(server, german, language="de").text != english
    assert [model.id for model in api.models.list()] == ["tiny", "whisper-1"]
    assert api.models.retrieve("tiny").id == "tiny"
    with pytest.raises(openai.NotFoundError):
        api.models.retrieve("other")
    assert transcribe(server, flac(silence(1))).text == ""


def test_the_current_sdk_names_other_models_and_lists_languages(server):
    api = client(server)
    for name in typing.get_args(openai.types.AudioModel):
        assert api.models.retrieve(name).id == name

    def heard(languages):
        result = api.audio.transcriptions.create(
            model="gpt-transcribe", file=DATA / "german.ogg", languages=languages
        )
        return [language.code for language in result.languages]

    assert heard(["nl"]) == ["nl"]
    assert heard(["en", "de"]) == ["de"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"file": b"not audio"}, "not in an audio"),
        ({"file": ("a.wav", b"")}, "it is empty"),
        ({"language": "xx"}, "no language 'xx'"),
        ({"languages": ["en", "xx"]}, "no language 'xx'"),
        ({"keywords": ["long" * 10_000] * 2}, "64000 characters in all"),
        ({"extra_body": {"speakers": "many"}}, "speakers must be auto or 1 to"),
        ({"known_speaker_references": ["data:audio/wav;base64,"]}, "go in pairs"),
        ({"prompt": "long" * 20_000}, "'prompt' may have 64 KB"),
        ({"extra_body": {"channels": "left"}}, "channels must be mix or each"),
        ({"response_format": "xml"}, "response_format must be"),
        ({"timestamp_granularities": ["letter"]}, "timestamp_granularities must be"),
    ],
)
def test_a_bad_request_names_its_cause(server, settings, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        transcribe(server, **settings)


@pytest.mark.parametrize("body", [b"", b"--cut\r\nrubbish", OPENING + b"cut off"])
def test_a_broken_form_is_refused(server, body):
    assert refusal(post(server, body))[0] == 400


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile {}\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{}\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_opens_nothing(server, playlist, monkeypatch):
    monkeypatch.chdir(DATA)
    for target in (RIVER, RIVER.name, f"{server.url}/"):
        with pytest.raises(openai.BadRequestError, match="not in an audio"):
            transcribe(server, ("list.m3u8", playlist.format(target).encode()))


def test_too_much_is_refused(server):
    unsent = post(server, None, FORM | {"Content-Length": str(9 << 20)})
    with pytest.raises(openai.APIStatusError, match="--max-upload-mb") as refused:
        transcribe(server, bytes(9 << 20))
    assert refused.value.response.headers["x-should-retry"] == "false"
    assert refusal(unsent) == (413, "file_too_large")
    unannounced = post(server, iter([OPENING, *[bytes(1 << 20)] * 9]))
    assert refusal(unannounced) == (413, "file_too_large")
    honest = flac(silence(101))
    lying = honest[:22] + RATE.to_bytes(4) + honest[26:]  # its header says one second
    for audio in (honest, lying):
        assert refusal(post(server, OPENING + audio + CLOSING)) == (413, "audio_too_long")


def test_clients_at_once_get_their_own_answers(server):
    def ask(name):
        try:
            return errors(TEXTS[name], transcribe(server, DATA / f"{name}.ogg").text)
        except KeyError:
            return refusal(post(server, OPENING + b"rubbish" + CLOSING))[0]

    with ThreadPoolExecutor(12) as pool:
        results = list(pool.map(ask, [*TEXTS, "bad"] * 2))
    assert results[5::6] == [400, 400]
    assert max(results[:5] + results[6:11]) <= 1


@pytest.mark.skipif(sys.platform != "linux", reason="it looks in /proc")
def test_a_command_goes_ahead_of_longer_clips(recognizer, monkeypatch):
    held = held_decoding(recognizer._engine, monkeypatch)
    with serving(recognizer._engine) as server, ThreadPoolExecutor() as pool:
        longer = pool.submit(transcribe, server, flac(joined(spoken("train"), spoken("garden"))))
        try:
            assert held.reached.wait(60)
            assert errors(TEXTS["river"], transcribe(server).text) == 0
            assert not longer.done()
        finally:
            held.go_on.set()


def test_a_long_file_holds_no_one_up_and_stops_when_left(recognizer, monkeypatch, tmp_path):
    held = held_decoding(recognizer._engine, monkeypatch)

    def open_files():
        gc.collect()
        return [p for p in Path("/proc/self/fd").iterdir() if str(tmp_path) in os.path.realpath(p)]

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    long = flac(np.tile(np.concatenate([spoken("train"), silence(2.5)]), 100))
    with serving(recognizer._engine, queue=2) as server:
        first = post(server, OPENING + long + CLOSING)
        assert held.reached.wait(60)
        assert errors(TEXTS["river"], transcribe(server).text) == 0
        long_niceness, short_niceness = held.niceness[:2]
        assert long_niceness > short_niceness == os.nice(0)
        second = post(server, OPENING + long + CLOSING)
        eventually(lambda: len(open_files()) == 2)
        with pytest.raises(openai.RateLimitError, match="limit of 2 recordings"):
            transcribe(server)
        assert not list(tmp_path.iterdir())
        second.close()
        eventually(lambda: len(open_files()) == 1)
        first.close()
        eventually(lambda: not open_files())
        held.go_on.set()
    assert sum(held.counts) < 15  # of 201 clips


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Origin": "https://other.example"}, "foreign_origin"),
        ({"Origin": "null"}, "foreign_origin"),
        ({"Origin": "http://127.0.0.1:1"}, "foreign_origin"),
        ({"Host": "other.example", "Origin": "http://other.example"}, "unknown_host"),
        (
            {"Host": "speech.example", "Origin": "https://speech.example"},
            "missing_required_parameter",
        ),
    ],
)
def test_other_sites_cannot_post(server, headers, code):
    assert refusal(post(server, b"", headers))[1] == code


def test_a_cut_off_upload_is_answered_with_a_warning(server):
    audio = flac(np.concatenate([spoken("river"), spoken("train")]))
    audio = audio[: len(audio) * 2 // 3]
    for kind in ("json", "verbose_json"):
        (warning,) = transcribe(server, audio, response_format=kind).warnings
        assert "cut off" in warning
    raw = client(server).audio.transcriptions.with_raw_response
    answer = raw.create(model="whisper-1", file=audio, response_format="srt")
    assert json.loads(answer.headers["x-speech-warnings"]) == [warning]
    assert transcribe(server).warnings == []


def test_other_sites_cannot_open_the_socket(server):
    with pytest.raises(InvalidStatus, match="403"):
        connect(
            f"ws://127.0.0.1:{server.port}/page/wake", origin="https://other.example", proxy=None
        )


def opened(server, **opening):
    with connect(
        f"ws://127.0.0.1:{server.port}/page/wake", origin=server.url, proxy=None
    ) as connection:
        connection.send(json.dumps({"phrase": "hey kitchen", "rate": RATE} | opening))
        return json.loads(connection.recv(60))


def test_a_typed_phrase_is_never_a_file(server):
    assert opened(server, phrase="some/model.safetensors")["event"] == "ready"
    assert "needs words" in opened(server, phrase="?")["message"]
    assert "may have 200 characters" in opened(server, phrase="la " * 10_000)["message"]
    assert "rate" in opened(server, rate=1)["message"]


def test_the_key_guards_all_but_the_page_itself(recognizer):
    with serving(recognizer._engine, key="secret") as server:
        assert errors(TEXTS["river"], transcribe(server, key="secret").text) == 0
        with pytest.raises(openai.AuthenticationError):
            client(server, "wrong").models.list()
        assert refusal(post(server, b"", path="/page/transcribe")) == (401, "invalid_api_key")
        assert "API key" in opened(server)["message"]
        assert opened(server, key="secret")["event"] == "ready"


def test_the_command_serves_on_loopback_and_stops_cleanly(cli, tmp_path):
    (tmp_path / "terms.txt").write_text("small boat => dinghy\n")
    command = [sys.executable, "-m", "speech", "serve", "--model", "tiny", "--port", "0"]
    command += ["--clean", "--glossary", tmp_path / "terms.txt"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url, port = re.search(r"(http://127.0.0.1:(\d+))", process.stderr.readline()).groups()
            api = openai.OpenAI(base_url=f"{url}/v1", api_key="none")
            heard = api.audio.transcriptions.create(model="whisper-1", file=RIVER)
            assert errors(TEXTS["river"].replace("small boat", "dinghy"), heard.text) == 0
            status, _, err = cli("serve", "--model", "tiny", "--port", port)
            assert status == 1
            assert "already in use" in err
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
        (line,) = (line for line in process.stderr if "stopping" not in line)
        assert f"id={heard._request_id} method=POST route=/v1/audio/transcriptions" in line


@pytest.mark.parametrize("flag", ["--max-queue", "--max-live", "--max-streams", "--drain-seconds"])
@pytest.mark.parametrize("value", ["-1", "99999999", "1.5"])
def test_numbers_have_limits(cli, flag, value):
    status, _, err = cli("serve", "--model", "tiny", f"{flag}={value}")
    assert (status, "a whole number from" in err) == (2, True)


def test_a_model_that_takes_no_prompt_favours_its_rare_words(recognizer, monkeypatch):
    engine, resolve = recognizer._engine, recognizer._engine.resolve

    def in_latin_letters(decoding):
        if not "".join(decoding.hotwords).isascii():
            raise SpeechError("it has no letters for that")
        return resolve(decoding)

    monkeypatch.setattr(engine, "capabilities", replace(engine.capabilities, prompts=False))
    monkeypatch.setattr(engine, "resolve", in_latin_letters)
    prompt = "A talk with Siobhan and Иннокентий about the river."
    with serving(engine) as server:
        assert errors(TEXTS["river"], transcribe(server, prompt=prompt).text) == 0
        decoding = server.transcriber.options(["Ada"], initial_prompt=prompt).decoding
    assert (decoding.hotwords, decoding.optional_prompt) == (("Ada", "Siobhan"), True)


@pytest.mark.parametrize(
    ("prompt", "rare"),
    [
        ("She doesn\u2019t take Siobhan's ibuprofen, O'Leary.", "O'Leary ibuprofen Siobhan"),
        ("Das ist ein Gespräch über die Straße, mit Frau Özdemir.", "Özdemir"),
        ("Il prend de l'ibuprofène à l'hôpital aujourd'hui.", "ibuprofène"),
        ("Kubernetes, Grafana and Kubernetes in 2019", "Kubernetes Grafana"),
        ("以下是普通话的句子。", ""),
        ("... \0", ""),
    ],
)
def test_only_the_rare_words_of_a_prompt_are_taken(prompt, rare):
    assert rare_words(prompt) == rare.split()


def test_known_speakers_are_named_by_their_samples(server):
    talk = flac(joined(spoken("garden"), deep("train"), spoken("letter"), deep("river")))
    sample = data_url(flac(joined(deep("kitchen"), deep("garden"))))
    known = {"known_speaker_names": ["Zoë"], "known_speaker_references": [sample]}
    assert len(sample) > 64 << 10  # which no other field may be
    answer = transcribe(server, talk, response_format="diarized_json", **known)
    assert [segment.speaker for segment in answer.segments] == ["A", "Zoë"] * 2


@pytest.mark.parametrize("stream", [False, True])
def test_a_bad_sample_of_a_speaker_is_named_and_no_url_is_opened(server, stream):
    with socket.create_server(("127.0.0.1", 0)) as listening:
        for references, cause in (
            ([f"http://127.0.0.1:{listening.getsockname()[1]}/a.wav"], "must be a data URL"),
            ([str(RIVER)], "must be a data URL"),
            (["data:audio/wav;base64,é"], "not valid base64"),
            ([data_url(b"not audio")], "sample of Ada cannot be read"),
            ([data_url(flac(silence(2)))], "sample of Ada has less than a second"),
            ([data_url(b"")] * 2, "go in pairs"),
            ([data_url(b"")] * 17, "may be 16"),
        ):
            known = {"known_speaker_names": ["Ada"], "known_speaker_references": references}
            with pytest.raises(openai.BadRequestError, match=cause):
                transcribe(server, stream=stream, **known)
        assert not select.select([listening], [], [], 0)[0]


def test_fields_are_bounded_in_all(recognizer):
    references = [data_url(bytes(5 << 20))] * 3
    with serving(recognizer._engine) as server, pytest.raises(openai.APIError, match="16 MB"):
        transcribe(server, known_speaker_references=references)


@pytest.mark.parametrize("word", ["word ", "\u8a9e", "\U0001f600"])
def test_the_end_of_a_long_prompt_is_used(recognizer, word):
    transcriber = Transcriber(recognizer._engine, "tiny", {}, Limits())
    prompt = word * 500 + "the end."
    kept = transcriber.options(initial_prompt=prompt).decoding.initial_prompt
    assert prompt.endswith(kept)
    assert 210 < len(recognizer._engine.tokenizer.encode(kept)) <= 220
    assert transcriber.options(initial_prompt="short").decoding.initial_prompt == "short"
