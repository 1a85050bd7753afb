"""The speaker head: from frames of a frozen encoder to one vector for a voice."""

import torch
from torch import Tensor, nn

from speech.models.checkpoint import Checkpoint
from speech.nn.recurrent import length_mask
from speech.settings import Count, Natural, NonNegative, Positive, Rate, Settings
from speech.tensors import upload
from speech.text.vocabulary import Vocabulary

KIND = "speakers"


class SpeakerConfig(Settings):
    """Defaults are part of the checkpoint's format: they never change."""

    whisper: str = "base"
    blocks: Natural = 1  # of its encoder, below the head
    channels: Count = 256
    size: Count = 128
    dropout: Rate = 0.1
    scale: Positive = 15  # of cosines in the loss
    margin: NonNegative = 0.1


class SpeakerHead(nn.Module):
    """A projection of the frames' mean, corrected by attentive statistics (Okabe et al., 2018)."""

    centre: Tensor
    spread: Tensor

    def __init__(self, config: SpeakerConfig, inputs: int) -> None:
        super().__init__()
        self.config, channels = config, config.channels
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("spread", torch.ones(inputs))
        self.direct = nn.Linear(inputs, config.size, bias=False)
        self.frames = nn.Sequential(
            nn.Linear(inputs, channels),
            nn.GELU(),
            nn.LayerNorm(channels),
            nn.Linear(channels, 2 * channels),
            nn.GELU(),
        )
        self.attention = nn.Linear(2 * channels, 1)
        self.dropout = nn.Dropout(config.dropout)
        self.output = nn.Linear(4 * channels, config.size)

    def checkpoint(self) -> Checkpoint:
        config = self.config.model_dump(mode="json")
        return Checkpoint(KIND, config, Vocabulary(()), self.state_dict())

    def embed(self, frames: Tensor, lengths: Tensor) -> Tensor:
        """(B, T, inputs) to vectors of length one, (B, size)."""
        lengths = upload(lengths, frames.device)
        mask = length_mask(lengths, frames.shape[1])[:, None]  # (B, 1, T)
        frames = (frames - self.centre) / self.spread
        hidden = self.frames(frames)
        weights = self.attention(hidden).mT.masked_fill(~mask, -torch.inf).softmax(2)
        mean = (weights @ hidden).float()
        deviation = (weights @ hidden.square() - mean.square()).clamp(min=1e-4).sqrt()
        direct = self.direct(mask / lengths[:, None, None] @ frames)
        vectors = direct + self.output(self.dropout(torch.cat([mean, deviation], 2)))
        return nn.functional.normalize(vectors[:, 0].float())

    def forward(
        self, frames: Tensor, lengths: Tensor, voices: Tensor, _: Tensor
    ) -> dict[str, Tensor]:
        """A contrastive loss (Khosla et al., 2020) with a margin. `voices`, (B, 1), has ids."""
        vectors = self.embed(frames, lengths)
        itself = torch.eye(len(vectors), dtype=torch.bool, device=vectors.device)
        same = (voices == voices.T) & ~itself
        logits = self.config.scale * (vectors @ vectors.T - self.config.margin * same)
        others = logits.masked_fill(same | itself, -1e4).logsumexp(1, keepdim=True)
        return {"loss": (nn.functional.softplus(others - logits) * same).sum() / same.sum()}
