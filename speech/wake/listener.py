"""The public way to listen."""

import contextlib
import functools
import itertools
import math
import os
import threading
from collections.abc import Generator, Sequence

from speech.audio.microphone import Microphone
from speech.audio.reading import Audio, Recording
from speech.audio.resampling import Samples
from speech.engines.loading import load_engine
from speech.engines.scheduled import ScheduledEngine
from speech.errors import SpeechError
from speech.formats.corrections import Corrections
from speech.models.trigger.config import SAMPLE_RATE
from speech.text.glossary import Glossary
from speech.transcribe.keeping_up import keeping_up
from speech.wake import confirmation
from speech.wake.confirmation import Confirmer
from speech.wake.events import Event
from speech.wake.session import State, WakeOptions, WakeSession
from speech.wake.triggers import Name, load_triggers

_COMMAND_S = 5  # a long one, with its phrase


class Listener:
    """Listens for wake phrases, and transcribes the command after each.

    `wake` is a phrase, a file from `speech train-wake`, or a list of them. `sensitivity` is 0 to 1;
    higher misses less and wakes by mistake more. Without `confirm`, the trigger decides alone.
    Without `command`, only wakes are reported. `model`, `language`, `hotwords`, `clean` and
    `glossary` are those of the commands, and `device` and `precision` those of every recogniser.
    `timeout_s` is how long it waits for a command to begin, and `follow_up_s` for a further one.
    `pause_s` is how long one may hesitate; by default longer if its sentence seems unfinished.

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
        pause_s: float | None = None,
        follow_up_s: float = 0,
        model: str | os.PathLike[str] = "base",
        language: str = "en",
        hotwords: Sequence[str] = (),
        clean: bool = False,
        glossary: str | os.PathLike[str] | Glossary | None = None,
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        if follow_up_s and not command:
            raise SpeechError("a follow-up is a further command, and commands are turned off")
        corrections = Corrections.of(clean, glossary)
        self._options = WakeOptions(
            sensitivity, timeout_s, language, pause_s, hotwords, follow_up_s, corrections
        )
        names = [wake] if isinstance(wake, str | os.PathLike) else wake
        self._triggers = load_triggers(names, device)
        self.phrases = [(p.text, p.phones) for _, phrases in self._triggers for p in phrases]
        load = functools.partial(load_engine, device=device, precision=precision)
        self._engine = keeping_up(load(model), language, _COMMAND_S) if command else None
        if self._engine:
            ScheduledEngine(self._engine).warm_up(self._engine.resolve(self._options.decoding))
        self._confirmer = Confirmer(load(confirmation.MODEL, ctc=False)) if confirm else None
        self._stop = threading.Event()
        self._session: WakeSession | None = None

    @property
    def state(self) -> State:
        return session.state if (session := self._session) else "idle"

    @property
    def level_db(self) -> float:
        return session.level_db if (session := self._session) else -math.inf

    def listen(
        self,
        audio: "Audio | Recording | None" = None,
        *,
        sample_rate: int | None = None,
        mic: str | int | None = None,
    ) -> Generator[Event, None, None]:
        """Yield events from a microphone, until `stop` is called, or from `audio` until it ends.

        `audio` and `sample_rate` are as for `Recognizer`. `mic` is a device's name or number.
        """
        if audio is not None and mic is not None:
            raise SpeechError("listen takes either audio or a microphone, not both")
        self._stop = stop = threading.Event()
        if audio is None:
            return self._events(Microphone(mic, SAMPLE_RATE).blocks(stop), stop)
        if not isinstance(audio, Recording):
            audio = Recording(audio, sample_rate, live=True)
        return self._events(_samples(audio, stop), stop)

    def stop(self) -> None:
        """End the current `listen`, from any thread."""
        self._stop.set()

    def _events(
        self, stream: Generator[Samples, None, None], stop: threading.Event
    ) -> Generator[Event, None, None]:
        session = WakeSession(self._triggers, self._confirmer, self._engine, self._options)
        self._session = session
        try:
            with contextlib.closing(stream):
                # A backlog is heard a second at a time, so that neither events nor `stop` wait.
                for samples in itertools.chain.from_iterable(map(_seconds, stream)):
                    yield from session.feed(samples)
                    if stop.is_set():
                        break
            yield from session.finish()
        finally:
            self._session = None


def _seconds(samples: Samples) -> list[Samples]:
    return [samples[start : start + SAMPLE_RATE] for start in range(0, len(samples), SAMPLE_RATE)]


def _samples(recording: Recording, stop: threading.Event) -> Generator[Samples, None, None]:
    for block in recording.blocks(SAMPLE_RATE, stop=stop):
        # A backlog may be minutes long, and `stop` is looked at between blocks.
        for start in range(0, len(block), SAMPLE_RATE):
            yield block[start : start + SAMPLE_RATE, 0]
    for warning in recording.warnings:
        warning.about(recording.name).log()
