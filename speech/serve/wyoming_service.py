"""Speech to text and wake detection over Wyoming, the protocol of Home Assistant."""

import asyncio
import contextlib
import tempfile
import wave
from collections.abc import AsyncIterator
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from wyoming import asr, info, wake
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event, Eventable, async_read_event, async_write_event
from wyoming.ping import Ping, Pong

from speech import __version__
from speech.audio.reading import MAX_CHANNELS, MAX_RATE, MIN_RATE
from speech.errors import SpeechError
from speech.serve.limits import IDLE_S, as_refusal
from speech.serve.transcriber import Transcriber
from speech.serve.upload import Upload
from speech.serve.waking import Waking
from speech.wake.events import Command, Wake

_LARGEST_EVENT = 16 << 20


def describe(transcriber: Transcriber, waking: Waking) -> info.Info:
    def about(name: str, description: str) -> dict[str, Any]:
        credit = info.Attribution(name="speech", url="")
        facts = {"installed": True, "version": __version__, "attribution": credit}
        return facts | {"name": name, "description": description}

    name, languages = transcriber.name, list(transcriber.engine.capabilities.languages)
    model = info.AsrModel(languages=languages, **about(name, name))
    phrases = [info.WakeModel(languages=["en"], phrase=p, **about(p, p)) for p in waking.phrases]
    wakers = [info.WakeProgram(models=phrases, **about("speech", "Typed wake phrases"))]
    return info.Info(
        asr=[info.AsrProgram(models=[model], **about("speech", "Speech to text"))],
        wake=wakers if phrases else [],
    )


class _LimitedReader:
    """The library reads as many bytes as an event's header claims."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader, self.readline = reader, reader.readline

    async def readexactly(self, size: int) -> bytes:
        if size > _LARGEST_EVENT:
            raise SpeechError(f"an event may have at most {_LARGEST_EVENT >> 20} MB")
        return await self._reader.readexactly(size)


class Conversation:
    """One connection. A stream is transcribed unless the last request before it was to detect."""

    def __init__(
        self, transcriber: Transcriber, waking: Waking, writer: asyncio.StreamWriter
    ) -> None:
        self._transcriber, self._waking, self._writer = transcriber, waking, writer
        self._events: asyncio.Queue[Event] = asyncio.Queue(4)
        self._request = asr.Transcribe().event()
        self._held: Event | None = None  # read, and not yet handled
        self._streaming = False
        self.transcribing = False

    async def run(self, reader: asyncio.StreamReader) -> None:
        """Reading goes on beside the work, so that the work stops if the client leaves."""
        tasks = [asyncio.create_task(self._read(reader)), asyncio.create_task(self._answer())]
        try:
            (first, *_), _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            with contextlib.suppress(OSError, EOFError):
                first.result()
        finally:
            for task in tasks:
                task.cancel()
            self._writer.close()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _read(self, reader: asyncio.StreamReader) -> None:
        limited = cast(asyncio.StreamReader, _LimitedReader(reader))
        try:
            while event := await async_read_event(limited):
                await self._events.put(event)
        except (SpeechError, AttributeError, KeyError, TypeError) as error:
            await self._refuse(error)

    async def _answer(self) -> None:
        while True:
            event = await self._next()
            try:
                if asr.Transcribe.is_type(event.type) or wake.Detect.is_type(event.type):
                    self._request = event
                elif event.type.startswith("audio-"):
                    self._streaming = True
                    self._held = None if AudioStart.is_type(event.type) else event
                    self.transcribing = not wake.Detect.is_type(self._request.type)
                    try:
                        await (self._transcribe() if self.transcribing else self._detect())
                    finally:
                        self.transcribing = False
            except (SpeechError, AttributeError, KeyError, TypeError, ValueError) as error:
                await self._refuse(error)
                while self._streaming:
                    self._is_end(await self._next())

    async def _next(self) -> Event:
        """Questions are answered here, since they may come in the middle of a stream."""
        while True:
            event, self._held = self._held or await self._events.get(), None
            if info.Describe.is_type(event.type):
                await self._send(describe(self._transcriber, self._waking))
            elif Ping.is_type(event.type) and isinstance(event.data, dict):
                await self._send(Pong(Ping.from_event(event).text))
            elif isinstance(event.type, str):
                return event

    def _is_end(self, event: Event) -> bool:
        """A stream ends at its stop, or when the client starts over."""
        if any(kind.is_type(event.type) for kind in (AudioStart, asr.Transcribe, wake.Detect)):
            self._held = event
        self._streaming = not (self._held or AudioStop.is_type(event.type))
        return not self._streaming

    async def _chunks(self) -> AsyncIterator[AudioChunk]:
        shape = None
        while True:
            try:
                # Python 3.11's `wait_for` can swallow the cancellation for a client that has left.
                async with asyncio.timeout(IDLE_S):
                    event = await self._next()
            except TimeoutError:
                # A microphone that was muted is listened to again. Half a recording is no use.
                self._streaming = self.transcribing
                raise SpeechError(f"no audio came for {IDLE_S} s") from None
            if self._is_end(event):
                return
            if AudioChunk.is_type(event.type):
                chunk = AudioChunk.from_event(event)
                shape = shape or _checked_shape(chunk)
                if _checked_shape(chunk) != shape:
                    raise SpeechError("the format of the audio changed within a stream")
                yield chunk

    async def _transcribe(self) -> None:
        transcriber, request = self._transcriber, asr.Transcribe.from_event(self._request)
        self._request = asr.Transcribe().event()
        names = [*(request.transcript_names or ()), *(request.transcript_terms or ())]
        options, text = transcriber.options(names, language=request.language), ""
        with transcriber.places.taken(), tempfile.TemporaryFile() as file:
            chunks = self._chunks()
            if chunk := await anext(chunks, None):
                with wave.open(file, "wb") as sound:
                    sound.setparams((chunk.channels, chunk.width, chunk.rate, 0, "NONE", ""))
                    while chunk:
                        sound.writeframesraw(chunk.audio)
                        transcriber.limits.check_size(file.tell())
                        transcriber.limits.check_duration(sound.tell() / chunk.rate)
                        chunk = await anext(chunks, None)
                if self._held:  # the client started over
                    return
                if sound.tell():
                    upload = Upload(file, transcriber.limits)
                    text = (await transcriber.transcribe(upload, options)).text
        if not self._held:
            await self._send(asr.Transcript(text, language=options.language))

    async def _detect(self) -> None:
        known, woke = self._waking.phrases, False
        if not known:
            raise SpeechError("the server has no wake phrase; start it with --wake")
        # Home Assistant remembers a name after the server's phrases have changed.
        asked = wake.Detect.from_event(self._request).names or ()
        wanted = [phrase for phrase in known if phrase in asked] or known
        chunks = self._chunks()
        if chunk := await anext(chunks, None):
            start_ms = chunk.timestamp or 0

            async def tell(event: Wake | Command) -> None:
                nonlocal woke
                assert isinstance(event, Wake)
                woke = True
                await self._send(wake.Detection(event.phrase, start_ms + round(1000 * event.time)))

            async with self._waking.stream(wanted, chunk.rate, tell) as feed:
                while chunk:
                    await feed(_samples(chunk))
                    chunk = await anext(chunks, None)
        if not woke and not self._held:
            await self._send(wake.NotDetected())

    async def _send(self, message: Eventable) -> None:
        await async_write_event(message.event(), self._writer)

    async def _refuse(self, error: Exception) -> None:
        if not isinstance(error, SpeechError):
            error = SpeechError(f"an event is malformed: {error!r}")
        await self._send(Error(str(error), as_refusal(error).code))


def _checked_shape(chunk: AudioChunk) -> tuple[int, int, int]:
    if not (
        MIN_RATE <= chunk.rate <= MAX_RATE
        and chunk.width in (1, 2, 3, 4)
        and 1 <= chunk.channels <= MAX_CHANNELS
        and len(chunk.audio) % (chunk.width * chunk.channels) == 0
    ):
        raise SpeechError(
            f"cannot read {len(chunk.audio)} bytes as {chunk.channels} channels of "
            f"{chunk.width}-byte samples at {chunk.rate} Hz"
        )
    return chunk.rate, chunk.width, chunk.channels


def _samples(chunk: AudioChunk) -> NDArray[Any]:
    """PCM as in a WAV file: single bytes are unsigned. Two bytes of a longer sample are enough."""
    samples = np.frombuffer(chunk.audio, np.uint8).reshape(-1, chunk.channels, chunk.width)
    return (samples if chunk.width == 1 else samples[..., -2:].copy().view("<i2"))[..., 0]
