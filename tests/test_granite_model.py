"""The network against `transformers`. SPEECH_TEST_GRANITE=1 adds the real one, of 0.95 GB."""

import json

import numpy as np
import pytest
import torch
import transformers

import speech
from speech.engines.granite import GraniteEngine
from speech.models.granite.model import REPOSITORIES, Features, GraniteConfig, load_granite
from speech.models.hub import find_folder
from tests import oracles  # noqa: F401  (transformers' features import torchaudio)
from tests.granites import random_checkpoint, real_weights
from tests.sounds import RATE, noise, spoken

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return random_checkpoint(tmp_path_factory.mktemp("granite"))


@torch.no_grad()
def assert_matches_transformers(folder, samples):
    config = GraniteConfig.read(folder)
    samples = samples[: len(samples) // config.frame_samples * config.frame_samples]
    extractor = transformers.GraniteSpeech5FeatureExtractor(num_mel_bins=config.num_mel_bins)
    inputs = extractor(samples, sampling_rate=RATE, return_tensors="pt")
    features, _ = Features(config, CPU)([torch.from_numpy(samples)])
    torch.testing.assert_close(features, inputs.input_features, atol=2e-3, rtol=0)

    oracle = transformers.AutoModelForCTC.from_pretrained(folder, dtype=torch.float32).eval()
    expected = oracle(features).logits
    torch.testing.assert_close(load_granite(folder).float()(features), expected, atol=5e-3, rtol=0)


def test_random_weights_match_transformers(folder):
    assert_matches_transformers(folder, spoken("garden"))


@real_weights
def test_real_weights_match_transformers():
    assert_matches_transformers(find_folder("granite", REPOSITORIES), spoken("kitchen"))


def test_clips_are_encoded_together_as_they_are_alone(folder):
    engine = GraniteEngine(folder, CPU, torch.float32)
    clips = [noise(seconds, seed=at) for at, seconds in enumerate((0.001, 0.3, 1.28, 1.77, 5.2))]
    for clip, found in zip(clips, engine.encode(clips), strict=True):
        (alone,) = engine.encode([clip])
        assert len(alone.tokens) == -(-len(clip) // 1280)
        np.testing.assert_allclose(found.log_probs, alone.log_probs, atol=1e-3)


@pytest.mark.parametrize("dtype", [torch.int8, torch.float16])
def test_fewer_bits_are_close_to_float32_at_every_length(folder, dtype):
    exact, rounded = (GraniteEngine(folder, CPU, each) for each in (torch.float32, dtype))
    for seconds in (0, 0.001, 0.3, 1.28, 1.3, exact.longest_clip_s):
        (expected,), (found,) = (engine.encode([noise(seconds)]) for engine in (exact, rounded))
        assert np.abs(found.log_probs - expected.log_probs).mean() < 0.1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"num_hidden_layers": 6}, "do not fit"),
        ({"num_attention_heads": 5}, "multiple of num_attention_heads"),
        ({"hidden_act": "relu"}, "hidden_act"),
    ],
)
def test_a_broken_checkpoint_is_explained(tmp_path, change, cause):
    path = random_checkpoint(tmp_path) / "config.json"
    config = json.loads(path.read_text())
    config["encoder_config"] |= change
    path.write_text(json.dumps(config))
    with pytest.raises(speech.SpeechError, match=cause):
        speech.load(tmp_path).transcribe(spoken("river"), sample_rate=RATE, language="en")
