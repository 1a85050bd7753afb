"""A recurrent decoder that attends to an encoder's output (Bahdanau et al., 2015)."""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor, nn

from speech.nn.attention import Attention, AttentionKind, AttentionState, FixedSummary
from speech.nn.pointer import Pointer
from speech.nn.recurrent import CellKind, length_mask
from speech.tensors import map_tensors
from speech.text.vocabulary import END, UNKNOWN


class TokenEmbedding(nn.Embedding):
    """Ids past the vocabulary, which only a pointer can produce, are unknown tokens."""

    def forward(self, tokens: Tensor) -> Tensor:
        return super().forward(tokens.masked_fill(tokens >= self.num_embeddings, UNKNOWN))


@dataclass(frozen=True)
class DecoderState:
    hidden: tuple[Tensor, ...]  # (B, size): the RNN's output, and an LSTM's cell
    context: Tensor  # (B, D)
    attention: AttentionState
    source: Tensor | None  # (B, T): the ids that a pointer copies


@dataclass(frozen=True)
class Decoded:
    log_probs: Tensor  # (B, L, V), or with a pointer (B, L, V + T)
    weights: Tensor  # (B, L, T)
    state: DecoderState


class AttentionDecoder(nn.Module):
    """Each step reads the last token and context, attends, and predicts from state and context."""

    def __init__(
        self,
        vocabulary_size: int,
        memory_size: int,
        *,
        cell: CellKind,
        size: int,
        embedding_size: int,
        attention: AttentionKind | Literal["none"],
        attention_size: int,
        coverage: bool,
        dropout: float,
        feed_previous: bool = True,
        pointer: bool = False,
    ) -> None:
        super().__init__()
        self.embedding = TokenEmbedding(vocabulary_size, embedding_size) if feed_previous else None
        input_size = memory_size + (embedding_size if feed_previous else 0)
        self.cell = (nn.LSTMCell if cell == "lstm" else nn.GRUCell)(input_size, size)
        self.attention = (
            FixedSummary()
            if attention == "none"
            else Attention(attention, size, memory_size, attention_size, coverage=coverage)
        )
        self.combine = nn.Linear(size + memory_size, size)
        self.output = nn.Linear(size, vocabulary_size)
        self.pointer = Pointer(size + input_size) if pointer else None
        self.dropout = nn.Dropout(dropout)

    def start(self, memory: Tensor, lengths: Tensor, source: Tensor | None = None) -> DecoderState:
        """The state before any token, for `memory`, (B, T, D). A pointer needs `source`, (B, T)."""
        zeros = memory.new_zeros(len(memory), self.cell.hidden_size)
        hidden = (zeros, zeros) if isinstance(self.cell, nn.LSTMCell) else (zeros,)
        attention = self.attention.start(memory, length_mask(lengths, memory.shape[1]))
        return DecoderState(hidden, torch.zeros_like(memory[:, 0]), attention, source)

    def forward(self, previous: Tensor, state: DecoderState) -> Decoded:
        """Predict the token after each of `previous`, (B, L). A sequence starts with `END`."""
        hidden, context, attention = state.hidden, state.context, state.attention
        embedded = context.new_zeros(*previous.shape, 0)
        if self.embedding is not None:
            embedded = self.dropout(self.embedding(previous))
        steps = []
        for token in embedded.unbind(1):
            inputs = torch.cat([token, context], -1)
            if isinstance(self.cell, nn.LSTMCell):
                hidden = self.cell(inputs, hidden)
            else:
                hidden = (self.cell(inputs, hidden[0]),)
            context, weights, attention = self.attention(hidden[0], attention)
            steps.append((hidden[0], context, weights))
        outputs, contexts, weights = (torch.stack(part, 1) for part in zip(*steps, strict=True))
        combined = self.combine(self.dropout(torch.cat([outputs, contexts], -1))).tanh()
        log_probs = self.output(self.dropout(combined)).float().log_softmax(-1)
        if self.pointer is not None:
            gating = torch.cat([contexts, outputs, embedded], -1)
            log_probs = self.pointer(log_probs, weights, state.source, gating)
        return Decoded(log_probs, weights, DecoderState(hidden, context, attention, state.source))

    def teach(
        self, memory: Tensor, lengths: Tensor, targets: Tensor, source: Tensor | None = None
    ) -> Decoded:
        """Teacher forcing: L + 1 steps, which predict `targets`, (B, L), and then the end."""
        previous = nn.functional.pad(targets, (1, 0), value=END)
        return self(previous, self.start(memory, lengths, source))

    def loss(self, taught: Decoded, targets: Tensor, lengths: Tensor, smoothing: float) -> Tensor:
        """The mean cross-entropy of what `teach` predicted. `targets` are padded with `END`."""
        wanted = nn.functional.pad(targets, (0, 1), value=END)
        losses = -taught.log_probs.gather(-1, wanted[..., None])[..., 0]
        if smoothing:
            spread = taught.log_probs
            if self.pointer is not None:
                spread = spread[..., : self.output.out_features]
            losses = (1 - smoothing) * losses - smoothing / spread.shape[-1] * spread.sum(-1)
        mask = length_mask(lengths + 1, wanted.shape[1])
        return losses.masked_fill(~mask, 0).sum() / mask.sum()


class DecoderScorer:
    """The decoder's opinion in a beam search."""

    on_host = False

    def __init__(
        self,
        decoder: AttentionDecoder,
        memory: Tensor,
        lengths: Tensor,
        weight: float = 1,
        source: Tensor | None = None,
    ) -> None:
        self._decoder, self._weight = decoder, weight
        self._first = decoder.start(memory, lengths, source)

    def start(self, beam_size: int) -> tuple[Tensor, DecoderState]:
        state = map_tensors(lambda part: part.repeat_interleave(beam_size, 0), self._first)
        rows = torch.arange(len(state.context), device=state.context.device)
        return self.advance(state, rows, torch.full_like(rows, END))

    def advance(
        self, state: DecoderState, rows: Tensor, tokens: Tensor
    ) -> tuple[Tensor, DecoderState]:
        # An item's rows all attend to the same memory, which need not move.
        moving = state.hidden, state.context, state.attention.previous, state.attention.coverage
        hidden, context, previous, coverage = map_tensors(lambda part: part[rows], moving)
        attention = replace(state.attention, previous=previous, coverage=coverage)
        state = DecoderState(hidden, context, attention, state.source)
        decoded = self._decoder(tokens[:, None], state)
        return self._weight * decoded.log_probs[:, 0], decoded.state
