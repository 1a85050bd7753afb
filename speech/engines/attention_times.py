"""Word times from a decoder's cross-attention."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from speech.decoding.warping import first_frames
from speech.formats.segments import Word
from speech.nn.recurrent import length_mask
from speech.text.words import bare, group_words

_MEDIAN_FRAMES = 7


def token_starts(weights: Tensor, rows: Tensor, tokens: Tensor, frames: Tensor) -> Tensor:
    """The first frame of each token, (B, L), from `weights`, (B, L, heads, T).

    An item has that many `rows` and `frames`, and its first rows are its `tokens`; all are (B,).
    The other rows get no time. They only steady the statistics of a short text.
    """
    valid = length_mask(rows, weights.shape[1])[..., None, None]
    count = rows[:, None, None, None]
    weights = weights.float() * length_mask(frames, weights.shape[3])[:, None, None]
    weights = weights / weights.sum(-1, keepdim=True).clamp(min=1e-12) * valid
    # Some frames draw attention from every token; standardising each frame takes that out.
    weights = (weights - weights.sum(1, keepdim=True) / count) * valid
    spread = (weights.square().sum(1, keepdim=True) / count).clamp(min=1e-24)
    affinity, edge = (weights * spread.rsqrt()).mean(2), _MEDIAN_FRAMES // 2
    around = torch.arange(-edge, affinity.shape[2] + edge, device=frames.device).clamp(min=0)
    affinity = affinity.take_along_dim(around.minimum(frames[:, None, None] - 1), 2)
    return first_frames(
        _median(list(affinity.unfold(2, _MEDIAN_FRAMES, 1).unbind(3))), tokens, frames
    )


def _median(parts: list[Tensor]) -> Tensor:
    """Of each element, by half of a bubble sort. torch's is made for long rows, and is slow."""
    for last in range(len(parts) - 1, len(parts) // 2 - 1, -1):
        for at in range(last):
            parts[at : at + 2] = parts[at].minimum(parts[at + 1]), parts[at].maximum(parts[at + 1])
    return parts[len(parts) // 2]


def timed_words(
    pieces: Sequence[str], starts_s: Sequence[float], scores: Sequence[float]
) -> list[Word]:
    """Join tokens into words. `starts_s` has one more entry, at which the last token ends."""
    words = []
    for span in group_words(pieces):
        # Punctuation takes up the pause after a word, which is not part of the word.
        spoken = [index for index in span if bare(pieces[index])] or span
        mean = sum(math.exp(scores[index]) for index in span) / len(span)
        text = "".join(pieces[span.start : span.stop])
        if text.strip():
            words.append(Word(text, starts_s[span.start], starts_s[spoken[-1] + 1], mean))
    return words
