"""Word times from a decoder's cross-attention."""

import math
from collections.abc import Sequence

from torch import Tensor, nn

from speech.decoding.warping import first_frames
from speech.formats.segments import Word
from speech.text.words import bare, group_words

_MEDIAN_FRAMES = 7


def token_starts(weights: Tensor, count: int) -> list[int]:
    """The first frame of the last `count` tokens, from `weights`, (heads, tokens, frames).

    The rows before them get no time. They only steady the statistics of a short text.
    """
    weights = weights.float()
    weights = weights / weights.sum(-1, keepdim=True).clamp(min=1e-12)
    # Some frames draw attention from every token; standardising each frame takes that out.
    weights = weights - weights.mean(1, keepdim=True)
    weights = weights * weights.square().mean(1, keepdim=True).clamp(min=1e-24).rsqrt()
    affinity = weights.mean(0)[-count:]
    padded = nn.functional.pad(affinity, (_MEDIAN_FRAMES // 2,) * 2, mode="replicate")
    return first_frames(padded.unfold(1, _MEDIAN_FRAMES, 1).median(-1).values.cpu().numpy())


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
