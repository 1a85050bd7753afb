"""The queue before the model."""

import asyncio
import collections
import contextlib
import logging
import os
import sys
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass, field, replace
from typing import Any

from speech.engines.engine import Engine
from speech.engines.options import Options
from speech.errors import AudioError
from speech.formats.segments import Segment
from speech.formats.transcript import Transcript
from speech.serve.limits import Limits, Places
from speech.serve.live import Live
from speech.serve.upload import Upload
from speech.transcribe.recognizer import Recognizer

_SHORT_BATCH = 8  # more shares the decoder's passes further, and keeps the first one waiting
_LONG_NICENESS = 10  # so that live sessions, wakes and commands come first on a busy machine

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Progress:
    done_s: float
    total_s: float | None


Update = Progress | Segment | Transcript
_Tell = Callable[[Update], object]


@dataclass(eq=False)
class _Request:
    upload: Upload
    options: Options
    tell: _Tell
    result: Future[Transcript] = field(default_factory=Future)


class Transcriber:
    """Short recordings have a thread of their own, so a spoken command never waits for a film."""

    def __init__(
        self,
        engine: Engine[Any],
        name: str,
        defaults: Options,
        limits: Limits,
        speaker_model: str | None = None,
    ) -> None:
        self.engine, self.name, self.limits = engine, name, limits
        self.places = Places(limits.queue, "recordings")
        self.live = Live(Recognizer(engine), limits.live)
        self._defaults, self._speaker_model = defaults, speaker_model
        engine.resolve(defaults)
        self._queues = {
            True: _Queue(engine, _SHORT_BATCH),
            False: _Queue(engine, 1, _LONG_NICENESS),
        }

    def options(self, hotwords: Sequence[str] = (), **given: Any) -> Options:
        """The server's own, with what a client has set."""
        changes = {name: value for name, value in given.items() if value}
        # OpenAI's clients send the whole transcript so far, and expect its end to be used.
        if "initial_prompt" in changes:
            if not self.engine.capabilities.prompts:
                _log.warning("a client's prompt was ignored: only Whisper can follow one")
            changes["initial_prompt"] = self.engine.prompt_tail(changes["initial_prompt"])
        if "speakers" in changes:
            changes["speaker_model"] = self._speaker_model
        both = (*self._defaults.hotwords, *hotwords)
        return self.engine.resolve(replace(self._defaults, hotwords=both, **changes))

    async def transcribe(
        self, upload: Upload, options: Options, tell: _Tell = lambda update: None
    ) -> Transcript:
        """Cancelling this stops the work."""
        try:
            queue = self._queues[await asyncio.to_thread(upload.is_short)]
            tell(Progress(0, upload.stated_s))
            return await asyncio.wrap_future(queue.add(_Request(upload, options, tell)))
        except AudioError:
            self.limits.check_duration(upload.duration_s)
            raise
        except asyncio.CancelledError:
            upload.abandoned = True
            raise

    async def follow(self, upload: Upload, options: Options) -> AsyncIterator[Update]:
        """A first `Progress` once the file has been opened, and the `Transcript` last."""
        updates: asyncio.Queue[Update | None] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def tell(update: Update) -> None:
            loop.call_soon_threadsafe(updates.put_nowait, update)

        upload.arrives = True  # which makes the rounds short, as for any text that is awaited
        work = asyncio.create_task(self.transcribe(upload, options, tell))
        work.add_done_callback(lambda _: updates.put_nowait(None))
        try:
            while update := await updates.get():
                yield update
            yield work.result()
        finally:
            work.cancel()

    def close(self) -> None:
        for queue in self._queues.values():
            queue.close()


class _Queue:
    """A thread that takes requests in order, with any later ones that can share their batch."""

    def __init__(self, engine: Engine[Any], batch_size: int, niceness: int = 0) -> None:
        self._recognizer, self._batch_size, self._open = Recognizer(engine), batch_size, True
        self._waiting: collections.deque[_Request] = collections.deque()
        self._changed = threading.Condition()
        threading.Thread(None, self._work, "speech-transcriber", [niceness], daemon=True).start()

    def add(self, request: _Request) -> Future[Transcript]:
        with self._changed:
            self._waiting.append(request)
            self._changed.notify()
        request.result.add_done_callback(self._forget)
        return request.result

    def close(self) -> None:
        with self._changed:
            self._open = False
            self._changed.notify()

    def _forget(self, result: Future[Transcript]) -> None:
        with self._changed:
            self._waiting = collections.deque(r for r in self._waiting if r.result is not result)

    def _work(self, niceness: int) -> None:
        if sys.platform == "linux":  # where it applies to this thread and those that it starts
            os.nice(niceness)
        while self._open:
            self._run(self._next())

    def _next(self) -> list[_Request]:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or not self._open)
            alike = [r for r in self._waiting if r.options == self._waiting[0].options]
            for request in alike[: self._batch_size]:
                self._waiting.remove(request)
        return alike[: self._batch_size]

    def _run(self, batch: list[_Request]) -> None:
        if not batch:
            return
        cancel = threading.Event()

        def cancel_if_all_left(_: object) -> None:
            if all(request.result.done() for request in batch):
                cancel.set()

        def progress(done_s: float, total_s: float | None) -> None:
            request.tell(Progress(done_s, total_s))  # the one whose segments are being taken

        for request in batch:
            request.result.add_done_callback(cancel_if_all_left)
        try:
            uploads, options = [r.upload for r in batch], replace(batch[0].options, cancel=cancel)
            transcriptions = self._recognizer.stream_many(
                uploads, progress=progress, **options.keywords()
            )
            for request, transcription in zip(batch, transcriptions, strict=False):
                try:
                    for segment in transcription:
                        request.tell(segment)
                    _settle(request, transcription.result())
                except AudioError as error:
                    _settle(request, AudioError(str(error)))
        except Exception as error:  # the thread must outlive any one request
            for request in batch:
                _settle(request, error)


def _settle(request: _Request, outcome: Transcript | Exception) -> None:
    with contextlib.suppress(InvalidStateError):  # its client has left, or has had its answer
        if isinstance(outcome, Exception):
            request.result.set_exception(outcome)
        else:
            for warning in outcome.warnings:  # most of the answers' formats have no place for one
                _log.warning("%s", warning)
            request.result.set_result(outcome)
