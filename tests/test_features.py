import numpy as np
import pytest
import soundfile
import torch

from speech.audio.augmentation import AugmentConfig, Augmenter, Change
from speech.audio.reading import Recording
from speech.data.manifest import Utterance
from speech.models.birnn.config import BiRNNConfig, FrontEndConfig
from speech.models.birnn.features import MelFeatures, load_features
from speech.models.birnn.model import BiRNN
from speech.nn.batches import padded
from speech.text.vocabulary import Vocabulary
from speech.training import feature_cache
from tests.parakeets import random_checkpoint
from tests.sounds import DATA, RATE, encode, noise, spoken, tone

CPU = torch.device("cpu")


def whisper(dtype=torch.float32, **settings):
    config = FrontEndConfig(**{"kind": "whisper", "model": "tiny", "layers": (2,)} | settings)
    return load_features(config, CPU, dtype)


def test_sound_above_the_corpus_band_and_level_do_not_change_mel_features():
    features, narrow = MelFeatures(FrontEndConfig()), spoken("river", 44_100)
    fade = np.hanning(len(narrow)).astype("f4")
    high = sum(tone(len(narrow) / 44_100, 44_100, hz) for hz in (9000, 12_000, 18_000)) * fade / 20
    expected = features(torch.from_numpy(narrow))
    assert expected.shape == (len(narrow) // 441, 80)
    for other in (narrow + high, narrow / 100):
        assert (features(torch.from_numpy(other)) - expected).abs().mean() < 0.01


@pytest.mark.parametrize("frame_ms", [20, 40])
@pytest.mark.parametrize("kind", ["convolutions", "whisper"])
def test_a_padded_batch_equals_its_clips_alone(kind, frame_ms):
    torch.manual_seed(0)
    front = {"kind": kind, "frame_ms": frame_ms, "blocks": 2}
    config = BiRNNConfig(front_end=front, encoder={"size": 8})
    features = whisper() if kind == "whisper" else MelFeatures(config.front_end)
    model = BiRNN(config, Vocabulary.characters(["ab"]), features).eval()
    clips = [torch.randn(length, features.size) for length in (70, 1, 32, 33, 13)]
    together, lengths = model.encode(*padded(clips))
    for row, clip in enumerate(clips):
        alone = model.encode(*padded([clip]))[0][0]
        torch.testing.assert_close(together[row, : lengths[row]], alone, atol=1e-4, rtol=0)


@pytest.mark.parametrize("frame_ms", [20, 80])
def test_a_birnn_on_parakeet_has_a_frame_for_each_step(tmp_path, frame_ms):
    front = {"kind": "parakeet", "model": str(random_checkpoint(tmp_path)), "layers": (2, 1)}
    config = BiRNNConfig(front_end=front | {"frame_ms": frame_ms}, encoder={"size": 8})
    exact, fast = (load_features(config.front_end, CPU, t) for t in (torch.float32, torch.int8))
    sound = torch.from_numpy(noise(30.05))  # a little more than a window
    clips = [exact(sound[:length]) for length in (10, RATE, len(sound))]
    assert [clip.shape for clip in clips] == [(1, 64), (12, 64), (375, 64)]
    assert (fast(sound[:RATE]) - clips[1]).abs().mean() < 0.1
    model = BiRNN(config, Vocabulary.characters(["ab"]), exact).eval()
    together, lengths = model.encode(*padded(clips))
    assert (lengths * frame_ms).tolist() == [80, 960, 30_000]
    alone = model.encode(*padded(clips[1:2]))[0][0]
    torch.testing.assert_close(together[1, : lengths[1]], alone, atol=1e-4, rtol=0)


def test_the_cache_is_keyed_by_weights_padding_augmentation_and_audio(tmp_path, monkeypatch):
    monkeypatch.setenv("SPEECH_CACHE", str(tmp_path))
    computed, compute = [], feature_cache.compute
    monkeypatch.setattr(feature_cache, "compute", lambda *a: computed.append(a) or compute(*a))
    soundfile.write(tmp_path / "a.wav", spoken("river"), RATE)
    clip, usual = Utterance("a", tmp_path / "a.wav", 1, "", 0), whisper()
    cases = [
        (usual, clip, Change()),
        (whisper(torch.int8), clip, Change()),
        (whisper(skip_padding=False), clip, Change()),
        (whisper(layers=(1,)), clip, Change()),
        (usual, clip, Change(speed=1.1)),
        (usual, clip, Change(noise=DATA / "train.ogg")),
        (usual, Utterance("a", clip.path, 1, "", 0.5), Change()),
    ]
    first = [feature_cache.cached(*case) for case in cases]
    assert all(map(torch.equal, first, [feature_cache.cached(*case) for case in cases]))
    assert len(computed) == len(cases)
    for path in tmp_path.rglob("*.npy"):
        content = path.read_bytes()
        path.write_bytes(content[:200] + bytes(64) + content[264:])
    assert torch.equal(feature_cache.cached(*cases[0]), first[0])
    soundfile.write(clip.path, spoken("garden"), RATE)
    assert not torch.equal(feature_cache.cached(*cases[0]), first[0])


def test_speed_noise_and_room(tmp_path):
    sound = torch.from_numpy(tone(1))
    faster = Change(speed=1.1).apply(sound, RATE)
    assert len(faster) == pytest.approx(RATE / 1.1, abs=1)
    assert torch.fft.rfft(faster, RATE).abs().argmax() == 484

    soundfile.write(tmp_path / "noise.wav", noise(0.3), RATE)
    added = Change(noise=tmp_path / "noise.wav", snr_db=12).apply(sound, RATE) - sound
    assert 20 * (sound.norm() / added.norm()).log10() == pytest.approx(12, abs=0.01)

    response, click = np.zeros(900, "f4"), torch.zeros(2000)
    response[[100, 600]], click[50] = (0.8, 0.6), 1
    soundfile.write(tmp_path / "room.wav", response, RATE)
    heard = Change(room=tmp_path / "room.wav").apply(click, RATE)
    assert heard[[50, 550]].tolist() == pytest.approx([0.8, 0.6], abs=1e-3)


def test_spec_augment_zeroes_whole_bands_and_frames():
    torch.manual_seed(0)
    features = torch.ones(300, 80)
    masked = Augmenter(AugmentConfig(frequency_masks=2, time_masks_per_s=1)).mask(features, 10)
    frames, bands = masked.any(1), masked.any(0)
    assert torch.equal(masked.bool(), frames[:, None] & bands)
    assert 0 < (~bands).sum() <= 32
    assert 0 < (~frames).sum() <= 60
    assert features.all()


@pytest.mark.parametrize(
    ("container", "codec"),
    [("wav", "pcm_s16le"), ("flac", "flac"), ("mp3", "mp3"), ("ogg", "libopus"), ("mp4", "aac")],
)
def test_a_span_is_that_part_of_the_whole(tmp_path, container, codec):
    samples = np.tile(spoken("garden", 48_000), 5)
    path = encode(tmp_path / "long", samples, 48_000, container, codec)
    whole = Recording(path).read(48_000)
    assert Recording(path).measure() == pytest.approx(len(whole) / 48_000, abs=0.1)
    for start_s in (0, 0.5, 7.25, 12):
        part = Recording(path, span_s=(start_s, 2)).read(48_000)
        expected = whole[round(start_s * 48_000) :][:96_000]
        assert len(part) == 96_000
        assert np.abs(part - expected).mean() < 0.1 * np.abs(expected).mean()
    assert not len(Recording(path, span_s=(500, 2)).read(48_000))
