"""An embedding, then the same encoder and decoder as the recogniser's."""

from pathlib import Path

import torch
from torch import Tensor, nn

from speech.errors import SpeechError
from speech.models.checkpoint import Checkpoint, load_weights
from speech.models.seq2seq.codec import Codec
from speech.models.seq2seq.config import Seq2SeqConfig
from speech.nn.attention_decoder import AttentionDecoder, Decoded, TokenEmbedding
from speech.nn.pointer import coverage_loss
from speech.nn.recurrent import RecurrentEncoder, length_mask
from speech.settings import validated
from speech.tensors import upload

KIND = "seq2seq"


class Seq2Seq(nn.Module):
    def __init__(self, codec: Codec) -> None:
        super().__init__()
        self.codec, self.config = codec, codec.config
        encoder, decoder, dropout = self.config.encoder, self.config.decoder, self.config.dropout
        self.embedding = TokenEmbedding(len(codec.source), decoder.embedding_size)
        self.dropout = nn.Dropout(dropout)
        self.encoder = RecurrentEncoder(
            encoder.cell, decoder.embedding_size, encoder.size, encoder.layers, dropout
        )
        self.decoder = AttentionDecoder(
            len(codec.target), encoder.size, dropout=dropout, **decoder.model_dump()
        )

    @classmethod
    def load(cls, path: Path, device: torch.device) -> "Seq2Seq":
        stored = Checkpoint.load(path)
        if stored.kind != KIND or stored.source_vocabulary is None:
            raise SpeechError(f"{path} is a {stored.kind} model, not a text model")
        config = validated(Seq2SeqConfig, stored.config, path)
        model = cls(Codec(config, stored.source_vocabulary, stored.vocabulary))
        load_weights(model, stored.weights, path)
        return model.requires_grad_(False).eval().to(device)

    def checkpoint(self) -> Checkpoint:
        config, codec = self.config.model_dump(mode="json"), self.codec
        return Checkpoint(KIND, config, codec.target, self.state_dict(), codec.source)

    def encode(self, source: Tensor, lengths: Tensor) -> Tensor:
        """Ids, (B, T), to states, (B, T, D)."""
        return self.encoder(self.dropout(self.embedding(source)), lengths)

    def teach(self, source: Tensor, lengths: Tensor, targets: Tensor) -> Decoded:
        lengths = upload(lengths, source.device)
        return self.decoder.teach(self.encode(source, lengths), lengths, targets, source)

    def forward(
        self, source: Tensor, lengths: Tensor, targets: Tensor, target_lengths: Tensor
    ) -> dict[str, Tensor]:
        """Losses for each token. "loss" is the one to minimise."""
        decoded = self.teach(source, lengths, targets)
        target_lengths = upload(target_lengths, targets.device)
        loss = self.decoder.loss(decoded, targets, target_lengths, self.config.label_smoothing)
        if not self.config.decoder.coverage:
            return {"loss": loss}
        mask = length_mask(target_lengths + 1, decoded.weights.shape[1])
        coverage = coverage_loss(decoded.weights, mask)
        total = loss + self.config.coverage_weight * coverage
        return {"loss": total, "tokens": loss, "coverage": coverage}
