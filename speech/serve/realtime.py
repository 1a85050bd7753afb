"""OpenAI's realtime API, for transcription sessions.

An item is the text of one turn. A turn ends at a commit, and with turn detection, at a pause.
LiveKit gives up for good at an `error` event, and reconnects after a close. So only a client's own
mistake gets that event.
"""

import asyncio
import contextlib
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from speech.errors import SpeechError
from speech.formats.events import Final
from speech.formats.segments import Word, joined
from speech.serve import realtime_events as events
from speech.serve.limits import RateFloor, RefusedError
from speech.serve.live import LiveStream, LiveUpdate
from speech.serve.monitoring import current_request
from speech.serve.openai_answers import languages, logprobs
from speech.serve.openai_options import options_for
from speech.serve.receiving import next_message, parsed
from speech.serve.replies import error_entry
from speech.serve.transcriber import Transcriber

_IDLE_S = 3600.0  # as long as OpenAI's sessions last, since a muted client sends nothing
_POLL_S = 0.25  # between looks at whether the server is stopping
_CAUGHT_UP_S = 0.3  # of audio that may be unheard when a session is taken to be silent
_LAST_TURN_S = 2.0  # for the words of a turn that outlasts the drain
_CLOSE_CODES = {408: 1001, 429: 1013, 503: 1012}  # going away, try again later, service restart
_PREFIX_S = 0.3  # of a turn, before its speech
_BUFFER, _TRANSCRIPTION = "input_audio_buffer", "conversation.item.input_audio_transcription"


def _new_id(kind: str) -> str:
    return f"{kind}_{uuid.uuid4().hex}"


@dataclass
class _Item:
    """Times are seconds of audio since the connection began."""

    start_s: float
    previous_id: str | None = None
    id: str = field(default_factory=lambda: _new_id("item"))
    words: list[Word] = field(default_factory=list)
    languages: list[str | None] = field(default_factory=list)
    spoken_s: float | None = None  # the end of its speech so far


class Realtime:
    """One connection, which holds a live session's place for as long as it is open."""

    def __init__(self, socket: WebSocket, transcriber: Transcriber) -> None:
        self._socket, self._transcriber, self._id = socket, transcriber, _new_id("sess")
        self._input, self._options = events.Input(), transcriber.options()
        self._include: events.Include = None
        self._held = contextlib.AsyncExitStack()
        self._stream: LiveStream | None = None
        self._item, self._half_sample = _Item(0), b""
        self._received_s = self._committed_s = self._stream_start_s = self._quiet_s = 0.0

    async def run(self) -> None:
        drain = self._transcriber.drain
        with drain.holding(), contextlib.suppress(WebSocketDisconnect):
            await self._socket.accept()
            try:
                with self._transcriber.live.places.taken():
                    async with drain.cut_off(_LAST_TURN_S), self._held:
                        await self._send_session("session.created")
                        await self._converse()
            except RefusedError as refusal:
                current_request().error = refusal.code
                await self._socket.close(_CLOSE_CODES[refusal.status], str(refusal))

    async def _converse(self) -> None:
        """A server that is stopping hangs up between turns, or else ends the turn itself."""
        drain, floor = self._transcriber.drain, RateFloor(_IDLE_S)
        while not (drain.over or (drain.begun and self._is_between_turns())):
            try:
                async with asyncio.timeout(_POLL_S):
                    text = await next_message(self._socket, floor)
            except TimeoutError:
                continue
            await self._answer(text)
        await self._end_stream(keep=True)
        if self._item.spoken_s is not None:
            await self._complete(self._received_s)
        drain.check()

    def _is_between_turns(self) -> bool:
        is_quiet = not self._stream or self._received_s - self._quiet_s < _CAUGHT_UP_S
        return is_quiet and self._item.spoken_s is None

    async def _answer(self, text: bytes | str) -> None:
        """A bad event gets an error, and changes nothing."""
        event_id = None
        try:
            event_id = parsed(events.Labelled, text).event_id
            await self._handle(parsed(events.ClientEvent, text))
        except SpeechError as error:
            await self._send("error", error=error_entry(error) | {"event_id": event_id})

    async def _handle(self, event: events.ClientEvent) -> None:
        match event.type:
            case "session.update":
                await self._update(event.session)
            case "input_audio_buffer.append":
                await self._append(event.audio)
            case "input_audio_buffer.commit":
                await self._commit()
            case "input_audio_buffer.clear":
                await self._end_stream(keep=False)
                self._committed_s = self._received_s
                self._item = _Item(self._received_s, self._item.previous_id)
                await self._send(f"{_BUFFER}.cleared")

    async def _update(self, session: events.Session) -> None:
        settings = self._input.updated(session.audio.input)
        wanted = settings.transcription or events.TranscriptionSettings()
        options = await asyncio.to_thread(
            options_for,
            self._transcriber,
            keywords=wanted.keywords or (),
            languages=[wanted.language or "", *(wanted.languages or ())],
            prompt=wanted.prompt or "",
        )
        if (options, settings.format) != (self._options, self._input.format):
            await self._end_stream(keep=True)
        self._input, self._options = settings, options
        if "include" in session.model_fields_set:
            self._include = session.include
        await self._send_session("session.updated")

    async def _append(self, audio: bytes) -> None:
        rate = self._input.format.rate
        samples, self._half_sample = self._input.format.decode(self._half_sample + audio)
        if not self._stream:
            opening = self._transcriber.live.stream(rate, self._options, self._on_update)
            self._stream = await self._held.enter_async_context(opening)
            self._stream_start_s = self._quiet_s = self._received_s
        self._received_s += len(samples) / rate
        await self._stream.feed(samples)

    async def _commit(self) -> None:
        if self._committed_s == self._received_s:
            raise RefusedError(400, f"{_BUFFER}_commit_empty", "there is no audio to commit")
        item, self._committed_s = self._item, self._received_s
        await self._end_stream(keep=True)
        # Audio that came faster than it was heard may have just been completed at its last pause.
        if self._item is item or self._item.spoken_s is not None:
            await self._complete(self._received_s)

    async def _end_stream(self, *, keep: bool) -> None:
        stream, self._stream, self._half_sample = self._stream, None, b""
        if stream and keep:
            await stream.finish()
        await self._held.aclose()

    async def _on_update(self, update: LiveUpdate) -> None:
        """A delta cannot be taken back, so only final words are sent."""
        for event in update.events:
            if isinstance(event, Final):
                await self._add(event, update.language)
            elif event.text:
                await self._begin(self._quiet_s)
        if not update.speaking:
            self._quiet_s = self._stream_start_s + update.until_s
            await self._end_at_pause(self._quiet_s)

    async def _add(self, final: Final, language: str | None) -> None:
        start_s = self._stream_start_s + final.start
        if self._item.words:  # a backlog is heard at once, so its pauses show only between words
            await self._end_at_pause(start_s)
        await self._begin(start_s)
        item = self._item
        delta = final.text if joined(item.words) else final.text.lstrip()
        item.words += final.words
        item.languages.append(language)
        item.spoken_s = self._stream_start_s + final.end
        await self._send_words("delta", final.words, delta=delta)

    async def _begin(self, start_s: float) -> None:
        if self._input.turn_detection and (item := self._item).spoken_s is None:
            item.start_s = item.spoken_s = max(item.start_s, start_s - _PREFIX_S)
            start_ms = round(1000 * item.start_s)
            await self._send_item(f"{_BUFFER}.speech_started", audio_start_ms=start_ms)

    async def _end_at_pause(self, quiet_until_s: float) -> None:
        if (detection := self._input.turn_detection) and self._item.spoken_s is not None:
            end_s = self._item.spoken_s + detection.silence_duration_ms / 1000
            if end_s <= quiet_until_s:
                await self._complete(end_s)

    async def _complete(self, end_s: float) -> None:
        item = self._item
        if self._input.turn_detection and item.spoken_s is not None:
            await self._send_item(f"{_BUFFER}.speech_stopped", audio_end_ms=round(1000 * end_s))
        await self._send_item(f"{_BUFFER}.committed", previous_item_id=item.previous_id)
        usage = {"type": "duration", "seconds": round(end_s - item.start_s, 3)}
        text, heard = joined(item.words).lstrip(), languages(item.languages)
        await self._send_words(
            "completed", item.words, transcript=text, languages=heard, usage=usage
        )
        self._item = _Item(end_s, item.id)

    async def _send_session(self, kind: str) -> None:
        audio = events.Audio(input=self._input)
        session = events.Session(audio=audio, include=self._include).model_dump()
        names = {"id": self._id, "object": "realtime.transcription_session"}
        await self._send(kind, session=names | session)

    async def _send_words(self, kind: str, words: Sequence[Word], **fields: Any) -> None:
        scores = {"logprobs": logprobs(words)} if self._include else {}
        await self._send_item(f"{_TRANSCRIPTION}.{kind}", content_index=0, **fields, **scores)

    async def _send_item(self, kind: str, **fields: Any) -> None:
        await self._send(kind, item_id=self._item.id, **fields)

    async def _send(self, kind: str, **fields: Any) -> None:
        await self._socket.send_json({"type": kind, "event_id": _new_id("event"), **fields})
