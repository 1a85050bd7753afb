"""The settings of one transcription."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from speech.errors import SpeechError
from speech.text.chinese import chinese_script

TASKS = ("transcribe", "translate")
CHANNEL_MODES = ("mix", "each")
SEARCHES = ("greedy", "ctc", "attention", "joint")
MAX_BEAM_SIZE = 32
MAX_SPEAKERS = 100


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
    track: int | None
    speakers: int | Literal["auto"] | None
    speaker_names: Sequence[str]
    speaker_model: str | os.PathLike[str] | None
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
    task: str | None = None  # None is the model's own
    initial_prompt: str | None = None
    hotwords: Sequence[str] = ()
    beam_size: int | None = None  # None is the model's own
    vad: bool = True
    channels: str = "mix"
    track: int | None = None  # of a file that has several, from 1
    speakers: int | str | None = None  # "auto", or how many there are
    speaker_names: Sequence[str] = ()
    speaker_model: str | os.PathLike[str] | None = None
    cancel: threading.Event | None = field(default=None, compare=False)
    # These two are not for users. The first is "Hans" or "Hant", if `language` named either.
    script: str | None = None
    prefix: str = ""  # what the clip is known to begin with; an engine may skip decoding it

    def __post_init__(self) -> None:
        for name, choices in (("task", TASKS), ("channels", CHANNEL_MODES)):
            if (value := getattr(self, name)) not in choices and (name, value) != ("task", None):
                raise SpeechError(f"{name} must be {' or '.join(choices)}, not {value!r}")
        object.__setattr__(
            self, "hotwords", tuple(dict.fromkeys(filter(None, _listed(self.hotwords))))
        )
        if self.beam_size not in (None, *range(1, MAX_BEAM_SIZE + 1)):
            raise SpeechError(f"the beam size must be 1 to {MAX_BEAM_SIZE}, not {self.beam_size!r}")
        if self.track is not None and not (isinstance(self.track, int) and self.track >= 1):
            raise SpeechError(f"tracks are numbered from 1, and there is no track {self.track!r}")
        if self.language != "zh":  # which is all that is left of a locale once it is resolved
            object.__setattr__(self, "script", chinese_script(self.language or ""))
        self._settle_speakers()

    def keywords(self) -> dict[str, Any]:
        """As the arguments of `Recognizer`'s methods."""
        given = {name: it for name, it in vars(self).items() if name in Keywords.__annotations__}
        return given | {"language": f"zh-{self.script}"} if self.script else given

    def _settle_speakers(self) -> None:
        """An empty name skips a speaker. Names, unless they are for channels, ask for speakers."""
        names, speakers = _listed(self.speaker_names), self.speakers
        while names and not names[-1]:
            names.pop()
        if speakers is None and (self.speaker_model or (names and self.channels == "mix")):
            speakers = "auto"
        counts = {str(count): count for count in range(1, MAX_SPEAKERS + 1)}
        if speakers not in (None, "auto") and str(speakers) not in counts:
            raise SpeechError(f"speakers must be auto or 1 to {MAX_SPEAKERS}, not {speakers!r}")
        if len(names) > counts.get(str(speakers), len(names)):
            raise SpeechError(f"there are {len(names)} speaker names, but speakers is {speakers}")
        if len(set(filter(None, names))) < len(list(filter(None, names))):
            raise SpeechError("two speakers cannot have the same name")
        object.__setattr__(self, "speakers", counts.get(str(speakers), speakers))
        object.__setattr__(self, "speaker_names", tuple(names))

    @property
    def cancelled(self) -> bool:
        return self.cancel is not None and self.cancel.is_set()

    def check_cancel(self) -> None:
        if self.cancelled:
            raise CancelledError


def _listed(items: Sequence[str] | None) -> list[str]:
    """One string is a list with commas, as on the command line."""
    listed = items.split(",") if isinstance(items, str) else items
    return [" ".join(item.split()) for item in listed or ()]
