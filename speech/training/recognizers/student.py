"""Whisper's decoder in training, with the stock one beside it as a teacher."""

import torch
from torch import Tensor, nn

from speech.models.whisper.adapters import adaptable
from speech.models.whisper.decoder import WhisperDecoder
from speech.nn.recurrent import length_mask
from speech.tensors import upload


class Student(nn.Module):
    """It reads `EncoderOutput`s, and token rows that begin with `prefix` control tokens.

    The text is learned from the transcripts. Every prediction is also drawn towards the stock
    model's, by `retention` (Yu et al., 2013). For the control tokens that is the only pull, so
    that a corpus in one language does not teach that all speech is in it.
    """

    def __init__(self, stock: WhisperDecoder, rank: int, prefix: int, retention: float) -> None:
        super().__init__()
        self.stock = stock.float().requires_grad_(False)
        self.decoder = adaptable(self.stock, rank)
        self._prefix, self._retention = prefix, retention

    def forward(
        self, features: Tensor, lengths: Tensor, tokens: Tensor, token_lengths: Tensor
    ) -> dict[str, Tensor]:
        """Losses for each token. "loss" is the one to minimise."""
        wanted, is_text = self._wanted(tokens, token_lengths)
        log_probs = _log_probs(self.decoder, features, tokens, token_lengths)
        text = -(log_probs.gather(-1, wanted[:, None])[:, 0] * is_text).sum() / is_text.sum()
        if not self._retention:
            return {"loss": text}
        with torch.no_grad():
            stock = _log_probs(self.stock, features, tokens, token_lengths)
        drift = nn.functional.kl_div(log_probs, stock, reduction="batchmean", log_target=True)
        return {"loss": text + self._retention * drift, "text": text, "drift": drift}

    def mistakes(
        self, features: Tensor, lengths: Tensor, tokens: Tensor, token_lengths: Tensor
    ) -> Tensor:
        """For each token of text, whether another was likelier."""
        wanted, is_text = self._wanted(tokens, token_lengths)
        guesses = _log_probs(self.decoder, features, tokens, token_lengths).argmax(-1)
        return (guesses != wanted)[is_text]

    def _wanted(self, tokens: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The N tokens that follow another in their row, and which of them are text."""
        rows, places = _places(tokens, lengths)
        return tokens[rows, places + 1], places >= self._prefix - 1


def _places(tokens: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    """The row and place of each token that another follows. The host finds them, with no wait."""
    return upload(length_mask(lengths - 1, tokens.shape[1]).nonzero(), tokens.device).unbind(1)


def _log_probs(
    decoder: WhisperDecoder, features: Tensor, tokens: Tensor, lengths: Tensor
) -> Tensor:
    """(N, V). Padding is dropped first, since the output layer is the largest."""
    features = features.float()
    hidden = decoder(tokens[:, :-1], features[..., :-1], features[..., -1])
    logits: Tensor = decoder.output(hidden[_places(tokens, lengths)])
    return logits.float().log_softmax(-1)
