"""Speech to text and wake detection over Wyoming, the protocol of Home Assistant."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import Any

from wyoming import asr, info, wake
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Eventable, async_write_event
from wyoming.ping import Ping, Pong

from speech import __version__
from speech.errors import SpeechError
from speech.notices import Notice
from speech.serve import limits
from speech.serve.connections import Connections
from speech.serve.transcriber import Transcriber
from speech.serve.waking import Waking
from speech.serve.wyoming_events import checked_shape, read_message, samples_in
from speech.serve.wyoming_transcription import AsrStream
from speech.wake.events import Event, Wake


def describe(transcriber: Transcriber, waking: Waking) -> info.Info:
    def about(name: str, description: str) -> dict[str, Any]:
        credit = info.Attribution(name="speech", url="")
        facts = {"installed": True, "version": __version__, "attribution": credit}
        return facts | {"name": name, "description": description}

    name, languages = transcriber.name, list(transcriber.engine.capabilities.languages)
    model = info.AsrModel(languages=languages, **about(name, name))
    phrases = [info.WakeModel(languages=["en"], phrase=p, **about(p, p)) for p in waking.phrases]
    wakers = [info.WakeProgram(models=phrases, **about("speech", "Typed wake phrases"))]
    program = info.AsrProgram(
        models=[model], supports_transcript_streaming=True, **about("speech", "Speech to text")
    )
    return info.Info(asr=[program], wake=wakers if phrases else [])


class Conversation:
    """One connection. A stream is transcribed unless the last request before it was to detect."""

    def __init__(
        self,
        transcriber: Transcriber,
        waking: Waking,
        port: Connections,
        writer: asyncio.StreamWriter,
    ) -> None:
        self._transcriber, self._waking = transcriber, waking
        self._port, self._writer = port, writer
        self._messages: asyncio.Queue[Eventable] = asyncio.Queue(4)
        self._held: Eventable | None = None  # read, and not yet handled
        self._described = False

    async def run(self, reader: asyncio.StreamReader) -> None:
        try:
            with contextlib.suppress(OSError, EOFError):
                try:
                    await self._converse(reader)
                except SpeechError as error:
                    await self._refuse(error, reader)
        finally:
            self._port.unmark(self._writer.transport)
            self._writer.transport.abort()

    async def _converse(self, reader: asyncio.StreamReader) -> None:
        """Reading goes on beside the work, so that the work stops if the client leaves."""
        tasks = [asyncio.create_task(self._read(reader)), asyncio.create_task(self._answer())]
        try:
            (first, *_), _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            first.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _refuse(self, error: SpeechError, reader: asyncio.StreamReader) -> None:
        """Older versions of Home Assistant pass over an error, and wait until the connection ends.

        They read only after sending all their audio. Closing with some of it unread would reset
        the connection, and the error could be lost.
        """
        self._port.mark_idle(self._writer.transport)
        await self._send(Error(str(error), limits.as_refusal(error).code))
        self._writer.write_eof()
        while await reader.read(1 << 16):
            pass

    async def _read(self, reader: asyncio.StreamReader) -> None:
        while message := await read_message(reader):
            await self._messages.put(message)

    async def _answer(self) -> None:
        request: asr.Transcribe | wake.Detect = asr.Transcribe()
        while True:
            self._port.mark_idle(self._writer.transport)
            message = await self._next()
            if isinstance(message, asr.Transcribe | wake.Detect):
                request = message
            elif isinstance(message, AudioStart | AudioChunk | AudioStop):
                self._port.unmark(self._writer.transport)
                self._held = None if isinstance(message, AudioStart) else message
                if isinstance(request, wake.Detect):
                    with self._recorded("wyoming/detect"):
                        await self._detect(request)
                else:
                    with self._recorded("wyoming/transcribe"):
                        await self._transcribe(request)
                    request = asr.Transcribe()

    @contextlib.contextmanager
    def _recorded(self, route: str) -> Iterator[None]:
        """A stream is logged and counted as a request, with the status that HTTP would give it."""
        with self._transcriber.monitor.request(method="") as record:
            record.route = route
            try:
                self._transcriber.drain.check()
                yield
            except SpeechError as error:
                refusal = limits.as_refusal(error)
                record.status, record.error = refusal.status, refusal.code
                raise
            record.status = 200

    async def _next(self) -> Eventable:
        """Questions are answered here, since they may come in the middle of a stream."""
        message, self._held = self._held or await self._messages.get(), None
        if isinstance(message, info.Describe):
            self._described = True
            await self._send(describe(self._transcriber, self._waking))
        elif isinstance(message, Ping):
            await self._send(Pong(message.text))
        return message

    async def _chunks(self) -> AsyncIterator[AudioChunk]:
        """A stream ends at its stop, or when the client starts over."""
        shape, floor = None, limits.RateFloor()
        while True:
            async with floor.waiting():
                message = await self._next()
            if isinstance(message, AudioStart | asr.Transcribe | wake.Detect):
                self._held = message
            if self._held or isinstance(message, AudioStop):
                return
            if isinstance(message, AudioChunk):
                floor.count(len(message.audio))
                shape = shape or checked_shape(message)
                if checked_shape(message) != shape:
                    raise SpeechError("the format of the audio changed within a stream")
                yield message

    async def _transcribe(self, request: asr.Transcribe) -> None:
        options = await asyncio.to_thread(
            self._transcriber.options, _hotwords(request), language=request.language
        )
        transcription = AsrStream(self._transcriber, options, self._send, self._writer.transport)
        async with transcription.opened(announce=self._described):
            async for chunk in self._chunks():
                await transcription.feed(chunk)
            if not self._held:  # or the client has started over
                await transcription.finish()

    async def _detect(self, request: wake.Detect) -> None:
        known, asked, woke = self._waking.phrases, request.names or [], False
        if not known:
            raise SpeechError("the server has no wake phrase; start it with --wake")
        wanted = [phrase for phrase in known if phrase in asked]
        # Home Assistant remembers a name after the server's phrases have changed, and discards a
        # detection under any other.
        alias = asked[0] if asked and not wanted else None
        if unknown := next((name for name in asked if name not in known), None):
            message = f"there is no wake phrase {unknown!r:.100}; listening for {wanted or known}"
            Notice("unknown_phrase", message).log()
        chunks = self._chunks()
        if chunk := await anext(chunks, None):
            start_ms = chunk.timestamp or 0

            async def send(event: Event) -> None:
                nonlocal woke
                assert isinstance(event, Wake)
                woke, time_ms = True, start_ms + round(1000 * event.time)
                await self._send(wake.Detection(alias or event.phrase, time_ms))

            async with self._waking.stream(wanted or known, chunk.rate, send) as feed:
                while chunk:
                    await feed(samples_in(chunk))
                    chunk = await anext(chunks, None)
        if not woke and not self._held:
            await self._send(wake.NotDetected())

    async def _send(self, message: Eventable) -> None:
        async with asyncio.timeout(limits.IDLE_S):  # for a client that has stopped reading
            await async_write_event(message.event(), self._writer)


def _hotwords(request: asr.Transcribe) -> list[str]:
    """Names outrank terms. A home with too many of them must still be heard."""
    given = [*(request.transcript_names or ()), *(request.transcript_terms or ())]
    kept = limits.fitting_hotwords(given)
    if len(kept) < len(given):
        message = f"only the first {len(kept)} of {len(given)} names and terms are used"
        Notice("too_many_hotwords", message).log()
    return kept
