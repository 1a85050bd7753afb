"""What an engine is told about each clip, and about a trained model's search."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict

from speech.errors import SpeechError
from speech.text.chinese import chinese_script

TASKS = ("transcribe", "translate")
SEARCHES = ("greedy", "ctc", "attention", "joint")
MAX_BEAM_SIZE = 32


class SearchKeywords(TypedDict, total=False):
    """How a model that was trained here is decoded. None leaves the model's own setting."""

    search: Literal["greedy", "ctc", "attention", "joint"] | None
    ctc_weight: float | None
    lm: str | os.PathLike[str] | None
    lm_weight: float | None
    word_bonus: float | None


@dataclass(frozen=True, kw_only=True)
class Decoding:
    """How one clip is to be decoded. None leaves a choice to the model."""

    language: str | None = None
    task: str | None = None
    initial_prompt: str | None = None
    optional_prompt: bool = False  # a model that takes no prompt may go without
    hotwords: Sequence[str] = ()
    beam_size: int | None = None
    script: str | None = None  # "Hans" or "Hant", if `language` named either
    detected: bool = False  # the language was not the user's choice
    prefix: str = ""  # what the clip is known to begin with; an engine may skip decoding it

    def __post_init__(self) -> None:
        if self.task not in (None, *TASKS):
            raise SpeechError(f"task must be {' or '.join(TASKS)}, not {self.task!r}")
        if self.beam_size not in (None, *range(1, MAX_BEAM_SIZE + 1)):
            raise SpeechError(f"the beam size must be 1 to {MAX_BEAM_SIZE}, not {self.beam_size!r}")
        hotwords = dict.fromkeys(filter(None, listed(self.hotwords)))
        object.__setattr__(self, "hotwords", tuple(hotwords))
        if self.language != "zh":  # which is all that is left of a locale once it is resolved
            object.__setattr__(self, "script", chinese_script(self.language or ""))


def listed(items: Sequence[str] | None) -> list[str]:
    """One string is a list with commas, as on the command line."""
    parts = items.split(",") if isinstance(items, str) else items
    return [" ".join(item.split()) for item in parts or ()]


def check_keywords(given: Iterable[str], named: Sequence[str], others: type) -> None:
    """A function takes the keywords that it has `named`, and those in the TypedDict `others`."""
    valid = [*named, *others.__annotations__]
    if unknown := set(given) - set(valid):
        raise TypeError(f"unknown option {min(unknown)!r}; the options are {', '.join(valid)}")
