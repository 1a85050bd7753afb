import json
import math
import shutil
import socket
from concurrent.futures import CancelledError
from dataclasses import astuple, replace

import numpy as np
import pytest
import torch
import transformers

import speech
from speech.decoding.search import beam_search
from speech.engines.settings import Decoding
from speech.engines.whisper import WhisperEngine
from speech.files import cache_dir
from speech.models import hub
from speech.models.whisper.checkpoint import digest, load_whisper
from speech.models.whisper.encoder import levelled, log_mel
from speech.models.whisper.frozen import FrozenWhisper, frozen_whisper
from speech.models.whisper.scorer import Prompt, WhisperScorer
from speech.nn.attention import MultiHeadAttention, key_bias
from speech.nn.int8_attention import Int8Attention
from speech.runtime import device
from speech.text.whisper_tokenizer import WhisperTokenizer
from tests.sounds import RATE, TEXTS, errors, noise, spoken

CPU, ENGLISH = torch.device("cpu"), Decoding(language="en")


@pytest.fixture(autouse=True)
def inference():
    with torch.inference_mode():
        yield


@pytest.fixture(scope="module")
def model(tiny_folder):
    return frozen_whisper(tiny_folder, CPU)


@pytest.fixture(scope="module")
def tokens(tiny_folder):
    text = WhisperTokenizer(tiny_folder).encode(" " + TEXTS["garden"])
    return torch.tensor([[50258, 50259, 50359, 50363, *text]])


def encode(model, name, skip_padding=True):
    return next(model.encode([torch.from_numpy(spoken(name))], skip_padding=skip_padding)).audio


def hidden_states(model, audio, tokens):
    places = torch.arange(tokens.shape[1])
    visible = (places <= places[:, None]).expand(len(audio), -1, -1)
    return model.decoder(tokens, places[None], visible, model.decoder.memory(audio)).hidden


def logits(model, audio, tokens):
    rows = hidden_states(model, audio, tokens).flatten(0, 1)
    return model.decoder.output(rows).unflatten(0, tokens.shape)


def divergence(reference, other):
    reference, other = (x[0, 3:].log_softmax(-1) for x in (reference, other))
    return float((reference.exp() * (reference - other)).sum(-1).mean())


def assert_matches_transformers(folder, tokens):
    model = frozen_whisper(folder, CPU)
    extractor = transformers.WhisperFeatureExtractor(feature_size=model.config.num_mel_bins)
    samples = torch.from_numpy(spoken("garden"))
    features = extractor(levelled(samples), sampling_rate=RATE, return_tensors="pt").input_features
    ours = log_mel(model.spectrogram, [samples], 1500)
    torch.testing.assert_close(ours, features.mT, atol=1e-3, rtol=0)
    oracle = transformers.WhisperForConditionalGeneration.from_pretrained(folder).float().eval()
    expected = oracle(input_features=features, decoder_input_ids=tokens).logits
    found = logits(model, [encode(model, "garden", skip_padding=False)], tokens)
    torch.testing.assert_close(found, expected, atol=2e-3, rtol=0)


def random_checkpoint(folder, tiny_folder, **settings):
    torch.manual_seed(0)
    sizes = {"d_model": 32, "encoder_ffn_dim": 48, "decoder_ffn_dim": 40, "init_std": 0.2}
    depths = {"encoder_layers": 3, "decoder_layers": 2}
    heads = {"encoder_attention_heads": 4, "decoder_attention_heads": 2}
    config = transformers.WhisperConfig(**sizes, **depths, **heads, **settings)
    model = transformers.WhisperForConditionalGeneration(config).half()
    model.save_pretrained(folder, max_shard_size="1MB")
    shutil.copy(tiny_folder / "tokenizer.json", folder)
    return folder


def test_logits_match_transformers(tiny_folder, tokens):
    assert_matches_transformers(tiny_folder, tokens)


def test_every_dimension_comes_from_the_config(tmp_path, tiny_folder, tokens):
    """Shaped like turbo: 128 bands, one more token, a shallower decoder, half precision."""
    random_checkpoint(tmp_path, tiny_folder, num_mel_bins=128, vocab_size=51_866)
    assert (tmp_path / "model.safetensors.index.json").exists()
    assert_matches_transformers(tmp_path, tokens)


@torch.inference_mode(False)
@torch.enable_grad()
def test_the_plain_module_trains_as_transformers_does(tmp_path, tiny_folder):
    folder, features = random_checkpoint(tmp_path, tiny_folder), torch.randn(2, 3000, 80)
    tokens = torch.randint(1000, (2, 5))
    model = load_whisper(folder).float()
    oracle = transformers.WhisperForConditionalGeneration.from_pretrained(folder).float().eval()
    model(features, tokens).square().mean().backward()
    oracle(input_features=features.mT, decoder_input_ids=tokens).logits.square().mean().backward()
    pairs = [
        (model.encoder.conv1.weight, oracle.model.encoder.conv1.weight),
        (model.decoder.embeddings, oracle.proj_out.weight),
    ]
    for ours, theirs in pairs:
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-5, rtol=1e-3)


def test_one_loaded_model_serves_a_process(tiny_folder, model):
    assert frozen_whisper(tiny_folder, CPU) is model
    assert frozen_whisper(tiny_folder, CPU, torch.float16) is not model


def test_the_digest_sees_a_merged_lora_but_not_the_saved_type(tiny_folder):
    encoder = load_whisper(tiny_folder).encoder
    stock = digest(encoder)
    assert digest(encoder.half()) == stock
    weight = encoder.blocks[2].attention.value.weight
    weight += 0.001 * torch.randn(len(weight), 4) @ torch.randn(4, len(weight))
    assert digest(encoder) != stock


def test_an_english_only_model_gets_no_language_or_task_token(tmp_path, tiny_folder):
    random_checkpoint(tmp_path, tiny_folder, vocab_size=51_864)
    engine = WhisperEngine(frozen_whisper(tmp_path, CPU), skip_padding=True)
    assert engine.resolve(Decoding()).language == "en"
    assert engine.start_tokens("en", "transcribe") == [50258, 50363]
    for options in (Decoding(language="de"), Decoding(task="translate")):
        with pytest.raises(speech.SpeechError, match="this model"):
            engine.resolve(options)


@pytest.mark.parametrize("beam_size", [1, 3])
def test_a_search_s_scores_are_those_of_teacher_forcing(model, beam_size):
    """The text is long enough for the cache to grow, and the beams to change places."""
    engine = WhisperEngine(model, skip_padding=True)
    (clip,), start = engine.encode([spoken("german")]), engine.start_tokens("de", "transcribe")
    scorer = WhisperScorer(model.decoder, [clip.audio], [Prompt([], start, [])], engine._banned, 60)
    (found,) = beam_search([scorer], [60], end_token=engine.tokenizer.end, beam_size=beam_size)
    taught = logits(model, [clip.audio], torch.tensor([[*start, *found.tokens]]))[0, 4:-1]
    wanted = (taught + engine._banned[1]).log_softmax(1)[range(len(taught)), found.tokens[1:]]
    assert len(wanted) > 16
    assert found.scores[1:-1] == pytest.approx(wanted.tolist(), abs=1e-3)


def test_unlike_requests_share_a_batch_and_do_not_affect_each_other(model):
    engine = WhisperEngine(model, skip_padding=True)
    requests = [
        (spoken("garden"), Decoding(language="en", initial_prompt="We planted 5 figs and 7 more.")),
        (spoken("german"), Decoding(language="de", task="translate")),
        (spoken("wake"), Decoding(language="en", hotwords=["kitchin"])),
        (spoken("river"), Decoding(language="en", prefix=" A small boat")),
        (np.resize(spoken("train"), 30 * RATE), Decoding(language="en")),
    ]
    clips, settings = zip(*requests, strict=True)
    for (samples, own), found in zip(
        requests, engine.decode(engine.encode(clips), settings), strict=True
    ):
        (alone,) = engine.decode(engine.encode([samples]), [own])
        assert [astuple(word)[:3] for word in found.words] == [astuple(w)[:3] for w in alone.words]
        assert (found.score, found.no_speech) == pytest.approx(
            (alone.score, alone.no_speech), abs=1e-3
        )


def test_a_padded_batch_equals_its_items_alone(model, tokens):
    audio = [encode(model, name) for name in ("river", "german")]
    alone = torch.cat([logits(model, [item], tokens) for item in audio])
    torch.testing.assert_close(logits(model, audio, tokens.repeat(2, 1)), alone, atol=1e-3, rtol=0)


def test_the_padding_shortcut_stays_close_to_padding(model, tokens):
    padded = logits(model, [encode(model, "garden", skip_padding=False)], tokens)
    short = encode(model, "garden")
    assert len(short.counts) < 300
    assert short.counts.sum() == 1500
    assert divergence(padded, logits(model, [short], tokens)) < 0.02


def test_a_damaged_block_of_the_cached_padding_is_made_again(tiny_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("SPEECH_CACHE", str(tmp_path))
    states = FrozenWhisper(tiny_folder, CPU, torch.float32).silence.states[:]
    name = hub.cache_entry(tiny_folder, "silence-float32").name
    with (cache_dir() / "prepared" / name / "states").open("r+b") as file:
        file.seek(1 << 20)
        file.write(b"\xff" * 4096)
    again = FrozenWhisper(tiny_folder, CPU, torch.float32)
    torch.testing.assert_close(again.silence.states[:], states)


@pytest.fixture(scope="module")
def rounded(tiny_folder):
    return frozen_whisper(tiny_folder, CPU, torch.int8)


@pytest.mark.parametrize("skip_padding", [True, False])
def test_int8_stays_close_to_float(model, rounded, tokens, skip_padding):
    exact = logits(model, [encode(model, "garden", skip_padding)], tokens)[:, 3:]
    audio = [encode(rounded, name, skip_padding) for name in ("german", "river", "garden")]
    found = logits(rounded, audio, tokens.repeat(3, 1))[[2, 0], 3:]
    assert divergence(exact, found) < 0.03 < divergence(exact, found[1:])


def test_an_int8_clip_does_not_depend_on_its_batch(rounded, tokens):
    def hidden(*names):
        audio = [encode(rounded, name) for name in names]
        return hidden_states(rounded, audio, tokens.repeat(len(names), 1))[0]

    assert torch.equal(hidden("river"), hidden("river", "german", "garden"))


@pytest.mark.parametrize("depth", [0, 2])
def test_int8_gives_the_first_layers_alone(model, rounded, depth):
    samples = torch.from_numpy(spoken("river"))
    exact, found = (
        next(m.encode([samples], skip_padding=True, depth=depth)).layers for m in (model, rounded)
    )
    assert len(found) == depth + 1
    assert (found[-1] - exact[-1]).std() < 0.1 * exact[-1].std()


@pytest.mark.parametrize("seed", range(3))
def test_int8_attention_keeps_the_many_small_weights_beside_a_peak(seed):
    torch.manual_seed(seed)
    plain = MultiHeadAttention(32, 4)
    for parameter in plain.parameters():
        parameter.normal_(std=0.1)
    query, memory, counts = torch.randn(2, 3, 32), torch.randn(2, 500, 32), torch.ones(2, 500)
    counts[:, 0], counts[1, 400:] = 1000, 0
    wanted = plain(query, plain.start(memory, counts), need_weights=True)[:2]
    layer, bias = Int8Attention(plain), key_bias(counts, torch.float32)[:, None, None]
    found = layer(query, replace(layer.start(memory), bias=bias), need_weights=True)[:2]
    torch.testing.assert_close(found, wanted, atol=0.015, rtol=0)


def test_a_fall_back_to_float32_is_said(monkeypatch, caplog):
    def broken():
        raise ImportError("DLL load failed")

    assert device.choose_precision("auto", torch.device("cuda")) == torch.float16
    monkeypatch.setattr(device, "import_onnxruntime", broken)
    assert device.choose_precision("auto", CPU) == torch.float32
    assert "using float32" in caplog.text
    with pytest.raises(speech.SpeechError, match="DLL load failed"):
        device.choose_precision("int8", CPU)


def test_an_abandoned_search_stops_at_its_next_step(rounded):
    engine, answers = WhisperEngine(rounded, skip_padding=True), iter([False, False, True])
    with pytest.raises(CancelledError):
        engine.decode(engine.encode([spoken("garden")]), [ENGLISH], lambda: next(answers))


@pytest.mark.parametrize("named", ["german", "<|de|>", "de"])
def test_a_fine_tune_s_language_and_task_are_the_defaults(tmp_path, tiny_folder, named):
    for path in tiny_folder.iterdir():
        if path.name != "generation_config.json":
            (tmp_path / path.name).symlink_to(path)
    own = json.dumps({"language": named, "task": "translate"})
    (tmp_path / "generation_config.json").write_text(own)
    resolve = WhisperEngine(frozen_whisper(tmp_path, CPU), skip_padding=True).resolve
    assert resolve(Decoding()) == Decoding(language="de", task="translate")
    given = Decoding(language="fr", task="transcribe")
    assert resolve(given) == given
    assert resolve(Decoding(language="auto")).language is None


@pytest.mark.parametrize(("trusted", "same"), [(0, False), (0.1, False), (math.inf, True)])
def test_language_is_detected_padded_unless_shown_safe(rounded, monkeypatch, trusted, same):
    assert rounded.trusted_unpadded == 0
    monkeypatch.setattr(rounded, "trusted_unpadded", trusted)
    engines = (WhisperEngine(rounded, skip_padding=skip) for skip in (True, False))
    short, padded = (e.detect_language(e.encode([spoken("german")[: 2 * RATE]])) for e in engines)
    assert (short == padded) == same


def test_a_fine_tune_is_not_taken_to_be_safe(tmp_path, tiny_folder):
    tuned = frozen_whisper(random_checkpoint(tmp_path, tiny_folder), CPU)
    assert tuned.trusted_unpadded == math.inf


def test_a_model_that_forgot_the_no_speech_token_still_doubts_noise(rounded):
    def no_speech(engine):
        clips = engine.encode([noise(3), spoken("river")])
        return [found.no_speech for found in engine.decode(clips, [ENGLISH] * 2)]

    stock, forgetful = (WhisperEngine(rounded, skip_padding=True) for _ in range(2))
    forgetful.tokenizer.no_speech = forgetful.tokenizer.encode(" xylophone")[-1]
    assert (stock._knows_silence, forgetful._knows_silence) == (True, False)
    for_noise, for_speech = no_speech(forgetful)
    assert for_noise > 0.4 > for_speech


def test_half_precision_transcribes(tiny_folder):
    """The arithmetic of the CUDA path, on a CPU."""
    engine = WhisperEngine(frozen_whisper(tiny_folder, CPU, torch.float16), skip_padding=True)
    clips = engine.encode([spoken("river"), spoken("train")])
    for name, reading in zip(("river", "train"), engine.decode(clips, [ENGLISH] * 2), strict=True):
        assert errors(TEXTS[name], "".join(word.word for word in reading.words)) == 0


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.gpu
def test_cuda_transcribes():
    heard = speech.load("tiny", device="cuda").transcribe(spoken("river"), sample_rate=RATE)
    assert errors(TEXTS["river"], heard.text) == 0


def test_a_cached_model_needs_no_network(tiny_folder, monkeypatch):
    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr("huggingface_hub.snapshot_download", refuse)
    assert speech.load("tiny").transcribe(spoken("river"), sample_rate=RATE).text
    assert attempts == []


def write_generation_config(**settings):
    return lambda folder: (folder / "generation_config.json").write_text(json.dumps(settings))


def change_config(**changes):
    def change(folder):
        path = folder / "config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    return change


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (change_config(model_type="bert"), "not a Whisper model"),
        (change_config(decoder_layers=5), "do not fit"),
        (change_config(d_model="wide"), "d_model"),
        (write_generation_config(language="elvish"), "generation_config.json.*elvish"),
        (write_generation_config(task=["sing"]), "generation_config.json.*sing"),
        (lambda folder: (folder / "config.json").write_text("{"), "not valid JSON"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "tokenizer"),
        (lambda folder: next(folder.glob("*.safetensors")).unlink(), "missing"),
        (lambda folder: next(folder.glob("*.safetensors")).write_text("junk"), "damaged"),
    ],
)
def test_a_broken_checkpoint_is_explained(tmp_path, tiny_folder, spoil, cause):
    spoil(random_checkpoint(tmp_path, tiny_folder))
    with pytest.raises(speech.SpeechError, match=cause):
        speech.load(tmp_path)


@pytest.mark.parametrize("text", [" Grüße, 会议 🙂", "<|endoftext|> <|0.00|>"])
def test_tokenizer_round_trips_and_never_spells_a_control_token(tiny_folder, text):
    tokenizer = WhisperTokenizer(tiny_folder)
    assert "".join(tokenizer.pieces(tokenizer.encode(text))) == text
    assert np.max(tokenizer.encode(text)) < tokenizer.end


def test_a_folder_with_the_older_tokenizer_files(tmp_path, tiny_folder):
    for name in ("vocab.json", "merges.txt", "added_tokens.json"):
        shutil.copy(tiny_folder / name, tmp_path)
    old, new = WhisperTokenizer(tmp_path), WhisperTokenizer(tiny_folder)
    assert old.encode(TEXTS["train"]) == new.encode(TEXTS["train"])
    assert (old.end, old.languages) == (new.end, new.languages)
