"""Each kind of model with random weights, and the work that it does, on any device."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

from speech.decoding.search import Hypothesis, beam_search
from speech.models.birnn.config import BiRNNConfig
from speech.models.birnn.features import MelFeatures
from speech.models.birnn.model import BiRNN
from speech.models.whisper.config import WhisperConfig
from speech.models.whisper.frozen import FrozenWhisper
from speech.models.whisper.model import Whisper
from speech.models.whisper.scorer import Prompt, WhisperScorer
from speech.text.vocabulary import Vocabulary

LETTERS = Vocabulary.characters(["abcdefghijklmnopqrstuvwxyz"])


def sound(length: int, seed: int = 0) -> Tensor:
    chance = torch.Generator().manual_seed(seed)
    return 0.1 * torch.randn(length, generator=chance) * (torch.arange(length) / 3000).sin()


def save_whisper(folder: Path, size: int, layers: int, vocabulary: int) -> Path:
    """`base` has a size of 512, 6 layers and 51,865 tokens."""
    half = layers, size // 64, 4 * size
    config = WhisperConfig(size, 80, vocabulary, *half, 1500, *half, 448)
    chance = torch.Generator().manual_seed(0)
    weights = {
        name: torch.randn(part.shape, generator=chance) * size**-0.5 + name.endswith("norm.weight")
        for name, part in Whisper(config).state_dict().items()
    }
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(asdict(config) | {"model_type": "whisper"}))
    return folder


@torch.inference_mode()
def read_whisper(model: FrozenWhisper, clips: Sequence[Tensor], tokens: int) -> list[Hypothesis]:
    """Exactly that many tokens for each clip, with the default beam."""
    audio = [encoding.audio for encoding in model.encode(clips, skip_padding=True)]
    banned = (torch.arange(model.config.vocab_size, device=model.device) > 0).log().expand(2, -1)
    prompts = [Prompt([], [1] * 4, [])] * len(clips)
    scorer = WhisperScorer(model.decoder, audio, prompts, banned, tokens, timed=True)
    return beam_search([scorer], [tokens] * len(clips), end_token=0, beam_size=3)


def birnn(config: BiRNNConfig, device: torch.device) -> BiRNN:
    torch.manual_seed(0)
    return BiRNN(config, LETTERS, MelFeatures(config.front_end, device)).to(device)
