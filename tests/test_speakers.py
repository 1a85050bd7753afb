import io
import itertools
import json
import sys

import docx
import numpy as np
import onnx
import pytest
import soundfile
import torch

from speech import SpeechError
from speech.models.checkpoint import shipped_model
from speech.models.speaker.onnx_files import open_onnx
from speech.models.speaker.segmentation import load_segmenter
from speech.transcribe.options import Options
from speech.transcribe.speakers.diarizer import Diarizer, load_speaker_models
from speech.transcribe.speakers.embedding import filter_banks
from tests import sounds
from tests.sounds import RATE, silence, spoken

NAMES = ("garden", "train", "letter", "river", "kitchen")


def deep(name):
    """Played slower, the tests' one voice is another."""
    return spoken(name, round(1.4 * RATE))


def joined(*clips):
    return np.concatenate([part for clip in clips for part in (clip, silence(0.3))])


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    """Four turns, of two voices in turn, beside an RTTM file of them."""
    clips = [spoken("garden"), deep("train"), spoken("letter"), deep("river")]
    path = tmp_path_factory.mktemp("talk") / "a talk.wav"
    soundfile.write(path, joined(*clips), RATE)
    starts = itertools.accumulate((len(clip) / RATE + 0.3 for clip in clips), initial=0)
    lines = (
        f"SPEAKER a_talk 1 {start} {len(clip) / RATE} <NA> <NA> {who} <NA> <NA>\n"
        for start, clip, who in zip(starts, clips, "ABAB", strict=False)
    )
    path.with_name("turns.rttm").write_text("".join(lines))
    return path


def speakers(transcript):
    return [name for name, _ in itertools.groupby(s.speaker for s in transcript.segments)]


def test_two_voices_are_found_and_no_word_changes(recognizer, talk):
    plain = recognizer.transcribe(talk, language="en")
    labelled = recognizer.transcribe(talk, language="en", speaker_names=["Ann"])
    assert speakers(plain) == [None]
    assert speakers(labelled) == ["Ann", "Speaker 2"] * 2
    assert [w for s in labelled.segments for w in s.words] == [
        w for s in plain.segments for w in s.words
    ]
    assert "train" in labelled.segments[1].text
    assert {turn.speaker for turn in labelled.turns} == {"Ann", "Speaker 2"}
    assert shipped_model("speakers").stat().st_size < 4_000_000


def test_known_voices_are_named_and_a_stranger_keeps_a_number(recognizer, talk, tmp_path):
    soundfile.write(tmp_path / "Zoe\u0308  Ng.flac", joined(deep("kitchen"), deep("garden")), RATE)
    (tmp_path / "notes.txt").write_text("Not a voice.")
    found = recognizer.transcribe(talk, language="en", voices=tmp_path)
    assert speakers(found) == ["Speaker 1", "Zoë Ng"] * 2
    assert {turn.speaker for turn in found.turns} == {"Speaker 1", "Zoë Ng"}


def test_one_voice_stays_one_and_silence_has_none(recognizer):
    options = {"sample_rate": RATE, "language": "en", "speakers": "auto"}
    assert speakers(recognizer.transcribe(joined(*map(spoken, NAMES)), **options)) == ["Speaker 1"]
    for nothing in (silence(0.01), silence(12), sounds.noise(2)):
        assert recognizer.transcribe(nothing, **options).render("rttm") == ""


def test_channels_are_named_or_diarised(recognizer):
    first, second = spoken("letter"), deep("river")
    call = np.zeros((len(first) + len(second), 2), np.float32)
    call[: len(first), 1], call[len(first) :, 0] = first, second
    options = {"sample_rate": RATE, "language": "en", "channels": "each"}
    assert speakers(recognizer.transcribe(call, speaker_names="Bo", **options)) == [
        "Channel 2",
        "Bo",
    ]
    found = recognizer.transcribe(call, speakers=2, **options)
    assert [(s.speaker, s.channel) for s in found.segments] == [("Speaker 1", 2), ("Speaker 2", 1)]


def test_blocks_and_rates_make_no_difference(talk):
    def pieces(samples, rate, size):
        diarizer = Diarizer(load_speaker_models("speakers", torch.device("cpu")), rate)
        for start in range(0, len(samples), size):
            diarizer.feed(samples[start : start + size])
        return [(p.start_s, p.end_s, p.vector.tobytes()) for p in diarizer.finish()]

    samples = soundfile.read(talk, dtype="float32")[0]
    whole = pieces(samples, RATE, len(samples))
    assert pieces(samples, RATE, 777) == whole
    assert pieces(samples.repeat(3), 3 * RATE, 9999)[-1][1] == pytest.approx(whole[-1][1], abs=0.1)


def test_the_command_writes_documents_and_turns(cli, talk, monkeypatch, tmp_path):
    command = "transcribe", talk, "--model", "tiny", "--language", "en", "-f"
    rows = [line.split() for line in cli(*command, "rttm")[1].splitlines()]
    assert {(row[1], row[7]) for row in rows} == {("a_talk", "Speaker_1"), ("a_talk", "Speaker_2")}
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert cli(*command, "docx", "--speakers", 2, "--speaker-names", "Ann, Bo")[0] == 0
    document = docx.Document(io.BytesIO((tmp_path / "a talk.docx").read_bytes()))
    assert [paragraph.runs[0].text for paragraph in document.paragraphs] == ["Ann ", "Bo "] * 2
    document.add_paragraph("A note.")
    document.save(tmp_path / "a talk.docx")
    status, _, err = cli(*command, "docx")
    assert status == 1
    assert "has been changed" in err


def test_evaluate_scores_turns(cli, talk, tmp_path):
    report = json.loads(cli("evaluate", "tiny", talk.with_name("turns.rttm"), "--json")[1])
    assert report["confusion"] < 1
    assert report["right_counts"] == 1
    (tmp_path / "alone.rttm").write_text(talk.with_name("turns.rttm").read_text())
    assert "no audio beside it is called a_talk" in cli("evaluate", "tiny", "alone.rttm")[2]


@pytest.mark.parametrize(
    "options",
    [{"speakers": value} for value in (0, 101, True, 2.5, "two", "")]
    + [{"speakers": 2, "speaker_names": "A,B,C"}, {"speaker_names": "A,A"}],
)
def test_bad_options_are_refused(options):
    with pytest.raises(SpeechError, match="speaker"):
        Options.of(**options)


def test_an_onnx_model_is_used_or_refused(recognizer, talk, tmp_path):
    def saved(shape):
        """Each band's deviation over time, which has a little of the voice in it."""
        model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 13]>
            voice (float[{shape}] feats) => (float[B, 80] embs) {{
                embs = ReduceL2 <axes = [1], keepdims = 0> (feats)
            }}""")
        onnx.save(model, path := tmp_path / f"{len(shape)}.onnx")
        return path

    found = recognizer.transcribe(talk, language="en", speakers=2, speaker_model=saved("B, T, 80"))
    assert set(speakers(found)) == {"Speaker 1", "Speaker 2"}
    for model, cause in (
        (saved("B,80,T"), "not a WeSpeaker-style model"),
        (talk, "not an ONNX model"),
        (tmp_path / "absent.onnx", "is not a file"),
        ("wake", "not one for speakers"),
    ):
        with pytest.raises(SpeechError, match=cause):
            recognizer.transcribe(talk, speaker_model=model)


def test_the_segmenter_is_the_published_one():
    windows = np.stack([np.resize(spoken(name), 10 * RATE) for name in ("river", "german")])
    (wanted,) = open_onnx("onnx-community/pyannote-segmentation-3.0", 1).run(
        None, {"input_values": windows[:, None]}
    )
    found = load_segmenter()(torch.from_numpy(windows)).log_softmax(2)
    np.testing.assert_allclose(found, wanted, atol=0.01)


@pytest.mark.gpu
def test_the_recipe_learns_a_toy_set(cli, tmp_path):
    rows = []
    for name, speed in itertools.product(NAMES[:2], (0.8, 1, 1.3)):
        path = f"{name}-{speed}.wav"
        soundfile.write(tmp_path / path, spoken(name, round(speed * RATE)), RATE)
        rows.append({"audio_filepath": path, "duration": 3, "text": "", "speaker": speed})
    for split in ("train", "dev"):
        (tmp_path / f"{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    small = "model.whisper=tiny model.channels=16 model.size=8 training.epochs=5"
    status, _, err = cli("train", "speakers", "--data", ".", "-o", "run", *small.split())
    assert status == 0, err
    assert json.loads((tmp_path / "run/history.jsonl").read_text().splitlines()[-1])["dev/EER"] < 10
    vectors = load_speaker_models(str(tmp_path / "run"), torch.device("cpu")).embedder(
        [deep("river")], [(0, np.arange(99))]
    )
    assert vectors.shape == (1, 8)


def test_the_command_takes_voices_and_a_glossary(cli, talk, tmp_path):
    (tmp_path / "voices").mkdir()
    soundfile.write(tmp_path / "voices/Bo.wav", joined(deep("kitchen"), deep("garden")), RATE)
    (tmp_path / "terms.txt").write_text("train => Eurostar\n")
    flags = "--model", "tiny", "--language", "en", "--voices", "voices", "--glossary", "terms.txt"
    status, out, err = cli("transcribe", talk, *flags, "--clean")
    assert status == 0, err
    assert [line.split(":")[0] for line in out.splitlines() if line] == ["Speaker 1", "Bo"] * 2
    assert "Eurostar" in out


def test_bad_samples_are_refused_by_name(recognizer, talk, tmp_path):
    soundfile.write(quiet := io.BytesIO(), silence(3), RATE, format="WAV")
    (tmp_path / "empty").mkdir()
    for voices, cause in (
        (tmp_path / "absent", "must be a folder"),
        (tmp_path / "empty", "holds no audio"),
        ({"Speaker 2": talk}, "needs a person's name"),
        ({"Ada": []}, "with an audio file or bytes"),
        ({"Ada": b"not audio"}, "the sample of Ada cannot be read"),
        ({"Ada": quiet.getvalue()}, "Ada has less than a second of speech"),
    ):
        with pytest.raises(SpeechError, match=cause):
            recognizer.transcribe(talk, language="en", voices=voices)


def test_3d_speaker_s_filter_banks_have_povey_s_window():
    from transformers import audio_utils

    samples = spoken("river")[RATE // 2 :][:RATE] + sounds.noise(1, 0.01)
    filters = audio_utils.mel_filter_bank(
        257, 80, 20, RATE / 2, RATE, mel_scale="kaldi", triangularize_in_mel_space=True
    )
    window = audio_utils.window_function(400, "povey", periodic=False)
    kaldi = {"power": 2, "center": False, "preemphasis": 0.97, "remove_dc_offset": True}
    theirs = audio_utils.spectrogram(
        samples, window, 400, 160, 512, mel_filters=filters, log_mel="log", **kaldi
    )
    ours = filter_banks(torch.from_numpy(samples), as_3d_speaker=True)
    np.testing.assert_allclose(ours, theirs.T.clip(np.log(np.finfo("f4").eps)), atol=5e-3)
