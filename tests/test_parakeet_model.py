"""The networks against `transformers`. SPEECH_TEST_PARAKEET=1 adds the real ones, of 2.5 GB."""

import pytest
import torch
import transformers

from speech.decoding.transducer import transducer_search
from speech.models.hub import find_folder
from speech.models.parakeet.checkpoint import REPOSITORIES, load_parakeet
from speech.models.parakeet.features import LogMel
from speech.models.parakeet.frozen import LONGEST_CLIP_S, FrozenParakeet
from speech.nn.batches import padded
from tests.parakeets import random_checkpoint, real_weights
from tests.sounds import RATE, noise, spoken

CPU = torch.device("cpu")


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
    features = LogMel(bands, CPU)([torch.from_numpy(samples)])[0][0]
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

    blank = model.config.blank_token_id
    durations = list(range(model.config.vocab_size, expected.shape[-1]))
    settings = {"decoder_start_token_id": blank, "suppress_tokens": durations, "eos_token_id": []}
    generated = oracle.generate(**inputs, **settings, max_length=999).sequences[0].tolist()
    transducer = FrozenParakeet(folder, CPU, torch.float32).transducer
    (emissions,) = transducer_search(transducer, [encoded])
    assert len(emissions) > 5
    assert [emission.token for emission in emissions] == [t for t in generated if t != blank]


@pytest.mark.parametrize("older", [False, True])
def test_random_weights_match_transformers(tmp_path, older):
    flags = dict.fromkeys(["attention_bias", "convolution_bias", "scale_input"], older)
    assert_matches_transformers(random_checkpoint(tmp_path, **flags), spoken("garden"))


@real_weights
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


def test_clips_are_encoded_together_as_they_are_alone(folder):
    model = FrozenParakeet(folder, CPU, torch.float32)
    clips = [
        torch.from_numpy(noise(s, seed=at))
        for at, s in enumerate((0.3, 1.77, 2.01, LONGEST_CLIP_S))
    ]
    for clip, found in zip(clips, model.encode(clips), strict=True):
        torch.testing.assert_close(found, model.encode([clip])[0], atol=1e-3, rtol=0)


@pytest.mark.parametrize("frames", [3, 50, 80])
def test_tabulated_distances_change_nothing(folder, frames):
    encoder, features = load_parakeet(folder).encoder, torch.randn(1, frames, 16)
    expected = encoder(features)
    encoder.tabulate_distances(10)
    torch.testing.assert_close(encoder(features), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("beam_size", [1, 3])
def test_a_batch_is_decoded_as_its_clips_are_alone(folder, beam_size):
    transducer = FrozenParakeet(folder, CPU, torch.float32).transducer
    torch.manual_seed(0)
    clips = [3 * torch.randn(length, transducer.first_state.shape[1]) for length in (9, 1, 30, 17)]
    together = transducer_search(transducer, clips, beam_size=beam_size)
    assert all(together)
    for clip, found in zip(clips, together, strict=True):
        (alone,) = transducer_search(transducer, [clip], beam_size=beam_size)
        assert [emission[:3] for emission in found] == [emission[:3] for emission in alone]


def test_int8_is_close_to_float32_at_every_length(folder):
    exact, rounded = (FrozenParakeet(folder, CPU, dtype) for dtype in (torch.float32, torch.int8))
    for seconds in (0.001, 0.3, LONGEST_CLIP_S):
        samples = torch.from_numpy(noise(seconds))
        (expected,) = exact.encode([samples])
        assert (rounded.encode([samples])[0] - expected).norm() < 0.15 * expected.norm()

    step = torch.tensor([3, 7]), torch.randn(2, *exact.transducer.first_state.shape)
    expected, found = (
        model.joint(expected[:2], model.predictor(*step)[0])
        for model in (exact.transducer, rounded.transducer)
    )
    assert (found - expected).norm() < 0.05 * expected.norm()


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_cuda_is_close_to_the_cpu(folder):
    samples = torch.from_numpy(noise(3))
    (expected,) = FrozenParakeet(folder, CPU, torch.float32).encode([samples])
    model = FrozenParakeet(folder, torch.device("cuda"), torch.float16)
    (found,) = model.encode([samples])
    assert (found.cpu() - expected).norm() < 0.05 * expected.norm()
    assert len(transducer_search(model.transducer, [found, found[:9]])) == 2
