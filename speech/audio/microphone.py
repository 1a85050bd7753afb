"""A microphone as a stream of samples that outlasts overflows and unplugging."""

import contextlib
import logging
import queue
import threading
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from speech.audio.conversion import LIVE_BLOCK_S, LiveInput
from speech.audio.resampling import Samples
from speech.errors import SpeechError
from speech.notices import Notice

_QUEUE_S = 600  # that the reader may fall behind, with a large model on a slow machine
_STALL_S = 2  # without a block, the device is taken to be gone
_RETRY_S = 1
_REPORT_EVERY_S = 5
_DEAD_S = 10  # of pure zeros, which is what a muted or forbidden microphone gives
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class InputDevice:
    number: int
    name: str
    system: str  # such as ALSA or Core Audio
    channels: int
    rate: int
    default: bool


def _sounddevice() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise SpeechError(
            "the microphone needs PortAudio: install libportaudio2 (apt) or portaudio (dnf, brew)"
        ) from error
    except Exception as error:  # its own error class cannot be named until the import succeeds
        raise SpeechError(
            f"PortAudio cannot start; is the sound server running? {error}"
        ) from error
    return sounddevice


def input_devices() -> list[InputDevice]:
    sounddevice = _sounddevice()
    found = [
        InputDevice(
            number,
            device["name"],
            sounddevice.query_hostapis(device["hostapi"])["name"],
            device["max_input_channels"],
            round(device["default_samplerate"]),
            number == sounddevice.default.device[0],
        )
        for number, device in enumerate(sounddevice.query_devices())
        if device["max_input_channels"]
    ]
    if not found:
        raise SpeechError("no microphone was found; plug one in, or listen to a file with --input")
    return found


def choose_input(choice: str | int | None) -> InputDevice:
    """By number, by name or by part of a name; with None, the system's default."""
    devices, wanted = input_devices(), str(choice).casefold()
    if choice is None:
        return next((device for device in devices if device.default), devices[0])
    if wanted.isdecimal():
        found = [device for device in devices if device.number == int(wanted)]
    else:
        found = [device for device in devices if wanted == device.name.casefold()]
        found = found or [device for device in devices if wanted in device.name.casefold()]
    if len(names := {device.name for device in found}) != 1:
        cause = f"could be {' or '.join(sorted(names))}" if found else "is not among the inputs"
        raise SpeechError(f"the microphone {choice!r} {cause}; `speech devices` lists them")
    return found[0]


class Microphone:
    def __init__(self, choice: str | int | None, rate: int) -> None:
        self.device, self._rate = choose_input(choice), rate
        # Numbers change when devices come and go, and so does the number in an ALSA name.
        self._again = None if choice is None else self.device.name.partition(" (hw:")[0]
        self._queue: queue.Queue[Samples] = queue.Queue(round(_QUEUE_S / LIVE_BLOCK_S))
        self.overflows = self._reported = 0
        self._reported_at = -float("inf")

    def blocks(self, stop: threading.Event) -> Generator[Samples, None, None]:
        """One channel, until `stop` is set. A block is all that has come since the last."""
        stream = self._open()
        while stream:
            try:
                yield from self._until_gone(stream, stop)
            finally:
                stream.close(ignore_errors=True)
                self._report_overflows(0)
            stream = self._reopened(stop)

    def _open(self) -> Any:
        sounddevice, device = _sounddevice(), self.device
        channels = dict.fromkeys((1, min(2, device.channels), device.channels))
        for rate, count in ((r, c) for r in (self._rate, device.rate) for c in channels):
            stream = None
            try:
                stream = sounddevice.InputStream(
                    rate,
                    round(rate * LIVE_BLOCK_S),
                    device.number,
                    count,
                    "float32",
                    callback=self._copy,
                )
                stream.start()
            except sounddevice.PortAudioError as error:
                cause = error.args[0]
                if stream:
                    stream.close(ignore_errors=True)
            else:
                _log.info("listening on %r", device.name)
                return stream
        raise SpeechError(
            f"cannot open the microphone {device.name!r} ({cause}); close whatever is using it, "
            "or choose another with --mic"
        )

    def _copy(self, block: Samples, frames: int, clock: object, status: Any) -> None:
        """PortAudio's callback, which must never wait."""
        try:
            self._queue.put_nowait(block.copy())
        except queue.Full:
            self.overflows += 1
        else:
            self.overflows += bool(status.input_overflow)

    def _until_gone(self, stream: Any, stop: threading.Event) -> Iterator[Samples]:
        rate = round(stream.samplerate)
        converted = LiveInput(rate, self._rate)
        heard_at, zeros_s, stopped = time.monotonic(), 0.0, False
        while not stopped:
            stopped = stop.is_set()  # what has come by then is not lost
            try:
                block = self._queue.get(timeout=0.2)
            except queue.Empty:
                if time.monotonic() - heard_at > _STALL_S:
                    return
                continue
            block = np.concatenate(
                [block, *(self._queue.get() for _ in range(self._queue.qsize()))]
            )
            zeros_s = -float("inf") if block.any() else zeros_s + len(block) / rate
            if zeros_s >= _DEAD_S:
                message = "the microphone gives only silence; it may be muted or not permitted"
                Notice("silent_microphone", message).log()
                zeros_s = -float("inf")
            self._report_overflows(_REPORT_EVERY_S)
            yield converted.feed(block)
            heard_at = time.monotonic()

    def _report_overflows(self, every_s: float) -> None:
        if self.overflows > self._reported and time.monotonic() - self._reported_at >= every_s:
            self._reported, self._reported_at = self.overflows, time.monotonic()
            Notice("overflow", f"audio was lost: {self.overflows} overflows so far").log()

    def _reopened(self, stop: threading.Event) -> Any:
        if not stop.is_set():
            message = f"the microphone {self.device.name!r} has stopped; waiting for it"
            Notice("lost_microphone", message).log()
        sounddevice = _sounddevice()
        while not stop.wait(_RETRY_S):
            # PortAudio lists devices only when it starts, and sounddevice has no public restart.
            with contextlib.suppress(sounddevice.PortAudioError):
                sounddevice._terminate()
            with contextlib.suppress(SpeechError, sounddevice.PortAudioError):
                sounddevice._initialize()
                self.device = choose_input(self._again)
                return self._open()
        return None
