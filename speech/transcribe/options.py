"""A user's request for a transcript, in a part for each stage."""

import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from speech.engines.settings import Decoding, listed
from speech.errors import SpeechError
from speech.formats.corrections import Corrections
from speech.text.glossary import Glossary
from speech.transcribe.speakers.voices import Voice, Voices, known_voices

CHANNEL_MODES = ("mix", "each")
MAX_SPEAKERS = 100

OnProgress = Callable[[float, float | None], object]  # seconds done, and in all if that is known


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
    voices: Voices | None
    clean: bool
    glossary: str | os.PathLike[str] | Glossary | None
    word_timestamps: bool  # faster-whisper's switch; here words always have times
    progress: OnProgress | None
    cancel: threading.Event | None


@dataclass(frozen=True)
class Selection:
    """Which of a recording's audio is transcribed."""

    vad: bool = True
    mono: bool = True  # or else each channel apart
    track: int | None = None  # of a file that has several, from 1


@dataclass(frozen=True)
class Speakers:
    count: int | str | None = None  # or "auto"; None leaves them untold
    names: Sequence[str] = ()  # of the speakers, or else of the channels; an empty one skips one
    model: str | os.PathLike[str] | None = None
    voices: Sequence[Voice] = ()


@dataclass(frozen=True)
class Options:
    decoding: Decoding = field(default_factory=Decoding)
    selection: Selection = Selection()
    speakers: Speakers = Speakers()
    corrections: Corrections = field(default_factory=Corrections)

    @classmethod
    def of(
        cls,
        *,
        vad: bool = True,
        channels: str = "mix",
        track: int | None = None,
        speakers: int | str | None = None,
        speaker_names: Sequence[str] = (),
        speaker_model: str | os.PathLike[str] | None = None,
        voices: Voices | None = None,
        clean: bool = False,
        glossary: str | os.PathLike[str] | Glossary | None = None,
        **decoding: Any,
    ) -> "Options":
        """From the user's keywords, which it checks."""
        if channels not in CHANNEL_MODES:
            raise SpeechError(f"channels must be {' or '.join(CHANNEL_MODES)}, not {channels!r}")
        if track is not None and not (isinstance(track, int) and track >= 1):
            raise SpeechError(f"tracks are numbered from 1, and there is no track {track!r}")
        names = listed(speaker_names)
        while names and not names[-1]:
            names.pop()
        known = () if voices is None else known_voices(voices)
        if speakers is None and (speaker_model or known or (names and channels == "mix")):
            speakers = "auto"
        counts = {str(count): count for count in range(1, MAX_SPEAKERS + 1)}
        if speakers not in (None, "auto") and str(speakers) not in counts:
            raise SpeechError(f"speakers must be auto or 1 to {MAX_SPEAKERS}, not {speakers!r}")
        if len(names) > counts.get(str(speakers), len(names)):
            raise SpeechError(f"there are {len(names)} speaker names, but speakers is {speakers}")
        if len(set(filter(None, names))) < len(list(filter(None, names))):
            raise SpeechError("two speakers cannot have the same name")
        told = Speakers(counts.get(str(speakers), speakers), tuple(names), speaker_model, known)
        corrections = Corrections.of(clean, glossary, decoding.get("task"))
        decoding["hotwords"] = [*listed(decoding.get("hotwords")), *corrections.glossary.terms]
        selection = Selection(vad, channels == "mix", track)
        return cls(Decoding(**decoding), selection, told, corrections)
