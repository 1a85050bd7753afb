"""`--model auto`: the rule for which model gets a clip."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from speech.audio.resampling import Samples
from speech.decoding.stepping import Abandoned
from speech.engines.engine import Capabilities, Engine, Recognition
from speech.engines.settings import Decoding
from speech.models.downloads import DownloadError
from speech.models.granite.model import LANGUAGES, SAMPLE_RATE
from speech.notices import Notice
from speech.text.languages import language_code


class Auto(Engine[Any]):
    """Granite gets its own languages, and Whisper `base` all else. Each is loaded when first used.

    Granite writes nonsense for a language that it lacks, so a clip of unknown language is Whisper's
    until Whisper has detected it.
    """

    name, sample_rate, longest_clip_s = "auto", SAMPLE_RATE, 30.0

    def __init__(self, load: Callable[[str], Engine[Any]], device: torch.device) -> None:
        self._load, self.device = load, device
        self._engines: dict[str, Engine[Any]] = {}
        self._loading = {"base": threading.Lock(), "granite": threading.Lock()}

    def engine_for(self, decoding: Decoding) -> Engine[Any]:
        prompted = decoding.initial_prompt and not decoding.optional_prompt
        known = language_code(decoding.language or "auto") in LANGUAGES
        suits = known and decoding.task != "translate" and not prompted
        return self._engine("granite" if suits else "base")

    @property
    def capabilities(self) -> Capabilities:  # type: ignore[override]
        """Whisper's, but for prompts, which cost the better model unless they are optional."""
        return replace(self._engine("base").capabilities, prompts=False)

    def resolve(self, decoding: Decoding) -> Decoding:
        return self.engine_for(decoding).resolve(decoding)

    def prompt_tail(self, text: str) -> str:
        return self._engine("base").prompt_tail(text)

    def encode(self, clips: Sequence[Samples]) -> list[Any]:
        return self._engine("base").encode(clips)

    def decode(
        self, clips: Sequence[Any], settings: Sequence[Decoding], abandoned: Abandoned = bool
    ) -> list[Recognition]:
        return self._engine("base").decode(clips, settings, abandoned)

    def memory_bytes(self, duration_s: float, decoding: Decoding | None) -> float:
        return self._engine("base").memory_bytes(duration_s, decoding)

    def _engine(self, name: str) -> Engine[Any]:
        with self._loading[name]:
            if name not in self._engines:
                try:
                    self._engines[name] = self._load(name)
                except DownloadError as error:
                    if name == "base":
                        raise
                    self._engines[name] = self._engine("base")
                    cause = f"Granite is not cached and cannot be downloaded ({error.cause})"
                    Notice("no_granite", f"using Whisper base, since {cause}").log()
            return self._engines[name]
