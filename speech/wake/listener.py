"""The public way to listen."""

import contextlib
import functools
import math
import os
import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from speech.audio.microphone import Microphone
from speech.audio.resampling import Samples
from speech.engines.engine import Engine
from speech.engines.loading import load_engine
from speech.errors import SpeechError
from speech.formats.segments import Word
from speech.models.trigger.config import SAMPLE_RATE
from speech.transcribe.recognizer import Recognizer
from speech.wake.command import CommandWindow
from speech.wake.confirmation import CAREFUL_MODEL, QUICK_MODEL, Confirmer
from speech.wake.detector import BLOCK, Candidate, Detector
from speech.wake.events import Command, Wake
from speech.wake.history import History
from speech.wake.relay import ahead
from speech.wake.sources import Source, even_blocks, samples_of
from speech.wake.triggers import Name, Triggers, load_triggers

_BACKLOG_S = 30  # that the trigger may run ahead of the recogniser
_OVERLAP_S = 0.1  # that two phrases in a row may seem to have
_SENSITIVITY_SPAN = 8.0  # in log-odds, from a sensitivity of 0 to one of 1


class Listener:
    """Listens for wake phrases, and transcribes the command after each.

    `wake` is a phrase, a file from `speech train-wake`, or a list of them. `sensitivity` is 0 to 1;
    higher misses less and wakes by mistake more. Without `confirm`, the trigger decides alone.
    Without `command`, only wakes are reported. `model`, `language` and `device` are those of the
    recogniser, and `timeout_s` is how long it waits for a command to begin.

    `phrases` has the text and the phones of each phrase. A listener follows one stream at a time,
    and any thread may read its `state` and `level_db`.
    """

    def __init__(
        self,
        wake: Name | Sequence[Name],
        *,
        sensitivity: float = 0.5,
        confirm: bool = True,
        command: bool = True,
        timeout_s: float = 5,
        model: str | os.PathLike[str] = "base",
        language: str = "en",
        device: str = "auto",
    ) -> None:
        if not 0 <= sensitivity <= 1:
            raise SpeechError(f"the sensitivity must be 0 to 1, not {sensitivity}")
        if not 0 < timeout_s < math.inf:
            raise SpeechError(f"the timeout must be a number of seconds above 0, not {timeout_s}")
        self._triggers = self._load_triggers(wake, device)
        self.phrases = [(p.text, p.phones) for _, phrases in self._triggers for p in phrases]
        self._bar = (0.5 - sensitivity) * _SENSITIVITY_SPAN
        self._timeout_s, self._language = timeout_s, language
        engine = functools.cache(lambda name: self._load_engine(name, device=device))
        name = model if isinstance(model, str) else Path(model)
        self._recognizer = Recognizer(engine(name)) if command else None
        self._takes_prompt = command and engine(name).capabilities.prompts
        if command:  # finds a wrong language now, and spares the first command the warm-up
            self._transcribe(np.zeros(SAMPLE_RATE, np.float32))
        self._confirmer = None
        if confirm:
            models = (engine(name) for name in (QUICK_MODEL, CAREFUL_MODEL))
            self._confirmer = Confirmer(*models)
        self._stop = threading.Event()
        self.state: Literal["idle", "listening", "awake", "transcribing"] = "idle"
        self.level_db = -math.inf

    def listen(
        self,
        audio: Source | None = None,
        *,
        sample_rate: int | None = None,
        mic: str | int | None = None,
    ) -> Generator[Wake | Command, None, None]:
        """Yield events from a microphone, until `stop` is called, or from `audio` until it ends.

        `audio` is a path, "-" for standard input, an array, or arrays one after another. Arrays
        need `sample_rate`. `mic` is a device's name or number.
        """
        if audio is not None and mic is not None:
            raise SpeechError("listen takes either audio or a microphone, not both")
        self._stop = stop = threading.Event()
        if audio is None:
            return self._events(Microphone(mic, SAMPLE_RATE).blocks(stop), stop)
        return self._events(samples_of(audio, sample_rate), stop)

    def stop(self) -> None:
        """End the current `listen`, from any thread."""
        self._stop.set()

    # A server overrides these two, so that its listeners share their models.
    def _load_triggers(self, wake: Name | Sequence[Name], device: str) -> Triggers:
        return load_triggers([wake] if isinstance(wake, str | os.PathLike) else wake, device)

    def _load_engine(self, name: Name, device: str) -> Engine[Any]:
        return load_engine(name, device=device)

    def _first_stage(self, chunks: Iterable[Samples]) -> Iterator[tuple[Samples, list[Candidate]]]:
        detectors = []
        for model, phrases in self._triggers:
            config = model.config
            threshold = config.candidate_threshold if self._confirmer else config.threshold
            # Each candidate costs a confirmation, so that threshold moves only half as far.
            shift = self._bar / 2 if self._confirmer else self._bar
            detectors.append(Detector(model, phrases, threshold + shift, config.threshold))
        for block in even_blocks(chunks):
            self.level_db = 10 * math.log10(float(np.square(block).mean()) + 1e-12)
            yield block, [candidate for each in detectors for candidate in each.feed(block)]

    def _events(
        self, chunks: Iterable[Samples], stop: threading.Event
    ) -> Generator[Wake | Command, None, None]:
        history, window, woke_s = History(), None, -math.inf
        heard = ahead(self._first_stage(chunks), _BACKLOG_S * SAMPLE_RATE // BLOCK, stop)
        with contextlib.ExitStack() as stack:
            stack.callback(setattr, self, "state", "idle")
            for block, candidates in stack.enter_context(contextlib.closing(heard)):
                history.add(block)
                if window and (command := window.advance()):
                    yield command
                window = window if window and window.open else None
                for candidate in sorted(candidates, key=lambda candidate: -candidate.margin):
                    if candidate.start_s < woke_s:  # the same utterance again
                        if window:
                            window.correct(candidate)
                        continue
                    if window and window.is_inside(candidate):
                        continue
                    if not (wake := self._judged(candidate, history)):
                        continue
                    if window and (command := window.read(until_s=candidate.start_s - 0.2)):
                        yield command
                    woke_s = candidate.end_s - _OVERLAP_S
                    if self._recognizer:
                        window = CommandWindow(
                            candidate, history, self._transcribe, self._timeout_s
                        )
                    yield wake
                self.state = "awake" if window else "listening"
            if window and (command := window.read()):
                yield command

    def _judged(self, candidate: Candidate, history: History) -> Wake | None:
        odds = candidate.margin
        if self._confirmer:
            odds = self._confirmer.odds(candidate, history, self._bar)
        if odds < self._bar:
            return None
        score = round(1 / (1 + math.exp(-odds)), 4)
        return Wake(phrase=candidate.phrase.text, time=round(candidate.time_s, 2), score=score)

    def _transcribe(self, samples: Samples, phrase: str = "") -> list[Word]:
        assert self._recognizer
        self.state = "transcribing"
        # Told of the phrase, Whisper writes it whole, and leaves no syllable of it in the command.
        hint = f"{phrase[:1].upper()}{phrase[1:]}," if phrase and self._takes_prompt else None
        transcript = self._recognizer.transcribe(
            samples,
            sample_rate=SAMPLE_RATE,
            language=self._language,
            initial_prompt=hint,
            vad=False,
        )
        return [word for segment in transcript.segments for word in segment.words]
