import itertools
import json
import math
import shlex
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import soundfile
import soxr

import speech
from speech import Command, Timeout, Word
from speech.models.trigger.phrase import Phrase
from speech.wake.command import after_phrase, loud_part
from speech.wake.history import History
from speech.wake.preceding import PrecedingAudio
from speech.wake.session import WakeOptions, WakeSession
from speech.wake.sounds import closest
from speech.wake.spotter import Candidate, Spotter, blocks_of
from tests.sounds import RATE, TEXTS, melody, noise, silence, spoken, words

PHRASE = "hey kitchen"
COMMAND = "turn on the light"
CUT_S = 0.5  # of the command, after "turn on"
LISTEN = ["listen", "--wake", PHRASE, "--model", "tiny", "--device", "cpu"]


def scene(*parts, level=0.002):
    """Names of clips, samples, and seconds of quiet."""
    audio = np.concatenate(
        [{str: spoken, np.ndarray: np.asarray}.get(type(p), silence)(p) for p in parts]
    )
    return audio + noise(len(audio) / RATE, level)


def saved(*parts):
    soundfile.write("in.wav", scene(*parts), RATE)
    return "in.wav"


@pytest.fixture(scope="module")
def listener():
    return speech.Listener([PHRASE, "good morning robot"], model="tiny", device="cpu", timeout_s=2)


def heard(listener, audio):
    return list(listener.listen(audio, sample_rate=RATE))


def gist(events):
    return [
        " ".join(words(e.text)) if isinstance(e, Command) else getattr(e, "phrase", "timeout")
        for e in events
    ]


@pytest.mark.parametrize("level", [0, 0.002, 0.02])
@pytest.mark.parametrize("parts", [["wake-and-command"], ["wake", 1, "command"]])
def test_the_command_is_whole_and_ends_with_the_speech(listener, parts, level):
    events = heard(listener, scene(1, *parts, 3, level=level))
    assert gist(events) == [PHRASE, "turn on the light"]
    wake, command = events
    assert 1.3 < wake.time < 1.3 + len(spoken("wake")) / RATE
    assert 0.5 <= wake.score <= 1
    assert command.start > wake.time - 0.4
    assert command.end == pytest.approx(len(scene(1, *parts)) / RATE, abs=0.4)


@pytest.mark.parametrize("seed", range(2))
def test_catching_up_on_a_backlog_gives_the_same_wakes(listener, seed):
    def session():
        return WakeSession(listener._triggers, None, None, WakeOptions(), RATE)

    audio = scene(1, "wake", 1, "river", 1, "other-wake", 1)
    cuts = np.sort(np.random.default_rng(seed).integers(len(audio), size=12))
    behind, expected = session(), session().feed(audio)
    wakes = [wake for part in np.split(audio, [0, *cuts]) for wake in behind.catch_up(part)]
    assert gist(wakes) == gist(expected) == [PHRASE, "good morning robot"]
    for wake, other in zip(wakes, expected, strict=True):
        assert (wake.time, wake.score) == pytest.approx((other.time, other.score), abs=1e-3)


def test_only_a_match_straight_after_speech_as_loud_is_embedded():
    def embedded(power, silence):
        lead = PrecedingAudio(delay_steps=3)
        lead.add([power] * 500 + [1] * 20, [silence] * 503 + [0] * 17)
        return lead.embedded(20, 20.6)

    assert embedded(1, 0) == 1
    assert 0 < embedded(0.5, 0) < 1
    assert embedded(0.1, 0) == embedded(1, 1) == embedded(0, 1) == 0


def test_a_phrase_in_running_speech_needs_more_evidence(listener):
    def best(*parts):
        ((model, phrases),) = listener._triggers
        spotter = Spotter(model, phrases, model.config.candidate_threshold, model.config.threshold)
        blocks = blocks_of([soxr.resample(scene(*parts), RATE, 44_100)])
        return max((c for block in blocks for c in spotter.feed(block)), key=lambda c: c.logit)

    assert best(1, "train", 0.5, "wake", 1).embedded == 0
    assert best(1, spoken("train")[: int(1.9 * RATE)], "wake", 1).embedded > 0.5


def test_speech_a_second_later_is_not_part_of_the_command(listener):
    events = heard(listener, scene(1, "wake-and-command", 1, "river", 1, level=0.02))
    assert gist(events) == [PHRASE, "turn on the light"]


def hesitating(pause_s):
    """The command, with a pause before its last word."""
    command, cut = spoken("command"), int(CUT_S * RATE)
    return scene(1, "wake", 1, command[:cut], pause_s, command[cut:], 2)


def test_an_unfinished_sentence_may_hesitate(listener):
    assert gist(heard(listener, hesitating(1))) == [PHRASE, "turn on the light"]
    assert "light" not in gist(heard(listener, hesitating(2)))[1]


def test_a_given_pause_holds_whatever_the_words(cli):
    soundfile.write("in.wav", hesitating(1), RATE)
    assert "light" not in cli(*LISTEN, "--input", "in.wav", "--pause", 0.5)[1]
    out = cli(*LISTEN, "--input", saved("wake-and-command", 2, "command"), "--pause", 3)[1]
    assert (out.count("command"), out.count("light")) == (1, 2)


def test_hotwords_reach_the_recogniser_of_commands(cli, listener):
    engine = listener._engine
    with mock.patch.object(engine, "decode", wraps=engine.decode) as decode:
        cli(*LISTEN, "--input", saved("wake-and-command"), "--hotwords", "Hue, Sonos")
    assert decode.call_args.args[1][0].hotwords == ("Hue", "Sonos")


@pytest.mark.parametrize(
    ("typed", "wakes"),
    [
        ("good morning rabbit", False),
        ("wood morning robot", False),
        ("gud maurning roebaht=G UH D | M AO R N IH NG | R OW B AA T", True),
    ],
)
def test_it_wakes_for_another_spelling_and_not_for_another_sound(listener, typed, wakes):
    other = speech.Listener(typed, command=False, device="cpu")
    assert len(heard(other, scene(1, "other-wake", 1))) == wakes


def test_the_verifier_prefers_the_phrase_that_was_said_to_one_a_phone_away(listener):
    confirmer = listener._confirmer
    _, features = confirmer._encode(soxr.resample(scene(0.2, "other-wake", 0.2), RATE, 44_100))
    typed = ["good morning robot", "wood morning robot", "good warning robot", PHRASE]
    said, *alike, other = (confirmer._verified(features, Phrase.parse(text)) for text in typed)
    assert said > max(0, *alike)
    assert other < -5


@pytest.mark.parametrize(
    ("looks", "score"),
    [([4], 0.982), ([-4], None), ([1, -2], None), ([-1, 3], 0.7311), ([2, -math.inf], None)],
)
@pytest.mark.parametrize("rest_s", [0, 1])
def test_an_unsure_candidate_is_heard_again_a_little_later(listener, looks, score, rest_s):
    ((_, (phrase, _)),) = listener._triggers
    audio, times_s = silence(1 + rest_s), []
    # With no rest, the candidate comes in the last block that is heard.
    found = [[]] * 8 + [[Candidate(phrase, 0, 1, 1, 0.3, 0.9)]]

    def odds(_, history):
        times_s.append(history.now_s)
        return looks[len(times_s) - 1]

    with (
        mock.patch.object(
            Spotter, "feed", side_effect=itertools.chain(found, itertools.repeat([]))
        ),
        mock.patch.object(listener._confirmer, "odds", odds),
    ):
        events = heard(listener, audio)
    assert [event.score for event in events if isinstance(event, speech.Wake)] == [score] * bool(
        score
    )
    assert np.diff(times_s) == pytest.approx([0.32] * (len(looks) - 1))


@pytest.mark.parametrize(
    ("text", "closest_text", "same"),
    [
        ("Hey, Shavon, stop", "Hey, Shavon,", True),
        ("So hay Shiv on", "hay Shiv on", True),
        ("Hey Sharon", "Hey Sharon", False),
        ("Hey 7", "Hey 7", False),
        ("\u4f60\u597d", "\u4f60\u597d", False),
        ("...", "", False),
    ],
)
def test_a_reading_is_compared_by_its_sound(text, closest_text, same):
    phrase = Phrase.parse("hey siobhan=HH EY | SH IH V AA N")
    match = closest(phrase, [Word(f" {word}", 0, 1, 0.5) for word in text.split()])
    assert (match.text.strip(), match.distance < 0.7) == (closest_text, same)


@pytest.mark.parametrize(
    ("settings", "loaded"),
    [
        ({"command": False}, [("base", False)]),
        ({"confirm": False, "model": "tiny"}, [("tiny", True)]),
        ({"confirm": False, "command": False}, []),
    ],
)
def test_only_the_models_in_use_are_loaded_and_at_the_given_precision(listener, settings, loaded):
    with (
        mock.patch("speech.wake.listener.load_engine") as load,
        mock.patch("speech.wake.listener.Confirmer"),
    ):
        load.return_value = listener._engine
        speech.Listener(PHRASE, precision="float32", **settings)
    calls = load.call_args_list
    assert [(call.args[0], call.kwargs.get("ctc", True)) for call in calls] == loaded
    assert all(call.kwargs["precision"] == "float32" for call in calls)


def test_a_phrase_is_heard_in_any_of_its_pronunciations(listener):
    ((model, typed),) = listener._triggers
    right, wrong = (replace(phrase, variants=()) for phrase in typed)
    phrases = [wrong, replace(wrong, variants=(right.words,)), right]
    spotter, audio = Spotter(model, phrases, 0), soxr.resample(scene("wake", 1), RATE, 44_100)
    logits = np.concatenate([spotter.hear(block)[0].logits[0] for block in blocks_of([audio])])
    np.testing.assert_allclose(logits[:, 1], logits[:, ::2].max(1), atol=1e-3)
    assert logits[:, 0].max() < 0 < logits[:, 1].max()


def test_it_times_out_and_wakes_again(listener):
    audio = scene(1, "wake", 3, "river", 1, "other-wake", 0.8, "command", 1)
    events = heard(listener, audio)
    assert gist(events) == [PHRASE, "timeout", "good morning robot", "turn on the light"]
    assert events[1] == Timeout(time=pytest.approx(events[0].time + 2.1, abs=0.12))


def test_a_follow_up_needs_no_phrase_until_it_times_out(cli):
    Path("terms").write_text("light => lamp")
    audio = saved(1, "wake-and-command", 2, "command", 4.5, "command", 1)
    _, out, _ = cli(*LISTEN, "--input", audio, "--follow-up", 2.5, "--glossary", "terms", "--json")
    events = list(map(json.loads, out.splitlines()))
    assert [event["event"] for event in events] == ["wake", "command", "command", "timeout"]
    assert [words(event["text"]) for event in events[1:3]] == [["turn", "on", "the", "lamp"]] * 2


@pytest.mark.parametrize(
    ("parts", "from_s", "expected"),
    [
        (["wake-and-command", 2, "wake", 1, "command"], 0, [COMMAND, PHRASE, COMMAND]),
        (["wake", 3], 0, ["timeout"]),
        (["wake-and-command", 3], 5, ["turn on the light"]),  # it begins as the command ends
    ],
)
def test_a_voice_15_db_down_is_no_part_of_a_command(listener, parts, from_s, expected):
    audio = scene(3, *parts, 2)
    other = np.concatenate([silence(from_s), *map(spoken, TEXTS)])
    other = np.resize(other, len(audio)) * spoken("command").std() / spoken("river").std()
    assert gist(heard(listener, audio + other * 10 ** (-15 / 20))) == [PHRASE, *expected]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("so on. PLAY quiet music. and then", "PLAY quiet music."),
        ("STOP. well. GO on", "STOP. well. GO on"),
        ("all faint. it stays", "all faint. it stays"),
        ("", ""),
    ],
)
def test_under_another_voice_only_faint_sentences_at_the_ends_are_dropped(text, kept):
    timed = [Word(f" {word}", n, n + 1, 1) for n, word in enumerate(text.split())]
    found = loud_part(timed, lambda a, b: any(it.word.isupper() for it in timed[a : round(b)]))
    assert "".join(word.word for word in found).strip() == kept


def test_in_quiet_a_command_may_be_much_softer_than_its_phrase(listener):
    said = [spoken("command")[:-2000] / 2.5, spoken("garden") / 5]
    _, command = heard(listener, scene(1, "wake", 1, *said, 2, level=0.0005))
    assert words(command.text)[-2:] == ["garden", "wall"]
    audio = scene(1, "wake", 1, spoken("command") / 10, 2, level=0.0005)
    assert gist(heard(listener, audio)) == [PHRASE, COMMAND]


def test_a_repeated_phrase_is_a_wake_and_not_a_command(listener):
    assert gist(heard(listener, scene(1, "wake", 1, "wake", 1))) == [PHRASE, PHRASE]


@pytest.mark.parametrize(
    ("name", "rest"), [("wake", []), ("wake-and-command", ["turn on the light"])]
)
def test_nothing_is_lost_at_either_end_of_the_input(listener, name, rest):
    assert gist(heard(listener, spoken(name))) == [PHRASE, *rest]


def test_other_speech_and_sounds_do_not_wake_it(listener):
    audio = np.concatenate([scene(*TEXTS, "command", "german"), melody(), noise(3), silence(3)])
    assert heard(listener, audio) == []


@pytest.mark.parametrize("sizes", [[1, 700], [160], [4097], [100_000, 0, 3]])
def test_any_chunk_size_gives_the_same_events(listener, sizes):
    audio = scene(0.5, "wake-and-command", 1)
    cuts = itertools.takewhile(len(audio).__gt__, itertools.accumulate(itertools.cycle(sizes)))
    events = heard(listener, audio)
    assert len(events) == 2
    assert heard(listener, np.split(audio, list(cuts))) == events


def test_faint_stereo_integers_at_another_rate(listener):
    mono = (np.pad(spoken("wake", 48_000), 20_000) * 1000).astype(np.int16)
    chunks = np.array_split(np.stack([mono, -mono], 1), 50)
    assert gist(listener.listen(chunks, sample_rate=48_000)) == [PHRASE]


def test_stop_ends_an_endless_stream(listener):
    events = []
    for event in listener.listen(itertools.cycle([scene(1, "wake", 1)]), sample_rate=RATE):
        events.append(event)
        listener.stop()
    assert gist(events) == [PHRASE]
    assert listener.state == "idle"


def test_stop_ends_a_wait_for_audio(listener):
    never = threading.Event()

    def stalling():
        yield scene(1)
        listener.stop()
        never.wait()

    assert list(listener.listen(stalling(), sample_rate=RATE)) == []
    never.set()


def test_history_keeps_the_latest_audio():
    history, ramp = History(), np.arange(44_100 * 40, dtype=np.float32)
    for block in np.array_split(ramp, 333):
        history.add(block)
    np.testing.assert_array_equal(history.span(31, 33), ramp[31 * 44_100 : 33 * 44_100])
    np.testing.assert_array_equal(history.span(0, 99), ramp[8 * 44_100 :])


@pytest.mark.parametrize(
    ("text", "rest"),
    [
        ("Hey, kitchen, stop", "stop"),
        ("A kitchen stop", "stop"),
        ("Heykitchen a light", "a light"),
        ("so hey kit chin kitchen light", "kitchen light"),
        ("Okay Jim stop", "stop"),
        ("Hey kitchen.", ""),
    ],
)
def test_the_phrase_is_dropped_however_it_was_spelled(text, rest):
    timed = [Word(f" {word}", n, n + 1, 1) for n, word in enumerate(text.split())]
    assert "".join(word.word for word in after_phrase(timed, PHRASE, 2)).strip() == rest


def test_json_has_the_events_of_the_api(cli, listener):
    status, out, _ = cli(*LISTEN, "--input", saved(1, "wake-and-command", 1), "--json")
    wake, command = map(json.loads, out.splitlines())
    assert (status, wake.pop("event"), command.pop("event")) == (0, "wake", "command")
    expected = list(listener.listen(Path("in.wav")))
    assert Command(**command) == expected[1]
    assert wake == pytest.approx(vars(expected[0]), abs=1e-3)


def test_the_gru_alone_needs_no_recogniser(cli):
    flags = ["--model", "absent", "--no-confirm", "--no-command"]
    status, out, _ = cli(*LISTEN, "--input", saved(1, "wake", 1), *flags)
    assert (status, out.split()[1:]) == (0, ["wake", "hey", "kitchen"])


def test_exec_gets_the_text_as_data(cli, monkeypatch):
    hostile = "$(touch made); `touch made`"
    monkeypatch.setattr("speech.wake.command.after_phrase", lambda *_: [Word(hostile, 1, 2, 1)])
    code = (
        "import os,sys; print(sys.argv[1:], os.environ['SPEECH_WAKE'], input(), file=open('o','w'))"
    )
    program = shlex.join([sys.executable, "-c", code, "a b"])
    assert cli(*LISTEN, "--input", saved("wake-and-command", 1), "--exec", program)[0] == 0
    assert Path("o").read_text() == f"['a b'] {PHRASE} {hostile}\n"
    assert not Path("made").exists()


def test_a_failing_program_is_reported_and_listening_goes_on(cli):
    audio = saved(1, "wake", 2, "wake", 1)
    status, out, err = cli(*LISTEN, "--input", audio, "--no-command", "--exec", "false")
    assert (status, out.count("wake"), err.count("ended with status 1")) == (1, 2, 2)


def test_a_pipe_gives_its_wake_while_still_open(tmp_path):
    soundfile.write(tmp_path / "in.wav", scene(2, "wake", 5), RATE)
    sent = (tmp_path / "in.wav").read_bytes()[: -2 * round(4.4 * RATE)]
    command = [sys.executable, "-m", "speech", *LISTEN, "--input", "-", "--no-command", "--json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        watchdog = threading.Timer(90, process.kill)
        watchdog.start()
        process.stdin.write(sent)
        process.stdin.flush()
        line = process.stdout.readline()
        watchdog.cancel()
    assert json.loads(line)["phrase"] == PHRASE


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--input", "none.wav"], "none.wav: No such file"),
        (["--sensitivity", "2"], "sensitivity must be 0 to 1"),
        (["--timeout", "nan"], "timeout must be"),
        (["--timeout", "1e300"], "at most 600"),
        (["--follow-up", "-1"], "follow-up must be 0 to 600"),
        (["--follow-up", "3", "--no-command"], "commands are turned off"),
        (["--glossary", "none.txt"], "cannot read the glossary"),
        (["--pause", "0"], "pause must be 0.3 to 10"),
        (["--pause", "nan"], "pause must be"),
        (["--no-command", "--precision", "int3"], "int3"),
        (["--wake", "none.safetensors"], "no such model file"),
        (["--wake", "./in.wav"], "not a safetensors file"),
        (["--exec", "no-such-program x"], "'no-such-program' is not a program"),
        (["--exec", "'"], "No closing quotation"),
        (["--language", "klingon"], "no language"),
    ],
)
def test_bad_arguments_get_one_line(cli, flags, cause):
    status, out, err = cli(*LISTEN, "--input", saved(0.2), *flags)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert cause in err
