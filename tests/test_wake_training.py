import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein

from data_tools.voices import installed_voices
from speech import SpeechError, Wake
from speech.cli.main import main
from speech.data.manifest import Utterance, write_manifest
from speech.data.phone_manifest import Aligned, SpokenWord, read_aligned
from speech.data.screening import Rejects
from speech.evaluation.wake_scores import JoinedStream, wake_report
from speech.models.checkpoint import Checkpoint
from speech.models.trigger.phrase import Phrase
from speech.models.verifier.model import Verifier
from speech.text.phones import PHONES, SILENCE
from speech.training.wake.any_phrase import phrase_ends
from speech.training.wake.clips import CLIP_S, ClipConfig, Clips
from speech.training.wake.near_misses import near_miss, one_phone_off
from speech.training.wake.one_phrase import OnePhraseExamples
from speech.training.wake.phones import PhoneExamples, frame_labels
from speech.training.wake.scenes import SceneConfig, Scenery
from speech.training.wake.verifier_phrases import PHRASES, phrases_for
from tests.sounds import DATA, RATE, TEXTS, noise, spoken, tone

CLEAN = SceneConfig(noise_share=0, room_share=0, babble_share=0)
WORDS = [SpokenWord((5, 6), (0.02, 0.04, 0.05)), SpokenWord((7, 5, 6), (0.05, 0.07, 0.1, 0.13))]


def clip(name, text):
    return Utterance(name, DATA / f"{name}.ogg", len(spoken(name)) / RATE, text)


def beep(path, seconds, hz, text):
    soundfile.write(path, np.pad(tone(seconds, hz=hz), RATE // 2), RATE)
    return Utterance(path.stem, path, seconds + 1, text)


@pytest.fixture(scope="module")
def aligned(tmp_path_factory):
    root = tmp_path_factory.mktemp("aligned")
    clips = [clip(name, text) for name, text in TEXTS.items()]
    write_manifest(
        root / "train.jsonl", [*clips, clip("wake", "Hey kitchenn"), clip("german", "4")]
    )
    command = ["prepare", "phones", "--source", str(root), "--without", "apple trees"]
    assert main([*command, "-o", str(root / "phones")]) == 0
    return root / "phones"


def test_prepare_places_the_phones_and_names_what_it_left_out(aligned):
    rows = {
        r.utterance.id: r for s in ("train", "dev") for r in read_aligned(aligned / f"{s}.jsonl")
    }
    assert sorted(rows) == ["1/kitchen", "1/letter", "1/river", "1/train", "1/wake"]
    words = rows["1/river"].words
    assert [PHONES[phone] for phone in words[2].phones] == ["B", "OW", "T"]
    assert words[-1].edges_s[-1] == pytest.approx(rows["1/river"].utterance.duration_s, abs=0.3)
    left_out = (aligned / "left-out.txt").read_text()
    assert "left out: 1/garden" in left_out
    assert "a to z: 1/german" in left_out


@pytest.mark.parametrize(
    "alignment",
    [
        None,
        3,
        [{"phones": "XX", "edges": [0, 1]}],
        [{"phones": "B", "edges": [0]}],
        [{"phones": "B", "edges": [1, 0]}],
        [{"phones": "B", "edges": [0, "nan"]}],
    ],
)
def test_a_bad_alignment_names_its_line(tmp_path, alignment):
    row = {"audio_filepath": "a.wav", "duration": 1, "text": "b", "alignment": alignment}
    (tmp_path / "m.jsonl").write_text(json.dumps(row))
    with pytest.raises(SpeechError, match="line 1"):
        read_aligned(tmp_path / "m.jsonl")


def test_frame_labels_have_each_phone_with_its_neighbours():
    labels = frame_labels(WORDS[1:], 15).tolist()
    assert (
        labels
        == [[0] * 3] * 5 + [[7, 0, 5]] * 2 + [[5, 7, 6]] * 3 + [[6, 5, 0]] * 3 + [[0] * 3] * 2
    )


def test_every_occurrence_of_a_phrase_is_labelled():
    ends = phrase_ends(WORDS, [((5, 6),), ((6,), (7,)), ((6, 5),)], 5)
    assert ends.nonzero().tolist() == [[1, 0], [1, 1], [3, 0]]


@given(st.integers(0, 10_000))
def test_a_near_miss_is_another_phrase_of_as_many_words(seed):
    phrase = ((20, 9), (22, 10, 17, 3, 25))
    other = near_miss(phrase, np.random.default_rng(seed), longer=False)
    assert list(map(len, other)) == [2, 5]
    assert 2 <= sum(a != b for a, b in zip(sum(other, ()), sum(phrase, ()), strict=True)) <= 3


@given(st.integers(0, 10_000))
def test_the_verifier_is_asked_about_whole_words_and_near_misses_of_them(seed):
    first, second, cut = (20, 9, 17), (22, 10, 17, 3, 25), (30, 4, 31)
    starts_s = {first: 0.1, second: 0.5, cut: CLIP_S - 0.1}
    words = [SpokenWord(it, tuple(at + np.arange(len(it) + 1) / 20)) for it, at in starts_s.items()]
    chance, runs = np.random.default_rng(seed), [first, second, first + second]
    phrases = phrases_for(words, chance)
    said, unsaid = phrases[: PHRASES // 2], phrases[PHRASES // 2 :]
    assert all(min(Levenshtein.distance(it, run) for run in runs) <= 1 for it in said)
    assert not set(unsaid) & set(runs)
    assert Levenshtein.distance(one_phone_off(second, chance), second) == 1
    assert phrases_for(words[2:], chance) == []


def test_a_clips_words_are_where_its_sound_is(tmp_path):
    row = Aligned(beep(tmp_path / "a.wav", 0.8, 1000, "a"), (SpokenWord((1,), (0.5, 1.3)),))
    clips = Clips([row], ClipConfig(noise_share=0, room_share=0, babble_share=0))
    for seed in range(8):
        samples, (word,) = clips.clip(0, np.random.default_rng(seed))
        loud_s = np.flatnonzero(np.abs(samples) > np.abs(samples).max() / 2) / RATE
        assert (len(samples), *loud_s[[0, -1]]) == pytest.approx(
            (CLIP_S * RATE, *word.edges_s), abs=0.01
        )


def test_a_telephone_line_carries_nothing_above_its_band(tmp_path):
    soundfile.write(tmp_path / "a.wav", noise(6), RATE)
    row = Aligned(Utterance("a", tmp_path / "a.wav", 6, "a"), (SpokenWord((1,), (0, 6)),))
    scenery = Scenery(CLEAN.model_copy(update={"telephone_share": 1}))
    torch.manual_seed(0)
    power, hz = PhoneExamples([row], scenery).batch([0] * 8, 0).inputs.mean(1), scenery.centres_hz
    assert (power[:, hz > 6000].amax(1) < power[:, (hz > 500) & (hz < 3000)].mean(1) / 1e3).all()


def test_labels_follow_the_sound_through_a_scene(tmp_path):
    row = Aligned(beep(tmp_path / "a.wav", 0.8, 1000, "a"), (SpokenWord((1,), (0.5, 1.3)),))
    torch.manual_seed(0)
    batch = PhoneExamples([row], Scenery(CLEAN)).batch([0] * 8, 0)
    level = batch.inputs[..., 9:17].sum(-1)
    loud = level > level.amax(1, keepdim=True) / 30
    assert (loud == (batch.targets[..., 0] != SILENCE)).float().mean() > 0.95


def test_a_phrase_is_labelled_where_its_sound_ends(tmp_path):
    clips = [
        beep(tmp_path / "a.wav", 0.6, 500, "Hey kitchen"),
        beep(tmp_path / "b.wav", 1, 5000, ""),
    ]
    write_manifest(tmp_path / "m.jsonl", clips)
    examples = OnePhraseExamples(
        tmp_path / "m.jsonl", Phrase.parse("hey kitchen"), Scenery(CLEAN), Rejects(), 20
    )
    torch.manual_seed(0)
    batch = examples.batch([0] * 20, 0)
    low = batch.power[..., 4:10].sum(-1)
    ends = [(row, step) for row, step, _ in batch.ends.nonzero().tolist() if step < 120]
    assert len(ends) > 5
    assert all(low[row, 4 * step - 5] > 30 * low[row, 4 * step + 8] for row, step in ends)


@pytest.mark.gpu
def test_both_recipes_learn_and_make_a_model_that_listens(cli, aligned):
    def train(recipe, *settings):
        common = ["--data", aligned, "-o", recipe, "training.warmup_steps=2"]
        assert cli("train", recipe, *common, "training.cpu_bfloat16=false", *settings)[0] == 0
        rows = map(json.loads, Path(recipe, "history.jsonl").read_text().splitlines())
        losses = [row["train/loss"] for row in rows]
        assert np.mean(losses[-3:]) < 0.9 * losses[0]

    train(
        "wake-phones",
        "model.size=32",
        "model.channels=4",
        "training.learning_rate=0.01",
        "training.epochs=25",
    )
    common = ["train", "wake-phones-noisy", "--data", aligned, "training.epochs=1"]
    assert "init_share needs init=" in cli(*common, "-o", "none")[2]
    for share in (0, 0.5):
        assert cli(*common, "-o", share, "init=wake-phones", f"init_share={share}")[0] == 0
    old, new, mean = (
        Checkpoint.load(Path(str(run), "model.safetensors")).weights["output.weight"]
        for run in ("wake-phones", 0, 0.5)
    )
    assert not torch.equal(old, new)
    torch.testing.assert_close(mean, (old + new) / 2, rtol=0, atol=1e-7)
    train("wake", "init=wake-phones", "training.epochs=15")
    first, second = (Checkpoint.load(Path(r, "model.safetensors")) for r in ("wake-phones", "wake"))
    assert all(
        torch.equal(part.half(), second.weights[f"phones.{n}"]) for n, part in first.weights.items()
    )
    listen = ["listen", "--wake", "./wake", "--input", DATA / "river.ogg", "--no-command"]
    assert "name a wake phrase" in cli(*listen)[2]
    assert cli(*listen, "--wake", "small boat", "--no-confirm")[0] == 0


@pytest.mark.gpu
def test_the_verifier_learns_phones_and_phrases(cli, aligned):
    settings = ["model.whisper=tiny", "model.layers=[2]", "model.size=32", "model.blocks=1"]
    settings += ["training.epochs=20", "training.warmup_steps=2", "training.learning_rate=0.02"]
    settings += ["training.cpu_bfloat16=false", "scenes.noise_share=0", "scenes.babble_share=0"]
    assert cli("train", "wake-verifier", "--data", aligned, "-o", "run", *settings)[0] == 0
    rows = list(map(json.loads, Path("run/history.jsonl").read_text().splitlines()))
    for loss in ("train/ctc", "train/phrases"):
        assert np.mean([row[loss] for row in rows[-3:]]) < 0.7 * rows[0][loss]
    assert Verifier.load(Path("run/model.safetensors"), 384, torch.device("cpu")).config.size == 32
    status, _, error = cli("listen", "--wake", "./run", "--input", DATA / "river.ogg")
    assert (status, "is a verifier model" in error) == (1, True)


def test_train_wake_learns_the_users_own_way_of_saying_it(cli, monkeypatch):
    monkeypatch.setattr("data_tools.voices.installed_voices", list)
    monkeypatch.setattr("data_tools.train_wake._FOLDS", 2)
    monkeypatch.setattr("speech.evaluation.wake_adaptation._COPIES", 1)
    monkeypatch.setattr("speech.training.wake.trigger._PHRASE_SCENES", {"train": 360, "dev": 24})
    for folder, names in {"said": ["wake"] * 4, "not": list(TEXTS)}.items():
        Path(folder).mkdir()
        for number, name in enumerate(names):
            shutil.copy(DATA / f"{name}.ogg", f"{folder}/{number}.ogg")
    command = ["train-wake", "hi chicken", "-o", "mine.safetensors", "--samples", "said"]
    assert "no synthesiser" in cli(*command)[2]
    status, out, _ = cli(*command, "--negatives", "not", "--epochs", 2, "--device", "cpu")
    assert status == 0
    assert "typed phrase: missed 4 of 4" in out
    typed, adapted = map(int, re.findall(r"and (\d+) of 16 noisy copies; 0 false alarms", out))
    assert adapted < typed
    assert Path("mine.safetensors.png").read_bytes().startswith(b"\x89PNG")
    listen = ["listen", "--wake", "mine.safetensors", "--no-command", "--no-confirm", "--input"]
    assert cli(*listen, "said/0.ogg")[1].split()[1:] == ["wake", "hi", "chicken"]
    assert cli(*listen, DATA / "command.ogg")[1] == ""


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
def test_espeak_says_phones_as_it_says_their_words():
    voice = next(voice for voice in installed_voices() if not voice.natural)
    scripts = "sheep jumping", Phrase.parse("x=SH IY P | JH AH M P IH NG").words
    text, phones = (voice.say(script, np.random.default_rng(0))[0] for script in scripts)
    assert len(phones) == pytest.approx(len(text), rel=0.1)


def test_the_stream_has_the_protocols_padding_and_noise(tmp_path):
    stream = JoinedStream([beep(tmp_path / "a.wav", 1, 500, "")], noise(0.7), snr_db=10)
    (samples,) = stream
    assert stream.ends_s == [3.5]
    assert samples[:RATE].std() == pytest.approx(0.5 / 2**0.5 / 10**0.5, rel=0.12)


def test_misses_and_false_alarms_are_counted_by_recording():
    stream = JoinedStream([])
    texts = ["Hey, kitchen!", "hey kitchen", "hey kitchenette", "other"]
    stream.played = [Utterance(str(n), Path(), 900, text) for n, text in enumerate(texts)]
    stream.ends_s = [10, 20, 30, 40]
    wakes = [Wake(phrase="hey kitchen", time=time, score=1) for time in (1, 9, 21, 35, 40.2)]
    report = wake_report(stream, [*wakes, Wake(phrase="other", time=15, score=1)], "hey kitchen")
    assert (report["missed"], report["miss_rate"], report["repeats"]) == (["1"], 50, 1)
    assert (report["falsely_woken"], report["false_alarms_per_hour"]) == (["2", "3", "3"], 6)


def test_evaluate_and_plot_take_a_wake_model(cli):
    clips = [clip("wake", "hey kitchen"), clip("command", "hey kitchen"), clip("river", "a boat")]
    write_manifest(Path("m.jsonl"), clips)
    status, out, _ = cli("evaluate", "wake", "m.jsonl", "--wake", "hey kitchen", "--json")
    (report,) = json.loads(out)["phrases"]
    assert (status, report["missed"], report["false_alarms"]) == (0, ["command"], 0)
    assert cli("plot", "wake", DATA / "wake.ogg", "--wake", "hey kitchen", "-o", "p.svg")[0] == 0
    assert "<!--  hey kitchen -->" in Path("p.svg").read_text()
    assert "for wake models" in cli("evaluate", "tiny", "m.jsonl", "--wake", "hey kitchen")[2]
