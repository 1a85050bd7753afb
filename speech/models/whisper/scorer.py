"""Whisper's decoder as a scorer for the beam search."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from speech.decoding.search import Hypothesis
from speech.models.whisper.decoder import DecoderState, WhisperDecoder
from speech.models.whisper.encoder import Pooled

Guess = Callable[[Sequence[int]], list[int]]


class WhisperScorer:
    """Continues one prompt for each clip, noting where `heads` attend. It serves one search.

    `banned`, (2, V), is added to the logits: one row for the first token and one for the rest.
    """

    def __init__(
        self,
        decoder: WhisperDecoder,
        audio: Sequence[Pooled],
        prompts: Tensor,
        banned: Tensor,
        heads: Sequence[tuple[int, int]],
    ) -> None:
        self._decoder, self._banned, self._heads = decoder, banned, heads
        self.prompt_hidden, self._prompted, watched = decoder(prompts, decoder.start(audio), heads)
        self._prompt_attention = [head[:, -4:] for head in watched]
        self._attention: list[Tensor] = []  # (rows, heads, T) for each step after the first

    def start(self, beam_size: int) -> DecoderState:
        return self._prompted.widen(beam_size)

    def score(self, state: DecoderState, prefixes: Tensor) -> tuple[Tensor, DecoderState]:
        if prefixes.shape[1]:
            hidden, state, watched = self._decoder(prefixes[:, -1:], state, self._heads)
            if watched:
                self._attention.append(torch.cat(watched, 1))
            logits = self._decoder.output(hidden[:, 0]).float().add_(self._banned[1])
        else:
            logits = self._decoder.output(self.prompt_hidden[:, -1]).float().add_(self._banned[0])
            logits = logits.repeat_interleave(len(prefixes) // len(logits), 0)
        return torch.log_softmax(logits, -1), state

    def select(self, state: DecoderState, rows: list[int]) -> DecoderState:
        return state.select(rows)

    def attention(self, item: int, found: Hypothesis) -> Tensor:
        """(heads, L, T): a few rows from the prompt, and then one for each of `found.scores`."""
        steps = zip(self._attention, found.rows[1:], strict=False)
        rows = [weights[row, :, None] for weights, row in steps]
        return torch.cat([torch.stack([head[item] for head in self._prompt_attention]), *rows], 1)


class DraftScorer(WhisperScorer):
    """The same scores for a greedy search of one clip, in fewer passes of the decoder.

    Each pass also reads what `guess` expects after the tokens so far. While the search agrees with
    the guess, its next scores are already there (Leviathan et al., 2023). Eight-bit layers magnify
    any change in rounding, so attention is computed as `WhisperScorer` does for the same `heads`.
    """

    def __init__(
        self,
        decoder: WhisperDecoder,
        audio: Pooled,
        prompts: Tensor,
        banned: Tensor,
        heads: Sequence[tuple[int, int]],
        guess: Guess,
    ) -> None:
        super().__init__(decoder, [audio], prompts, banned, heads)
        self._guess = guess
        self._ahead: list[tuple[int, Tensor]] = []  # a token, and the scores after it

    def score(self, state: DecoderState, prefixes: Tensor) -> tuple[Tensor, DecoderState]:
        if not (tokens := prefixes[0].tolist()):
            return super().score(state, prefixes)
        if not self._ahead or self._ahead[0][0] != tokens[-1]:
            state = state.undo(len(self._ahead))
            room = len(self._decoder.positions) - state.histories[0].length
            read = [tokens[-1], *self._guess(tokens)][:room]
            hidden, state, _ = self._decoder(
                prefixes.new_tensor([read]), state, self._heads, as_steps=True
            )
            logits = self._decoder.output(hidden[0]).float()
            self._ahead = list(zip(read, logits.split(1), strict=True))
        return (self._ahead.pop(0)[1] + self._banned[1]).log_softmax(-1), state
