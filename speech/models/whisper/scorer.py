"""Whisper's decoder as a scorer for the beam search."""

from collections.abc import Sequence

import torch
from torch import Tensor

from speech.decoding.search import Hypothesis
from speech.models.whisper.decoder import Decoder, DecoderState
from speech.models.whisper.encoder import Pooled


class WhisperScorer:
    """Continues one prompt for each clip, for one search. If `timed`, it notes the attention.

    `banned`, (2, V), is added to the logits: one row for the first token and one for the rest.
    The last `known` tokens of each prompt are the beginning of its text.
    """

    def __init__(
        self,
        decoder: Decoder,
        audio: Sequence[Pooled],
        prompts: Tensor,
        banned: Tensor,
        timed: bool = False,
        known: int = 0,
    ) -> None:
        self._decoder, self._timed = decoder, timed
        self._banned = (banned[1 if known else 0], banned[1])
        self.prompt_hidden, self._prompted, watched = decoder(prompts, decoder.start(audio))
        self._prompt_attention = [head[:, -4 - known :].clone() for head in watched]
        self._attention: list[Tensor] = []  # (rows, heads, T) for each step after the first

    def start(self, beam_size: int) -> DecoderState:
        return self._prompted.widen(beam_size)

    def score(self, state: DecoderState, prefixes: Tensor) -> tuple[Tensor, DecoderState]:
        if prefixes.shape[1]:
            hidden, state, watched = self._decoder(prefixes[:, -1:], state)
            if self._timed:
                self._attention.append(torch.cat(watched, 1))
            logits = self._decoder.output(hidden[:, 0]).float().add_(self._banned[1])
        else:
            logits = self._decoder.output(self.prompt_hidden[:, -1]).float().add_(self._banned[0])
            logits = logits.repeat_interleave(len(prefixes) // len(logits), 0)
        return torch.log_softmax(logits, -1), state

    def select(self, state: DecoderState, rows: list[int]) -> DecoderState:
        return state.select(rows)

    def attention(self, item: int, found: Hypothesis) -> Tensor:
        """(heads, L, T): a few rows, then one for each known token and each of `found.scores`."""
        steps = zip(self._attention, found.rows[1:], strict=False)
        rows = [weights[row, :, None] for weights, row in steps]
        return torch.cat([torch.stack([head[item] for head in self._prompt_attention]), *rows], 1)
