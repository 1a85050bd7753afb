"""Transcribing one Wyoming stream: live if it is being spoken, and whole if it is a recording."""

import asyncio
import contextlib
import tempfile
import time
import wave
from collections.abc import AsyncIterator, Awaitable, Callable

from wyoming import asr
from wyoming.audio import AudioChunk
from wyoming.event import Eventable

from speech.formats.events import Final, Partial
from speech.serve.live import LiveStream, LiveUpdate
from speech.serve.transcriber import Transcriber
from speech.serve.upload import Upload
from speech.serve.wyoming_events import samples_in
from speech.transcribe.options import Options

# A stream that is still arriving after the first of these, with no more audio than the second, is
# being spoken. A recording gains nothing from a live session, and would lose its place in a batch.
_SPOKEN_AFTER_S, _SPOKEN_AUDIO_S = 0.5, 10


class AsrStream:
    def __init__(
        self,
        transcriber: Transcriber,
        options: Options,
        send: Callable[[Eventable], Awaitable[None]],
        transport: asyncio.WriteTransport,
    ) -> None:
        self._transcriber, self._live, self._options = transcriber, transcriber.live, options
        self._send, self._transport = send, transport
        self._held, self._began = contextlib.AsyncExitStack(), time.monotonic()
        self._early: list[AudioChunk] = []  # kept while the stream may yet go live
        self._sound: wave.Wave_write | None = None
        self._stream: LiveStream | None = None
        self._size = self._size_when_shown = 0  # of the audio, in bytes
        self._final = self._tentative = self._shown = ""
        self._announced = self._queued = False

    @contextlib.asynccontextmanager
    async def opened(self, *, announce: bool) -> AsyncIterator[None]:
        """Without `announce`, a recording gets a transcript alone, as simple clients expect."""
        drain = self._transcriber.drain
        with drain.holding(), tempfile.TemporaryFile() as self._file:
            async with drain.cut_off(), self._held:
                if announce:
                    await self._announce()
                yield

    async def feed(self, chunk: AudioChunk) -> None:
        self._size += len(chunk.audio)
        duration_s = self._size / (chunk.rate * chunk.width * chunk.channels)
        self._transcriber.limits.check_size(self._size)
        self._transcriber.limits.check_duration(duration_s)
        if self._stream:
            await self._stream.feed(samples_in(chunk))
            return
        self._record(chunk)
        if duration_s > _SPOKEN_AUDIO_S:
            self._join_queue()
        elif chunk.audio:
            self._early.append(chunk)
            lasted_s = min(duration_s, time.monotonic() - self._began)
            if lasted_s >= _SPOKEN_AFTER_S and self._live.places.any_free:
                await self._go_live(chunk.rate)

    async def finish(self) -> None:
        if self._stream:
            await self._stream.finish()
        elif self._sound and self._size:
            self._join_queue()
            self._sound.close()
            upload = Upload(self._file, self._transcriber.limits)
            self._final = (await self._transcriber.transcribe(upload, self._options)).text
        await self._held.aclose()
        await self._show(self._final.strip())
        await self._send(
            asr.Transcript(self._final.strip(), language=self._options.decoding.language)
        )
        if self._announced:
            await self._send(asr.TranscriptStop())

    def _join_queue(self) -> None:
        """Only once it is known to be a recording, so that a full queue refuses no one's speech."""
        if not self._queued:
            self._held.enter_context(self._transcriber.places.taken())
            self._queued = True

    def _record(self, chunk: AudioChunk) -> None:
        if not self._sound:
            self._sound = self._held.enter_context(wave.open(self._file, "wb"))  # noqa: SIM115
            self._sound.setparams((chunk.channels, chunk.width, chunk.rate, 0, "NONE", ""))
        self._sound.writeframesraw(chunk.audio)

    async def _go_live(self, rate: int) -> None:
        self._held.enter_context(self._live.places.taken())
        opening = self._live.stream(rate, self._options, self._on_update)
        self._stream = await self._held.enter_async_context(opening)
        await self._announce()
        for chunk in self._early:
            await self._stream.feed(samples_in(chunk))

    async def _announce(self) -> None:
        if not self._announced:
            self._announced = True
            await self._send(asr.TranscriptStart(language=self._options.decoding.language))

    async def _on_update(self, update: LiveUpdate) -> None:
        for event in update.events:
            self._final += event.text if isinstance(event, Final) else ""
            self._tentative = event.text if isinstance(event, Partial) else ""
        # Each chunk repeats all the text. So a client that is not reading gets none, and in a long
        # stream they are spaced to take no more bytes than the audio.
        is_due = len(self._final) <= self._size - self._size_when_shown
        if is_due and not self._transport.get_write_buffer_size():
            await self._show(f"{self._final}{self._tentative}".strip())

    async def _show(self, text: str) -> None:
        if self._announced and text != self._shown:
            self._shown, self._size_when_shown = text, self._size
            await self._send(asr.TranscriptChunk(text))
