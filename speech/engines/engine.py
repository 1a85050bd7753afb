"""What a model must offer for whole recordings to be transcribed with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from speech.audio.resampling import Samples
from speech.engines.options import Options
from speech.formats.transcript import Word

Encoded = TypeVar("Encoded")


@dataclass(frozen=True)
class Opinion:
    """What a CTC head has to say on another decoder's words."""

    sounds_s: NDArray[np.floating]  # when it heard a token of its own
    support: list[float]  # for each word, 0 to 1


@dataclass(frozen=True)
class Reading:
    """What a model heard in one clip, timed from the clip's start."""

    words: list[Word]
    ended: bool  # false if the decoder had to be stopped
    score: float  # the mean log-probability of its tokens
    no_speech: float  # the model's own probability that nobody speaks
    second_opinion: Opinion | None = None


class Engine(Protocol[Encoded]):
    sample_rate: int
    longest_clip_s: float
    languages: list[str]
    device: torch.device

    def resolve(self, options: Options) -> Options:
        """`options` with the language as a code, or a `SpeechError` if they cannot be met."""

    def encode(self, samples: Samples) -> Encoded:
        """The work on one clip that does not depend on the options."""

    def identify(self, clips: Sequence[Encoded]) -> list[dict[str, float]]:
        """The probability of each language in each clip."""

    def read(
        self, clips: Sequence[Encoded], languages: Sequence[str], options: Options
    ) -> list[Reading]:
        """Decode any number of clips, each in its own language."""
