"""A CTC head that reads phones, and the edges of words, from a frozen Whisper encoder."""

from torch import Tensor, nn

from speech.text.phones import PHONES

STRIDE = 2  # of Whisper's positions in a frame, which makes it 40 ms
BLANK = 0
# Each phone is four tokens, by whether it is the first of its word and whether it is the last.
PLACES = 4
TOKENS = 1 + PLACES * (len(PHONES) - 1)
_KERNEL = 5  # narrow, so that the head goes by sound and cannot learn the corpus's sentences


def word_tokens(phones: tuple[int, ...]) -> list[int]:
    last = len(phones) - 1
    return [1 + PLACES * (it - 1) + 2 * (at == 0) + (at == last) for at, it in enumerate(phones)]


class _Block(nn.Module):
    def __init__(self, size: int, dropout: float) -> None:
        super().__init__()
        self.mixing = nn.Conv1d(size, size, _KERNEL, padding="same", groups=size)
        self.layers = nn.Sequential(
            nn.LayerNorm(size),
            nn.Linear(size, 2 * size),
            nn.GELU(),
            nn.Linear(2 * size, size),
            nn.Dropout(dropout),
        )

    def forward(self, hidden: Tensor) -> Tensor:
        output: Tensor = hidden + self.layers(self.mixing(hidden.mT).mT)
        return output


class PhoneHead(nn.Module):
    def __init__(self, inputs: int, size: int, blocks: int, dropout: float) -> None:
        super().__init__()
        self.input = nn.Sequential(nn.Linear(STRIDE * inputs, size), nn.Dropout(dropout))
        self.blocks = nn.Sequential(*(_Block(size, dropout) for _ in range(blocks)))
        self.norm = nn.LayerNorm(size)
        self.output = nn.Linear(size, TOKENS)

    def forward(self, features: Tensor) -> Tensor:
        """(B, 2T, inputs) to log-probabilities, (B, T, tokens). No row is padded."""
        features = nn.functional.pad(features, (0, 0, 0, -features.shape[1] % STRIDE))
        hidden = self.input(features.float().unflatten(1, (-1, STRIDE)).flatten(2))
        logits: Tensor = self.output(self.norm(self.blocks(hidden)))
        return logits.float().log_softmax(-1)
