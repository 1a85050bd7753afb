"""The networks against `transformers`. SPEECH_TEST_PARAKEET=1 adds the real ones, of 2.5 GB."""

import os

import pytest
import torch
import transformers

from speech.models.hub import find_folder
from speech.models.parakeet.checkpoint import REPOSITORIES, load_parakeet
from speech.models.parakeet.features import LogMel
from speech.nn.batches import padded
from tests.parakeets import random_checkpoint
from tests.sounds import RATE, spoken


@pytest.fixture(autouse=True)
def inference():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return random_checkpoint(tmp_path_factory.mktemp("parakeet"))


def assert_matches_transformers(folder, samples):
    model = load_parakeet(folder)
    bands = model.config.encoder_config.num_mel_bins
    extractor = transformers.ParakeetFeatureExtractor(feature_size=bands)
    inputs = extractor(samples, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True)
    features = LogMel(bands)(torch.from_numpy(samples))
    torch.testing.assert_close(features, inputs.input_features[0, :-1], atol=2e-3, rtol=0)

    oracle = transformers.ParakeetForTDT.from_pretrained(folder).eval()
    tokens = torch.tensor([[model.config.blank_token_id, 5, 17, 9]])
    expected = oracle(**inputs, decoder_input_ids=tokens).logits[0]
    encoded = model.encoder(features[None])[0]
    state = torch.zeros(1, 2 * model.config.num_decoder_layers, model.config.decoder_hidden_size)
    for step, token in enumerate(tokens.T):
        predicted, state = model.predictor(token, state)
        found = model.joint(encoded, predicted)
        torch.testing.assert_close(found, expected[: len(found), step], atol=5e-3, rtol=1e-4)


@pytest.mark.parametrize("older", [False, True])
def test_random_weights_match_transformers(tmp_path, older):
    flags = dict.fromkeys(["attention_bias", "convolution_bias", "scale_input"], older)
    assert_matches_transformers(random_checkpoint(tmp_path, **flags), spoken("garden"))


@pytest.mark.skipif(not os.environ.get("SPEECH_TEST_PARAKEET"), reason="set SPEECH_TEST_PARAKEET=1")
def test_real_weights_match_transformers():
    assert_matches_transformers(find_folder("parakeet", REPOSITORIES), spoken("kitchen"))


def test_a_padded_batch_equals_its_items_alone(folder):
    encoder = load_parakeet(folder).encoder
    torch.manual_seed(0)
    items = [torch.randn(length, 16) for length in (1, 2, 9, 16, 23, 41)]
    batch, lengths = padded(items)
    batch[batch == 0] = 7
    for item, found in zip(items, encoder(batch, lengths), strict=True):
        alone = encoder(item[None])[0]
        assert len(alone) == -(-len(item) // 8)
        torch.testing.assert_close(found[: len(alone)], alone, atol=1e-4, rtol=0)


@pytest.mark.parametrize("frames", [3, 50, 80])
def test_tabulated_distances_change_nothing(folder, frames):
    encoder, features = load_parakeet(folder).encoder, torch.randn(1, frames, 16)
    expected = encoder(features)
    encoder.tabulate_distances(10)
    torch.testing.assert_close(encoder(features), expected, atol=1e-4, rtol=0)
