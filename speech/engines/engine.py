"""What a family of models must offer for recordings, live speech and commands to be transcribed."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import torch

from speech.audio.resampling import Samples
from speech.decoding.stepping import Abandoned
from speech.engines.settings import Decoding
from speech.errors import SpeechError
from speech.formats.segments import Word
from speech.text.languages import language_code

if TYPE_CHECKING:
    from speech.engines.ctc_times import CtcFrames

Encoded = TypeVar("Encoded")
UNDETERMINED = "und"  # ISO 639's code, for a model whose language was never named

# A search's batch shares the weights among its clips. On a CPU that is traded against memory.
_CPU_SEARCH_BYTES, _LEAST_SEARCHED = 144 << 20, 3
_GPU_SHARE = 0.5  # of the free memory; the rest is for encoded clips that wait, and for error
# Beyond these a GPU gains little, and urgent work waits longer. A search's steps are small.
_MOST_ENCODED, _MOST_SEARCHED = 64, 256


@dataclass(frozen=True)
class Capabilities:
    """Callers go by these, and never by an engine's class."""

    languages: tuple[str, ...]
    translation: bool = False
    prompts: bool = False  # `Decoding.initial_prompt`, and `Engine.prompt_tail`
    scoring: bool = False  # `Engine.score`
    ctc_languages: tuple[str, ...] = ()  # those for which there is `Engine.ctc_frames`
    whole_utterances: bool = False  # it was trained on uncut utterances, and is measured on them


@dataclass(frozen=True)
class Recognition:
    """What a model heard in one clip, timed from the clip's start."""

    words: list[Word]
    ended: bool  # false if the decoder had to be stopped
    score: float  # the mean log-probability of its tokens
    no_speech: float  # the model's own probability that nobody speaks
    trimmed: bool = False  # the words' times leave out pauses, so the VAD need not trim them
    corroborated: bool = False  # a second model heard the same words


class Engine(Protocol[Encoded]):
    """The scheduler calls it with batches from several threads, so it keeps no state.

    Beyond rounding, a clip's result does not depend on the others in its batch.
    """

    name: str = ""  # as `--model` takes it
    revision: str | None = None  # its commit, if it is from the hub
    sample_rate: int
    longest_clip_s: float
    device: torch.device
    capabilities: Capabilities
    foreign_advice: str = ""  # for the user, if it cannot tell other languages from its own
    fixed_batch_size: int | None = None  # the user's

    @abstractmethod
    def encode(self, clips: Sequence[Samples]) -> list[Encoded]:
        """The work that does not depend on the settings. Its results stay on the device."""

    @abstractmethod
    def decode(
        self, clips: Sequence[Encoded], settings: Sequence[Decoding], abandoned: Abandoned = bool
    ) -> list[Recognition]:
        """Each clip has settings of its own, which name a language. Their beam sizes are equal."""

    @abstractmethod
    def memory_bytes(self, duration_s: float, decoding: Decoding | None) -> float:
        """About what one clip of a batch takes to decode like that, or with None to encode."""

    def engine_for(self, decoding: Decoding) -> "Engine[Any]":
        """The one that is to have a clip with those settings."""
        return self

    def batch_size(self, free: int | None, duration_s: float, decoding: Decoding | None) -> int:
        """How many such clips it wants at once, on a GPU with `free` bytes or else on a CPU."""
        if self.fixed_batch_size:
            return self.fixed_batch_size
        need = self.memory_bytes(duration_s, decoding)
        if free is None:  # where an encoder gains nothing from a batch
            return max(_LEAST_SEARCHED, int(_CPU_SEARCH_BYTES / need)) if decoding else 1
        return min(
            max(1, int(free * _GPU_SHARE / need)), _MOST_SEARCHED if decoding else _MOST_ENCODED
        )

    def detect_language(self, clips: Sequence[Encoded]) -> list[dict[str, float]]:
        """The probability of each language in each clip."""
        return [{self.capabilities.languages[0]: 1.0} for _ in clips]

    def resolve(self, decoding: Decoding) -> Decoding:
        """`decoding` with the language as a code, or a `SpeechError` if it cannot be met."""
        known, named = self.capabilities.languages, decoding.language
        language = language_code(named or "auto")
        if language not in ("auto", *known) and known != (UNDETERMINED,):
            raise SpeechError(
                f"this model has no language {named!r}; it has {' '.join(sorted(known))}"
            )
        if decoding.task == "translate" and not self.capabilities.translation:
            raise SpeechError("this model cannot translate; only Whisper's multilingual ones can")
        if decoding.initial_prompt and not (self.capabilities.prompts or decoding.optional_prompt):
            raise SpeechError("this model cannot follow an initial prompt; only Whisper can")
        if language == "auto":
            return replace(decoding, language=known[0] if len(known) == 1 else None)
        return replace(decoding, language=language)

    def prompt_tail(self, text: str) -> str:
        """As much of the end of `text` as an initial prompt has room for, which may be nothing."""
        return ""

    def score(self, clip: Encoded, texts: Sequence[str], language: str) -> list[torch.Tensor]:
        """For each text, the log-probabilities of its tokens as the first words of the clip."""
        raise SpeechError("this model cannot score a given text; only Whisper can")

    def ctc_frames(self, clips: Sequence[Encoded]) -> "list[CtcFrames]":
        """A CTC head's frames, on which any text can be placed."""
        raise SpeechError("this model has no CTC head")


def describe(engines: Iterable[Engine[Any]]) -> str:
    """Their names, each with its revision, as `--model` takes it."""
    return ", ".join(sorted({"@".join(filter(None, (it.name, it.revision))) for it in engines}))
