"""What a family of models must offer for recordings, live speech and commands to be transcribed."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol, TypeVar

import torch

from speech.audio.resampling import Samples
from speech.engines.options import Options
from speech.errors import SpeechError
from speech.formats.segments import Word
from speech.text.languages import language_code

if TYPE_CHECKING:
    from speech.engines.ctc_times import Heard

Encoded = TypeVar("Encoded")
UNDETERMINED = "und"  # ISO 639's code, for a model whose language was never named


@dataclass(frozen=True)
class Capabilities:
    """Callers go by these, and never by an engine's class."""

    languages: tuple[str, ...]
    translation: bool = False
    prompts: bool = False  # `Options.initial_prompt`, and `Engine.prompt_tail`
    scoring: bool = False  # `Engine.score`
    ctc_languages: tuple[str, ...] = ()  # those for which there is `Engine.hear`
    whole_utterances: bool = False  # it was trained on uncut utterances, and is measured on them
    foreign_advice: str = (
        ""  # if it cannot tell other languages from its own, what to tell the user
    )


@dataclass(frozen=True)
class Recognition:
    """What a model heard in one clip, timed from the clip's start."""

    words: list[Word]
    ended: bool  # false if the decoder had to be stopped
    score: float  # the mean log-probability of its tokens
    no_speech: float  # the model's own probability that nobody speaks
    exact_times: bool = False  # the words' times leave out pauses, so the VAD need not trim them
    corroborated: bool = False  # a second model heard the same words


class Engine(Protocol[Encoded]):
    """Threads share an engine, so it keeps no state between calls."""

    sample_rate: int
    longest_clip_s: float
    device: torch.device
    capabilities: Capabilities

    @abstractmethod
    def encode(self, samples: Samples) -> Encoded:
        """The work on one clip, (samples,), that does not depend on the options."""

    @abstractmethod
    def decode(
        self, clips: Sequence[Encoded], languages: Sequence[str], options: Options
    ) -> list[Recognition]:
        """Any number of clips, each in its own language."""

    def detect_language(self, clips: Sequence[Encoded]) -> list[dict[str, float]]:
        """The probability of each language in each clip."""
        return [{self.capabilities.languages[0]: 1.0} for _ in clips]

    def resolve(self, options: Options) -> Options:
        """`options` with the language as a code, or a `SpeechError` if they cannot be met."""
        known = self.capabilities.languages
        language = language_code(options.language or "auto")
        if language not in ("auto", *known) and known != (UNDETERMINED,):
            raise SpeechError(
                f"this model has no language {options.language!r}; it has {' '.join(sorted(known))}"
            )
        if options.task == "translate" and not self.capabilities.translation:
            raise SpeechError("this model cannot translate; only Whisper's multilingual ones can")
        if options.initial_prompt and not self.capabilities.prompts:
            raise SpeechError("this model cannot follow an initial prompt; only Whisper can")
        if language == "auto":
            return replace(options, language=known[0] if len(known) == 1 else None)
        return replace(options, language=language)

    def prompt_tail(self, text: str) -> str:
        """As much of the end of `text` as an initial prompt has room for, which may be nothing."""
        return ""

    def score(self, clip: Encoded, texts: Sequence[str], language: str) -> list[torch.Tensor]:
        """For each text, the log-probabilities of its tokens as the first words of the clip."""
        raise SpeechError("this model cannot score a given text; only Whisper can")

    def hear(self, clip: Encoded) -> "Heard":
        """A CTC head's frames, on which any text can be placed."""
        raise SpeechError("this model has no CTC head")
