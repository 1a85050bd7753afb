"""One encoder and two heads, trained jointly (Kim, Hori and Watanabe, 2017)."""

import math
from pathlib import Path

import torch
from torch import Tensor, nn

from speech.decoding.ctc import BLANK, best_path
from speech.errors import SpeechError
from speech.models.birnn.config import BiRNNConfig
from speech.models.birnn.features import Features, load_features
from speech.models.birnn.front_end import Convolutions, Splitting, Stacking, shortened
from speech.models.checkpoint import Checkpoint, load_weights
from speech.nn.attention_decoder import AttentionDecoder
from speech.nn.recurrent import RecurrentEncoder
from speech.settings import validated
from speech.tensors import upload
from speech.text.vocabulary import Vocabulary

KIND = "birnn"
# Batches are padded to a multiple of this, because the CPU kernels are kept for each shape.
_LENGTH_STEP = 32
# Only tokens that CTC is this sure of guide attention. Its early guesses would hold both back.
_SURE = 0.3
_MASS_FLOOR = 1e-3  # bounds the pull of a token that CTC has misplaced


class BiRNN(nn.Module):
    def __init__(self, config: BiRNNConfig, vocabulary: Vocabulary, features: Features) -> None:
        super().__init__()
        self.config, self.vocabulary, self.features = config, vocabulary, features
        self.word_pairs = ""  # as in `Checkpoint`
        front, encoder = config.front_end, config.encoder
        stride, parts = front.frame_ms // features.hop_ms, features.hop_ms // front.frame_ms
        self.front_end: nn.Module
        if front.kind == "convolutions":
            self.front_end = Convolutions(
                features.size, front.channels, front.blocks, stride, encoder.size
            )
        elif stride:
            self.front_end = Stacking(features.size, stride, encoder.size, config.dropout)
        else:
            self.front_end = Splitting(features.size, parts, encoder.size, config.dropout)
        self.encoder = RecurrentEncoder(
            encoder.cell, encoder.size, encoder.size, encoder.layers, config.dropout
        )
        self.ctc = nn.Linear(encoder.size, len(vocabulary))
        self.decoder = None
        if config.ctc_weight < 1:
            self.decoder = AttentionDecoder(
                len(vocabulary), encoder.size, dropout=config.dropout, **config.decoder.model_dump()
            )

    @classmethod
    def load(
        cls, path: Path, device: torch.device, dtype: torch.dtype, features: Features | None = None
    ) -> "BiRNN":
        """Ready for inference. `dtype` is that of a pretrained front end; the rest is float32.

        That front end is found by its name, unless its `features` are given.
        """
        stored = Checkpoint.load(path)
        if stored.kind != KIND:
            raise SpeechError(f"{path} is a {stored.kind} model, not a speech recogniser")
        config = validated(BiRNNConfig, stored.config, path)
        features = features or load_features(config.front_end, device, dtype)
        with torch.random.fork_rng(devices=[]):
            model = cls(config, stored.vocabulary, features)
        load_weights(model, stored.weights, path)
        model.word_pairs = stored.word_pairs
        return model.requires_grad_(False).eval().to(device)

    def checkpoint(self) -> Checkpoint:
        config = self.config.model_dump(mode="json")
        return Checkpoint(KIND, config, self.vocabulary, self.state_dict(), None, self.word_pairs)

    def encode(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Features, (B, T, D) with zeros in the padding, to states and their lengths.

        Both lengths are on the host.
        """
        features = nn.functional.pad(features.float(), (0, 0, 0, -features.shape[1] % _LENGTH_STEP))
        hidden = self.encoder(*self.front_end(features, upload(lengths, features.device)))
        lengths = shortened(lengths * self.features.hop_ms, self.config.front_end.frame_ms)
        return hidden[:, : int(lengths.max())], lengths

    def ctc_log_probs(self, memory: Tensor) -> Tensor:
        return self.ctc(memory).float().log_softmax(-1)

    def forward(
        self, features: Tensor, lengths: Tensor, targets: Tensor, target_lengths: Tensor
    ) -> dict[str, Tensor]:
        """Losses for each token. "loss" is the one to minimise."""
        memory, lengths = self.encode(features, lengths)
        weight = self.config.ctc_weight
        # Word times need the CTC head, so at a weight of zero it still learns, but only itself.
        log_probs = self.ctc_log_probs(memory if weight else memory.detach()).transpose(0, 1)
        ctc = nn.functional.ctc_loss(log_probs, targets, lengths, target_lengths, BLANK, "sum")
        lengths, target_lengths = (upload(it, targets.device) for it in (lengths, target_lengths))
        ctc = ctc / (target_lengths + 1).sum()
        if self.decoder is None:
            return {"loss": ctc, "ctc": ctc}
        decoded = self.decoder.teach(memory, lengths, targets)
        smoothing = self.config.label_smoothing
        attention = self.decoder.loss(decoded, targets, target_lengths, smoothing)
        loss = (weight or 1) * ctc + (1 - weight) * attention
        losses = {"loss": loss, "ctc": ctc, "attention": attention}
        if guidance := self.config.guidance_weight:
            near = _near_ctc(log_probs.detach().transpose(0, 1), lengths, targets, target_lengths)
            mass = (decoded.weights[:, :-1].float() * near).sum(-1)
            astray = -((mass + _MASS_FLOOR).log() * near.any(-1)).sum() / (target_lengths + 1).sum()
            losses |= {"loss": loss + guidance * astray, "guidance": astray}
        return losses


def _near_ctc(
    log_probs: Tensor, lengths: Tensor, targets: Tensor, target_lengths: Tensor
) -> Tensor:
    """(B, L, T): true at and beside the frames where CTC puts each token.

    On a few hours of speech, attention takes most of a run to find these by itself.
    """
    places = best_path(log_probs, lengths, targets, target_lengths)
    own = places[:, None] == torch.arange(targets.shape[1], device=places.device)[:, None]
    sure = log_probs.take_along_dim(targets[:, None], 2).mT > math.log(_SURE)
    own = nn.functional.pad(own & (own & sure).any(2, keepdim=True), (1, 1))
    return own[..., :-2] | own[..., 1:-1] | own[..., 2:]
