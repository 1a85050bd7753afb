import subprocess
import sys
import threading

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from speech import AudioError
from speech.audio.arrival import arrivals
from speech.audio.framing import Framer
from speech.audio.mixing import Downmixer
from speech.audio.reading import Recording
from speech.audio.resampling import Resampler
from tests.sounds import RATE, cut, encode, noise, silence, spoken, tone

CODECS = [
    ("wav", "pcm_s16le", 44_100),
    ("flac", "flac", 96_000),
    ("mp3", "libmp3lame", 44_100),
    ("ogg", "libopus", 48_000),
    ("ipod", "aac", 44_100),
    ("webm", "libopus", 48_000),
    ("adts", "aac", 22_050),
]


def assert_tone(samples, seconds, level=0.5):
    assert len(samples) / RATE == pytest.approx(seconds, abs=0.15)
    middle = samples[RATE // 4 :][: RATE // 2]
    assert np.abs(np.fft.rfft(middle)).argmax() * 2 == 440
    assert middle.std() == pytest.approx(level / 2**0.5, rel=0.1)


@pytest.mark.parametrize(("container", "codec", "rate"), CODECS)
def test_formats_are_known_by_content(tmp_path, container, codec, rate):
    recording = Recording(encode(tmp_path / "a.txt", tone(2, rate), rate, container, codec))
    assert_tone(recording.read(RATE), 2)
    assert recording.warnings == []


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW"])
@pytest.mark.parametrize("channels", [1, 3, 11])
def test_widths_and_channel_counts(tmp_path, subtype, channels):
    soundfile.write(tmp_path / "a.wav", np.tile(tone(1, 8000), (channels, 1)).T, 8000, subtype)
    assert_tone(Recording(tmp_path / "a.wav").read(RATE), 1)


def test_tags_need_not_be_unicode(tmp_path):
    with soundfile.SoundFile(tmp_path / "a.wav", "w", RATE, 1) as file:
        file.title = "Cafe?"
        file.write(tone(1))
    latin = (tmp_path / "a.wav").read_bytes().replace(b"Cafe?", b"Caf\xe9!")
    (tmp_path / "a.wav").write_bytes(latin)
    assert_tone(Recording(tmp_path / "a.wav").read(RATE), 1)


@given(st.lists(st.integers(0, 60), max_size=6), st.integers(1, 9), st.data())
def test_frames_do_not_depend_on_blocks(cuts, size, data):
    overlap, stream = data.draw(st.integers(0, size - 1)), np.arange(120, dtype="f4").reshape(60, 2)
    framer, starts = Framer(size, overlap), range(0, 61 - size, size - overlap)
    frames = np.concatenate([framer.feed(block) for block in np.split(stream, sorted(cuts))])
    assert np.array_equal(frames, [stream[start : start + size] for start in starts])
    assert np.array_equal(framer.rest, stream[starts[-1] + size - overlap :])


def test_a_source_is_read_only_so_far_ahead_and_its_error_comes_last():
    drawn, full = [], threading.Event()

    def count():
        for number in range(9):
            drawn.append(number)
            if number == 3:
                full.set()
            yield number
        raise OSError("unplugged")

    come = arrivals(count(), 3)
    taken = next(come)
    assert full.wait(60)
    assert len(drawn) <= len(taken) + 4
    with pytest.raises(OSError, match="unplugged"):
        taken.extend(number for numbers in come for number in numbers)
    assert taken == list(range(9))


def test_eight_planar_channels(tmp_path):
    path = encode(tmp_path / "a", np.tile(tone(1), (8, 1)).T, RATE, "wv", "wavpack")
    assert_tone(Recording(path).read(RATE), 1)


@pytest.mark.parametrize(("container", "codec", "rate"), [c for c in CODECS if c[0] != "ipod"])
def test_files_written_to_a_pipe_are_whole(tmp_path, container, codec, rate):
    path = encode(tmp_path / "a", tone(2, rate), rate, container, codec, piped=True)
    recording = Recording(path)
    assert_tone(recording.read(RATE), 2)
    assert recording.warnings == []


@pytest.mark.parametrize(("container", "codec"), [("wav", "pcm_s16le"), ("ipod", "aac")])
def test_standard_input_from_a_pipe(tmp_path, container, codec):
    path = encode(tmp_path / "a", noise(40), RATE, container, codec)
    code = "from speech.audio.reading import Recording; print(len(Recording('-').read(16000)))"
    length = subprocess.check_output([sys.executable, "-c", code], input=path.read_bytes())
    assert int(length) / RATE == pytest.approx(40, abs=0.1)


def test_video_that_outlasts_its_sound_is_not_damaged(tmp_path):
    recording = Recording(encode(tmp_path / "a", tone(2), RATE, "mp4", "aac", video_s=5))
    assert_tone(recording.read(RATE), 2)
    assert recording.warnings == []


@pytest.mark.parametrize(("container", "codec", "rate"), [c for c in CODECS if c[0] != "ipod"])
def test_a_cut_off_file_gives_its_good_part_and_a_warning(tmp_path, container, codec, rate):
    recording = Recording(cut(encode(tmp_path / "a", tone(8, rate), rate, container, codec), 0.51))
    samples = recording.read(RATE)
    assert 2.9 < len(samples) / RATE < 4.5
    assert_tone(samples[: 2 * RATE], 2)
    assert len(recording.warnings) == 1


def test_damage_in_the_middle_keeps_what_follows_on_time(tmp_path):
    path = encode(tmp_path / "a", np.concatenate([noise(8), tone(1)]), RATE, "flac", "flac")
    data = bytearray(path.read_bytes())
    data[100_000:120_000] = bytes(20_000)
    path.write_bytes(data)
    recording = Recording(path)
    assert_tone(recording.read(RATE)[8 * RATE :], 1)
    assert recording.warnings


def test_a_gap_in_the_clock_is_silence(tmp_path):
    path = encode(tmp_path / "a", tone(4), RATE, "matroska", "pcm_s16le", gap=(2, 10))
    samples = Recording(path).read(RATE)
    assert not samples[3 * RATE : 11 * RATE].any()
    assert_tone(samples[12 * RATE :], 2)


def test_a_wild_timestamp_is_not_a_gap(tmp_path):
    path = encode(tmp_path / "a", tone(4), RATE, "matroska", "pcm_s16le", gap=(2, 1e6))
    assert_tone(Recording(path).read(RATE), 4)


def test_sound_that_starts_after_the_picture_starts_late(tmp_path):
    path = encode(tmp_path / "a", tone(1), RATE, "matroska", "pcm_s16le", gap=(0, 3), video_s=4)
    assert_tone(Recording(path).read(RATE)[3 * RATE :], 1)


def test_the_rate_may_change_part_way(tmp_path):
    parts = [encode(tmp_path / "a", tone(2, 44_100), 44_100, "adts", "aac").read_bytes()]
    stereo = np.tile(tone(2, 22_050), (2, 1)).T
    parts.append(encode(tmp_path / "a", stereo, 22_050, "adts", "aac").read_bytes())
    (tmp_path / "a").write_bytes(b"".join(parts))
    samples = Recording(tmp_path / "a").read(RATE)
    assert_tone(samples[: 2 * RATE], 2)
    assert len(samples) / RATE == pytest.approx(4, abs=0.3)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.mkdir(), "directory"),
        (lambda path: path.touch(), "empty"),
        (lambda path: path.write_text("not audio\n"), "format"),
        (lambda path: cut(encode(path, noise(3), RATE, "ipod", "aac"), 0.5), "index"),
        (lambda path: encode(path, tone(1), RATE, "mp4", None, video_s=1), "no audio track"),
        (lambda path: soundfile.write(path, np.zeros(99), 100), "100 Hz"),
        (lambda path: soundfile.write(path, np.zeros((99, 40)), RATE), "40 channels"),
    ],
)
def test_refusals_name_the_file_and_the_cause(tmp_path, make, cause):
    make(tmp_path / "bad.wav")
    with pytest.raises(AudioError, match=rf"bad\.wav: .*{cause}"):
        Recording(tmp_path / "bad.wav").read(RATE)


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile a.mp3\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.mp3\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch, playlist):
    monkeypatch.chdir(tmp_path)
    encode("a.mp3", tone(1), RATE, "mp3", "libmp3lame")
    (tmp_path / "list.m3u8").write_text(playlist)
    with pytest.raises(AudioError):
        Recording("list.m3u8").read(RATE)


def test_a_name_is_never_a_protocol(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    encode("concat:10:30.wav", tone(1), RATE, "wav", "pcm_s16le")
    assert_tone(Recording("concat:10:30.wav").read(RATE), 1)


@pytest.mark.parametrize(
    "array",
    [
        tone(1, 44_100).astype("f8"),
        (tone(1, 44_100) * 2**15).astype("i2"),
        (tone(1, 44_100) * 128 + 128).astype("u1"),
        np.tile(tone(1, 44_100), (2, 1)),
        np.tile(tone(1, 44_100), (2, 1)).T,
    ],
)
def test_arrays(array):
    assert_tone(Recording(array, 44_100).read(RATE), 1)


@pytest.mark.parametrize(
    ("array", "rate", "cause"),
    [(tone(1), None, "sample_rate"), (tone(1), 0, "0 Hz"), (np.zeros((2, 2, 2)), RATE, "axes")],
)
def test_bad_arrays(array, rate, cause):
    with pytest.raises(AudioError, match=cause):
        Recording(array, rate).read(RATE)


def test_samples_that_are_not_numbers_become_silence():
    recording = Recording(np.array([0.5, np.nan, np.inf, 1e300]), RATE)
    assert recording.read(RATE).tolist() == [0.5, 0, 0, 0]
    assert recording.warnings


@pytest.mark.parametrize(
    ("gains", "level"), [((1, -1), 1), ((0, 1), 0.5), ((1, -0.5, -0.5), 2 / 3)]
)
def test_mixing_down_cancels_nothing(gains, level):
    voice = spoken("river")
    mixed = Recording(np.outer(voice, gains), RATE).read(RATE)
    np.testing.assert_allclose(np.abs(mixed), np.abs(voice) * level, atol=1e-5)


def test_mixing_follows_a_change_of_polarity():
    mixer = Downmixer()
    for sign in (1, -1, 1):
        assert_tone(mixer.feed(np.outer(tone(1), np.float32([1, sign]))), 1)
    assert not mixer.feed(np.outer(silence(1), np.float32([1, 1]))).any()


@given(st.lists(st.integers(0, 8000), max_size=6), st.sampled_from([8000, 16_000, 44_100]))
def test_resampling_in_blocks_equals_resampling_at_once(cuts, rate):
    samples = noise(0.5)[:, None]
    whole = Resampler(rate, RATE, 1).feed(samples, last=True)
    resampler = Resampler(rate, RATE, 1)
    parts = [resampler.feed(block) for block in np.split(samples, sorted(cuts))]
    np.testing.assert_allclose(np.concatenate([*parts, resampler.finish()]), whole, atol=1e-6)
