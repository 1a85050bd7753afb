"""A recurrent decoder that attends to an encoder's output (Bahdanau et al., 2015)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from speech.nn.attention import Attention, AttentionKind, AttentionState
from speech.nn.recurrent import CellKind, length_mask
from speech.text.vocabulary import END


@dataclass(frozen=True)
class DecoderState:
    hidden: tuple[Tensor, ...]  # (B, size): the RNN's output, and an LSTM's cell
    context: Tensor  # (B, D)
    attention: AttentionState

    def select(self, rows: list[int], *, same_memory: bool = False) -> "DecoderState":
        attention = self.attention.select(rows, same_memory=same_memory)
        return DecoderState(tuple(h[rows] for h in self.hidden), self.context[rows], attention)


@dataclass(frozen=True)
class Decoded:
    log_probs: Tensor  # (B, L, V)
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
        attention: AttentionKind,
        attention_size: int,
        coverage: bool,
        dropout: float,
    ) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, embedding_size)
        kind = nn.LSTMCell if cell == "lstm" else nn.GRUCell
        self.cell = kind(embedding_size + memory_size, size)
        self.attention = Attention(attention, size, memory_size, attention_size, coverage=coverage)
        self.combine = nn.Linear(size + memory_size, size)
        self.output = nn.Linear(size, vocabulary_size)
        self.dropout = nn.Dropout(dropout)

    def start(self, memory: Tensor, lengths: Tensor) -> DecoderState:
        """The state before any token, for `memory`, (B, T, D)."""
        zeros = memory.new_zeros(len(memory), self.cell.hidden_size)
        hidden = (zeros, zeros) if isinstance(self.cell, nn.LSTMCell) else (zeros,)
        attention = self.attention.start(memory, length_mask(lengths, memory.shape[1]))
        return DecoderState(hidden, torch.zeros_like(memory[:, 0]), attention)

    def forward(self, previous: Tensor, state: DecoderState) -> Decoded:
        """Predict the token after each of `previous`, (B, L). A sequence starts with `END`."""
        hidden, context, attention = state.hidden, state.context, state.attention
        steps = []
        for embedded in self.dropout(self.embedding(previous)).unbind(1):
            inputs = torch.cat([embedded, context], -1)
            if isinstance(self.cell, nn.LSTMCell):
                hidden = self.cell(inputs, hidden)
            else:
                hidden = (self.cell(inputs, hidden[0]),)
            context, weights, attention = self.attention(hidden[0], attention)
            steps.append((hidden[0], context, weights))
        outputs, contexts, weights = (torch.stack(part, 1) for part in zip(*steps, strict=True))
        combined = self.combine(self.dropout(torch.cat([outputs, contexts], -1))).tanh()
        log_probs = self.output(self.dropout(combined)).float().log_softmax(-1)
        return Decoded(log_probs, weights, DecoderState(hidden, context, attention))

    def teach(self, memory: Tensor, lengths: Tensor, targets: Tensor) -> Decoded:
        """Teacher forcing: L + 1 steps, which predict `targets`, (B, L), and then the end."""
        return self(nn.functional.pad(targets, (1, 0), value=END), self.start(memory, lengths))


def sequence_loss(log_probs: Tensor, targets: Tensor, lengths: Tensor, smoothing: float) -> Tensor:
    """The mean cross-entropy of what `teach` predicted. `targets` are padded with `END`."""
    wanted = nn.functional.pad(targets, (0, 1), value=END)
    losses = -log_probs.gather(-1, wanted[..., None])[..., 0]
    if smoothing:
        losses = (1 - smoothing) * losses - smoothing * log_probs.mean(-1)
    mask = length_mask(lengths + 1, wanted.shape[1])
    return losses.masked_fill(~mask, 0).sum() / mask.sum()


class DecoderScorer:
    """The decoder's opinion in a beam search."""

    def __init__(
        self, decoder: AttentionDecoder, memory: Tensor, lengths: Tensor, weight: float = 1
    ) -> None:
        self._decoder, self._weight = decoder, weight
        self._first = decoder.start(memory, lengths)

    def start(self, beam_size: int) -> tuple[list[int], DecoderState]:
        items = [item for item in range(len(self._first.context)) for _ in range(beam_size)]
        return items, self._first.select(items)

    def score(
        self, state: tuple[list[int], DecoderState], prefixes: Tensor
    ) -> tuple[Tensor, tuple[list[int], DecoderState]]:
        previous = nn.functional.pad(prefixes, (1, 0), value=END)[:, -1:]
        decoded = self._decoder(previous, state[1])
        return self._weight * decoded.log_probs[:, 0], (state[0], decoded.state)

    def select(
        self, state: tuple[list[int], DecoderState], rows: list[int]
    ) -> tuple[list[int], DecoderState]:
        items = [state[0][row] for row in rows]
        return items, state[1].select(rows, same_memory=items == state[0])
