"""An engine that costs nothing, which shows what the rest of the flow costs."""

from collections.abc import Sequence

import torch

from speech.audio.resampling import Samples
from speech.decoding.stepping import Abandoned
from speech.engines.engine import Capabilities, Engine, Recognition
from speech.engines.settings import Decoding
from speech.formats.segments import Word

_WORD_S = 0.35
_TEXT = "A small boat was moving slowly down the river. Our train leaves early tomorrow."
_WORDS = [f" {word}" for word in _TEXT.split()]


class FreeEngine(Engine[float]):
    """It writes words at the pace of speech, so that they are checked and assembled as any are."""

    sample_rate, longest_clip_s, capabilities = 16_000, 30, Capabilities(("en",))

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def memory_bytes(self, duration_s: float, decoding: Decoding | None) -> float:
        return 1e6

    def encode(self, clips: Sequence[Samples]) -> list[float]:
        return [len(samples) / self.sample_rate for samples in clips]

    def decode(
        self, clips: Sequence[float], settings: Sequence[Decoding], abandoned: Abandoned = bool
    ) -> list[Recognition]:
        return [Recognition(_words(duration_s), True, 0, 0) for duration_s in clips]


def _words(duration_s: float) -> list[Word]:
    places = range(max(1, int(duration_s / _WORD_S)))
    return [Word(_WORDS[at % len(_WORDS)], at * _WORD_S, (at + 1) * _WORD_S, 1) for at in places]
