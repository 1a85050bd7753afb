"""Small Parakeet checkpoints with random weights."""

import torch
import transformers

VOCABULARY_SIZE = 40


def random_checkpoint(folder, **settings):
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
        vocab_size=VOCABULARY_SIZE,
        blank_token_id=VOCABULARY_SIZE - 1,
        decoder_hidden_size=24,
    )
    model = transformers.ParakeetForTDT(config)
    for name, tensor in model.state_dict().items():
        if name.endswith("running_var") or ("norm" in name and name.endswith("weight")):
            tensor.uniform_(0.5, 1.5)
        elif tensor.is_floating_point():
            tensor.normal_(0, 0.25)
    model.save_pretrained(folder)
    return folder
