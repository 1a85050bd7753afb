"""Clients' recordings, on their way to the scheduler that they share with live sessions."""

import asyncio
import contextlib
import functools
import threading
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from speech.engines.engine import Engine
from speech.engines.scheduled import ScheduledEngine
from speech.engines.settings import Decoding, listed
from speech.errors import AudioError, SpeechError
from speech.formats.segments import Segment
from speech.formats.transcript import Transcript
from speech.notices import Notice
from speech.runtime.scheduler import Urgency, lower_priority
from speech.serve.drain import Drain
from speech.serve.limits import ConcurrencyLimit, Limits
from speech.serve.live import Live
from speech.serve.monitoring import Monitor, current_request
from speech.serve.prompts import rare_words
from speech.serve.upload import Upload
from speech.transcribe import pipeline
from speech.transcribe.options import Options
from speech.transcribe.speakers.labelling import Labeller

_SHORT_S = 30  # a longer recording is background work, so a spoken command never waits for a film
# Long recordings at once. Each holds minutes of encoded audio, and one alone can fill a CPU.
_CPU_LONG, _GPU_LONG = 1, 4
# A recording this short is likely a command that someone has just spoken, so it goes ahead with
# live speech. Only one may at a time, or a folder of them would hold that speech up.
_COMMAND_S = 5


@dataclass(frozen=True)
class Progress:
    done_s: float
    total_s: float | None


Update = Progress | Segment | Transcript
_OnUpdate = Callable[[Update], object]


class Transcriber:
    """`defaults` are keywords of `Options.of`."""

    def __init__(
        self,
        engine: Engine[Any],
        name: str,
        defaults: Mapping[str, Any],
        limits: Limits,
        speaker_model: str | None = None,
    ) -> None:
        self.engine, self.name, self.limits = engine, name, limits
        self.places = ConcurrencyLimit(limits.queue, "recordings")
        self._commands = ConcurrencyLimit(1, "commands")
        self.drain, self.monitor = Drain(), Monitor()
        self.live = Live(engine, limits.live, self.places, self.monitor)
        self.monitor.recordings.set_function(self.places.in_use)
        self.monitor.sessions.set_function(self.live.places.in_use)
        self._defaults, self._speaker_model = defaults, speaker_model
        # These threads read and check, and wait for the scheduler.
        self._threads = ThreadPoolExecutor(limits.queue, "speech-request")
        count = _CPU_LONG if engine.device.type == "cpu" else _GPU_LONG
        self._background = ThreadPoolExecutor(count, "speech-long-request", lower_priority)
        # They wait here, since the pool's own queue would keep the file of a client that has left.
        self._long_turns = asyncio.Semaphore(count)
        self._readers = ThreadPoolExecutor(limits.queue, "speech-read-through", lower_priority)
        self.options()

    def warm_up(self) -> None:
        """Load now what the first client would otherwise wait for."""
        ScheduledEngine(self.engine).warm_up(self.options(initial_prompt="Hello.").decoding)

    def options(self, hotwords: Sequence[str] = (), **given: Any) -> Options:
        """The server's own, with what a client has set."""
        changes = {name: value for name, value in given.items() if value}
        if prompt := changes.pop("initial_prompt", None):
            # OpenAI's clients send the whole transcript so far, and expect its end to be used.
            changes |= {"initial_prompt": self.engine.prompt_tail(prompt), "optional_prompt": True}
            if not self.engine.capabilities.prompts:
                hotwords = [*hotwords, *filter(self._can_favour, rare_words(prompt))]
        if "speakers" in changes:
            changes["speaker_model"] = self._speaker_model
        changes["hotwords"] = [*listed(self._defaults.get("hotwords")), *hotwords]
        options = Options.of(**{**self._defaults, **changes})
        return replace(options, decoding=self.engine.resolve(options.decoding))

    def _can_favour(self, word: str) -> bool:
        try:
            self.engine.resolve(Decoding(hotwords=[word]))
        except SpeechError:
            return False
        return True

    async def transcribe(
        self, upload: Upload, options: Options, on_update: _OnUpdate | None = None
    ) -> Transcript:
        """Cancelling this stops the work."""
        loop, cancel = asyncio.get_running_loop(), threading.Event()
        held, waiting = contextlib.AsyncExitStack(), contextlib.ExitStack()

        def hand_on(update: Update) -> None:
            if isinstance(update, Progress) and update.done_s:
                waiting.close()
            if on_update:
                on_update(update)

        def from_thread(update: Update) -> None:
            loop.call_soon_threadsafe(hand_on, update)

        try:
            async with self.drain.cut_off(), held:
                held.enter_context(waiting).enter_context(self.monitor.waiting())
                stated_s = await loop.run_in_executor(self._threads, upload.measure)
                self.limits.check_duration(stated_s)
                hand_on(Progress(0, stated_s))
                model, threads = ScheduledEngine(self.engine, cancel=cancel), self._threads
                if options.speakers.voices:  # heard now, so that a bad one is not queued
                    hear = functools.partial(Labeller, options.speakers, model, apart=False)
                    await loop.run_in_executor(threads, hear)
                if stated_s > _SHORT_S:
                    model.urgency, threads = Urgency.BACKGROUND, self._background
                    await held.enter_async_context(self._long_turns)
                elif stated_s <= _COMMAND_S and self._commands.any_free:
                    model.urgency = Urgency.LIVE
                    held.enter_context(self._commands.taken())
                transcript = await loop.run_in_executor(
                    threads, _run, model, upload, options, from_thread, bool(on_update)
                )
        except AudioError:
            self.limits.check_duration(upload.duration_s)
            raise
        finally:
            cancel.set()
        self.monitor.count_audio(transcript.duration)
        current_request().warnings += [notice.code for notice in upload.warnings]
        return transcript

    async def read_through(self, upload: Upload) -> list[Notice]:
        """What is wrong with a recording, found in a small part of the time to transcribe it."""
        loop, cancel = asyncio.get_running_loop(), threading.Event()
        try:
            return await loop.run_in_executor(self._readers, upload.read_through, cancel)
        finally:
            cancel.set()

    async def follow(self, upload: Upload, options: Options) -> AsyncIterator[Update]:
        """A first `Progress` once the file has been opened, and the `Transcript` last."""
        updates: asyncio.Queue[Update | None] = asyncio.Queue()
        work = asyncio.create_task(self.transcribe(upload, options, updates.put_nowait))
        work.add_done_callback(lambda _: updates.put_nowait(None))
        try:
            while update := await updates.get():
                yield update
            yield work.result()
        finally:
            work.cancel()


def _run(
    model: ScheduledEngine, upload: Upload, options: Options, on_update: _OnUpdate, prompt: bool
) -> Transcript:
    def progress(done_s: float, total_s: float | None) -> None:
        if upload.duration_s > _SHORT_S:  # whatever its header said
            model.urgency = Urgency.BACKGROUND
        on_update(Progress(done_s, total_s))

    transcription = next(pipeline.run(model, [upload], options, progress, prompt=prompt))
    for segment in transcription:
        on_update(segment)
    return transcription.result()
