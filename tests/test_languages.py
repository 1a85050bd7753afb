"""Following the language, and the other things that must not cost a speaker's words."""

import json
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import speech
from speech.audio.reading import Recording
from speech.audio.vad import frames_in
from speech.decoding.hotwords import HotwordScorer
from speech.engines.engine import Recognition
from speech.engines.settings import Decoding
from speech.text.chinese import chinese_script, in_script
from speech.transcribe import checking
from speech.transcribe.chunking import Chunk
from speech.transcribe.languages import Examined, LanguageFollower
from tests.sounds import RATE, TEXTS, encode, errors, noise, silence, spoken, words


def chunk(seconds, probability=1.0):
    frames = frames_in(seconds)
    sure = np.full(frames, probability, np.float32)
    return Chunk(0, RATE, silence(seconds), sure, np.ones(frames, bool))


def followed(*heard):
    """Each of `heard` is seconds of speech, and its probability of being German and not English."""
    clips = [Examined(chunk(seconds), None, {"de": de, "en": 1 - de}) for seconds, de in heard]
    return LanguageFollower(None).languages(clips)


def test_a_clear_sentence_changes_the_language():
    assert followed((9, 0.001), (6, 0.999), (9, 0.001)) == ["en", "de", "en"]


@given(st.lists(st.tuples(st.floats(0.3, 20), st.floats(0, 0.8)), max_size=12))
def test_an_accent_never_does(heard):
    assert len(set(followed((20, 1e-4), *heard))) == 1


@given(st.floats(0.2, 1.2), st.integers(0, 2))
def test_nor_does_a_short_reply(seconds, place):
    heard = [(9, 1e-4), (9, 1e-4)]
    heard.insert(place, (seconds, 1.0))
    assert followed(*heard) == ["en"] * 3


@pytest.mark.parametrize("piped", [False, True])
def test_each_segment_has_its_language_however_the_audio_arrives(recognizer, piped):
    names = ["german", "german", *TEXTS, *TEXTS]
    audio = np.concatenate([part for name in names for part in (spoken(name), silence(0.4))])
    transcript = recognizer.transcribe(
        iter(np.array_split(audio, 50)) if piped else audio, sample_rate=RATE
    )
    said = {"de": "", "en": ""}
    for segment in transcript.segments:
        said[segment.language] += f" {segment.text}"
    assert "berlin" in words(said["de"])
    assert errors(" ".join([*TEXTS.values()] * 2), said["en"]) <= 4
    assert transcript.language == "en"


def test_one_language_is_encoded_once(recognizer, monkeypatch):
    encode, lengths = recognizer._engine.encode, []
    monkeypatch.setattr(
        recognizer._engine, "encode", lambda x: lengths.extend(map(len, x)) or encode(x)
    )
    audio = np.concatenate([part for name in TEXTS for part in (spoken(name), silence(0.4))])
    recognizer.transcribe(audio, sample_rate=RATE)
    assert sum(lengths) <= len(audio)


@pytest.mark.parametrize(
    ("peak", "no_speech", "invented"), [(0.98, 0.35, False), (0.98, 0.8, True), (0.8, 0.35, True)]
)
def test_a_clear_one_word_answer_is_kept_whatever_its_score(peak, no_speech, invented):
    result = Recognition([speech.Word(" Evet.", 0, 0.1, 0.3)], True, -1.6, no_speech)
    assert checking.is_invented(result, chunk(0.13, peak)) == invented


def test_dropped_words_are_counted(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(checking, "is_invented", lambda *_: True)
    path = encode(tmp_path / "a.flac", spoken("river"), RATE, "flac", "flac")
    assert "left out 9 words" in cli("transcribe", "--model", "tiny", path)[2]


def test_surround_sound_is_mostly_its_centre(tmp_path):
    voice = spoken("river")
    six = np.stack([noise(9, 0.2, seed)[: len(voice)] for seed in range(6)], 1)
    six[:, 2] = voice
    path = encode(tmp_path / "a.flac", six, RATE, "flac", "flac")
    assert np.corrcoef(six.mean(1), voice)[0, 1] < 0.4
    assert np.corrcoef(Recording(path).read(RATE)[: len(voice)], voice)[0, 1] > 0.8
    apart = np.concatenate(list(Recording(path).blocks(RATE, mono=False)))
    assert apart[: len(voice), 0] == pytest.approx(six[:, 0], abs=1e-3)


@pytest.fixture
def dubbed(tmp_path):
    with av.open(tmp_path / "dubbed.mkv", "w") as out:
        streams = [out.add_stream("flac", rate=RATE, layout="mono") for _ in range(2)]
        for stream, tag in zip(streams, ("ger", "eng"), strict=True):
            stream.metadata["language"] = tag
        streams[0].disposition = av.stream.Disposition.default
        for stream, name in zip(streams, ("german", "river"), strict=True):
            frame = av.AudioFrame.from_ndarray(spoken(name)[None], format="fltp", layout="mono")
            frame.sample_rate, frame.pts, frame.time_base = RATE, 0, Fraction(1, RATE)
            out.mux(stream.encode(frame) + stream.encode())
    return tmp_path / "dubbed.mkv"


@pytest.mark.parametrize(
    ("flags", "word", "warning"),
    [
        ([], "berlin", "tracks 1 (ger), 2 (eng); track 1 was read, and --track"),
        (["--language", "English"], "river", "track 2 was read"),
        (["--track", "2"], "river", ""),
    ],
)
def test_choosing_a_track(cli, dubbed, flags, word, warning):
    status, out, err = cli("transcribe", "--model", "tiny", dubbed, *flags)
    assert (status, word in words(out), warning in err, bool(err)) == (0, True, True, bool(warning))


def test_a_track_that_is_not_there(recognizer, dubbed):
    with pytest.raises(speech.AudioError, match=r"no audio track 3, only 1 \(ger\), 2 \(eng\)"):
        recognizer.transcribe(dubbed, track=3)
    with pytest.raises(speech.SpeechError, match="numbered from 1"):
        recognizer.transcribe(dubbed, track=0)


@pytest.mark.parametrize(
    ("locale", "script"),
    [("zh-CN", "Hans"), ("zh_tw", "Hant"), ("zh-Hant-CN", "Hant"), ("zh", None), ("en-HK", None)],
)
def test_a_locale_names_a_script_and_keeps_it(recognizer, locale, script):
    assert chinese_script(locale) == script
    resolved = recognizer._engine.resolve(Decoding(language=locale))
    assert resolved.script == recognizer._engine.resolve(resolved).script == script


def test_scripts_are_converted_across_words():
    assert in_script(["后", "期总", "部,", " OK"], "Hant") == ["後", "期總", "部,", " OK"]
    assert in_script(["皇", "后"], "Hant") == ["皇", "后"]


def test_the_command_writes_the_script_that_was_asked_for(cli, recognizer, monkeypatch, tmp_path):
    heard = Recognition([speech.Word("總部", 0, 3, 1)], True, 0, 0, trimmed=True)
    monkeypatch.setattr(type(recognizer._engine), "decode", lambda _, c, *a: [heard] * len(c))
    path = encode(tmp_path / "a.flac", spoken("river")[: 2 * RATE], RATE, "flac", "flac")
    out = json.loads(cli("transcribe", "--model=tiny", path, "--language=zh-CN", "-f", "json")[1])
    assert (out["text"], out["language"]) == ("总部", "zh")


def test_a_hotword_without_spaces_is_favoured_after_any_character(recognizer):
    engine = recognizer._engine
    scores, _ = HotwordScorer([engine._trie([("泰雅族", 4.0)])], engine._inside_words).start(1)
    assert scores[0, engine.tokenizer.encode("泰雅族")[0]] > 0
