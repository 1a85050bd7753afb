"""Small Granite checkpoints with random weights."""

import os

import pytest
import tokenizers
import torch
import transformers

real_weights = pytest.mark.skipif(
    not os.environ.get("SPEECH_TEST_GRANITE"), reason="set SPEECH_TEST_GRANITE=1"
)
KANA = "\u306d\u3053"  # "neko"
BYTES = [f"<0x{byte:02X}>" for byte in "\u732b".encode()]  # the same word as one character
WORDS = [" on", " On", "ward", "word", " us", " US", " Kim"]
PIECES = ["<unk>", "<|nospeech|>", *" abcdefghijklmnopqrstuvwxyzADKO.,'", *KANA, *BYTES, *WORDS]


def random_checkpoint(folder, **settings):
    torch.manual_seed(0)
    encoder = {
        "num_mel_bins": 16,
        "hidden_size": 32,
        "head_dim": 8,
        "intermediate_size": 48,
        "num_hidden_layers": 4,
        "num_attention_heads": 4,
        "num_key_value_heads": 4,
        "context_size": 16,
        "max_position_embeddings": 32,
        "vocab_size": len(PIECES),
    }
    config = transformers.GraniteSpeech5CTCConfig(
        encoder_config=encoder | settings, vocab_size=len(PIECES)
    )
    model = transformers.GraniteSpeech5ForCTC(config)
    for name, tensor in model.state_dict().items():
        if name.endswith("running_var") or ("norm" in name and name.endswith("weight")):
            tensor.uniform_(0.5, 1.5)
        elif tensor.is_floating_point():
            tensor.normal_(0, 0.02 if name.endswith(("bias", "running_mean")) else 0.1)
    model.save_pretrained(folder)
    vocabulary = {piece.replace(" ", "\u2581"): token for token, piece in enumerate(PIECES)}
    subwords = tokenizers.models.BPE(vocabulary, [], unk_token="<unk>", byte_fallback=True)
    tokenizer = tokenizers.Tokenizer(subwords)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder
