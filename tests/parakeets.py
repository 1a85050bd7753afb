"""Small Parakeet checkpoints with random weights."""

import os

import pytest
import tokenizers
import torch
import transformers

real_weights = pytest.mark.skipif(
    not os.environ.get("SPEECH_TEST_PARAKEET"), reason="set SPEECH_TEST_PARAKEET=1"
)
CYRILLIC = "\u0434\u0430"  # "da"
GREEK = "\u03b1"
PIECES = ["<unk>", *f" abcdefghijklmnop{GREEK}rstuvwxyzAD.", *CYRILLIC, "<blank>"]
WIDTH = len(PIECES) + 5  # the logits of the tokens, and of the durations


def random_checkpoint(folder, *, transparent=False, **settings):
    """If `transparent`, the joint's logits are the encoder's frame, which a test can write."""
    torch.manual_seed(0)
    encoder = {
        "num_mel_bins": 16,
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "subsampling_conv_channels": 8,
    }
    config = transformers.ParakeetTDTConfig(
        encoder_config=encoder | settings,
        vocab_size=len(PIECES),
        blank_token_id=len(PIECES) - 1,
        decoder_hidden_size=WIDTH,
    )
    model = transformers.ParakeetForTDT(config)
    for name, tensor in model.state_dict().items():
        if name.endswith("running_var") or ("norm" in name and name.endswith("weight")):
            tensor.uniform_(0.5, 1.5)
        elif tensor.is_floating_point():
            tensor.normal_(0, 0.25)
    if transparent:
        weights = model.state_dict()
        for name in ("joint.head", "decoder.decoder_projector"):
            weights[f"{name}.weight"].zero_()
            weights[f"{name}.bias"].zero_()
        weights["joint.head.weight"].fill_diagonal_(1)
    model.save_pretrained(folder)
    vocabulary = {piece.replace(" ", "\u2581"): token for token, piece in enumerate(PIECES)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [], unk_token="<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder
