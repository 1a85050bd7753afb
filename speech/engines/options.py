"""The settings of one transcription."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Literal, TypedDict

from speech.errors import SpeechError

TASKS = ("transcribe", "translate")
CHANNEL_MODES = ("mix", "each")
SEARCHES = ("greedy", "ctc", "attention", "joint")
MAX_BEAM_SIZE = 32


class SearchKeywords(TypedDict, total=False):
    """How a model that was trained here is decoded. None leaves the model's own setting."""

    search: Literal["greedy", "ctc", "attention", "joint"] | None
    ctc_weight: float | None
    lm: str | os.PathLike[str] | None
    lm_weight: float | None
    word_bonus: float | None


class Keywords(TypedDict, total=False):
    """The options of `Recognizer`'s methods."""

    language: str | None
    task: Literal["transcribe", "translate"]
    initial_prompt: str | None
    hotwords: Sequence[str]
    beam_size: int | None
    vad: bool
    channels: Literal["mix", "each"]
    word_timestamps: bool  # faster-whisper's switch; here words always have times
    progress: Callable[[float, float | None], object] | None
    cancel: threading.Event | None


def check_keywords(given: Iterable[str], named: Sequence[str], others: type) -> None:
    """A function takes the keywords that it has `named`, and those in the TypedDict `others`."""
    valid = [*named, *others.__annotations__]
    if unknown := set(given) - set(valid):
        raise TypeError(f"unknown option {min(unknown)!r}; the options are {', '.join(valid)}")


@dataclass(frozen=True, kw_only=True)
class Options:
    language: str | None = None
    task: str = "transcribe"
    initial_prompt: str | None = None
    hotwords: Sequence[str] = ()
    beam_size: int | None = None  # None is the model's own
    vad: bool = True
    channels: str = "mix"
    cancel: threading.Event | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        for name, choices in (("task", TASKS), ("channels", CHANNEL_MODES)):
            if (value := getattr(self, name)) not in choices:
                raise SpeechError(f"{name} must be {' or '.join(choices)}, not {value!r}")
        # One string is a list with commas, as on the command line.
        listed = self.hotwords.split(",") if isinstance(self.hotwords, str) else self.hotwords
        tidy = (" ".join(phrase.split()) for phrase in listed or ())
        object.__setattr__(self, "hotwords", tuple(dict.fromkeys(filter(None, tidy))))
        if self.beam_size not in (None, *range(1, MAX_BEAM_SIZE + 1)):
            raise SpeechError(f"the beam size must be 1 to {MAX_BEAM_SIZE}, not {self.beam_size!r}")

    @property
    def cancelled(self) -> bool:
        return self.cancel is not None and self.cancel.is_set()

    def check_cancel(self) -> None:
        if self.cancelled:
            raise CancelledError
