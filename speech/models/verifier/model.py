"""The verifier: a CTC head on Whisper's encoder, and a judge of phrases on top of it."""

from pathlib import Path

import torch
from torch import Tensor, nn

from speech.models.checkpoint import Checkpoint, load_weights
from speech.models.verifier.head import BLANK, PhoneHead
from speech.models.verifier.judge import Judge
from speech.settings import Count, Natural, Rate, Settings, validated
from speech.text.phones import PHONES
from speech.text.vocabulary import Vocabulary

KIND = "verifier"


class VerifierConfig(Settings):
    """Defaults are part of the checkpoint's format: they never change."""

    whisper: str = "base"
    layers: tuple[Natural, ...] = (3, 4, 5, 6)  # of its encoder, which the head reads
    size: Count = 256
    blocks: Count = 3
    dropout: Rate = 0.1
    judge_size: Count = 64


class Verifier(nn.Module):
    def __init__(self, config: VerifierConfig, width: int) -> None:
        """`width` is that of the encoder."""
        super().__init__()
        self.config, inputs = config, len(config.layers) * width
        self.head = PhoneHead(inputs, config.size, config.blocks, config.dropout)
        self.judge = Judge(config.judge_size)

    @classmethod
    def load(cls, path: Path, width: int, device: torch.device) -> "Verifier":
        stored = Checkpoint.load(path)
        with torch.random.fork_rng(devices=[]):
            model = cls(validated(VerifierConfig, stored.config, path), width)
        load_weights(model, stored.weights, path)
        return model.to(device).requires_grad_(False).eval()

    def checkpoint(self) -> Checkpoint:
        config = self.config.model_dump(mode="json")
        return Checkpoint(KIND, config, Vocabulary(PHONES), self.state_dict())

    def forward(
        self, features: Tensor, tokens: Tensor, token_lengths: Tensor, phones: Tensor, said: Tensor
    ) -> dict[str, Tensor]:
        """`said`, (B, K), is true for those of the phrases, (B, K, L), that are in their clip."""
        log_probs = self.head(features)
        frames = torch.full((len(features),), log_probs.shape[1])
        ctc = nn.functional.ctc_loss(
            log_probs.transpose(0, 1), tokens, frames, token_lengths, BLANK, "sum", True
        ) / max(1, int(token_lengths.sum()))
        with torch.autocast(features.device.type, enabled=False):
            odds = self.judge(log_probs, phones)
            judged = nn.functional.binary_cross_entropy_with_logits(odds, said.float())
        return {"loss": ctc + judged, "ctc": ctc, "phrases": judged}
