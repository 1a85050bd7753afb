"""Push to talk: a key, and a gate that passes audio only while it is down."""

import queue
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from speech.audio.resampling import Samples
from speech.errors import SpeechError
from speech.keyboard.access import desktop

# People begin to speak as they press, and let go on the last syllable. The tail adds to the delay.
_LEAD_S, _TAIL_S = 0.3, 0.15
_CLOSING_S = 1  # of silence beyond a sentence's pause, so that the VAD is sure to have seen one


class HeldKey:
    """`name` is one of pynput's, such as "f9" or "ctrl_r"."""

    def __init__(self, name: str) -> None:
        keyboard = desktop("--hold").keyboard
        self._key = keyboard.Key.__members__.get(name.lower().replace("-", "_"))
        if self._key is None:
            names = ", ".join(sorted(keyboard.Key.__members__))
            raise SpeechError(f"--hold has no key {name!r}; it has {names}")
        self.up = threading.Event()
        self.up.set()
        self._gate: Gate | None = None
        self._listener = keyboard.Listener(
            on_press=lambda key: self._note(key, down=True),
            on_release=lambda key: self._note(key, down=False),
        )
        self._listener.start()
        self._listener.wait()

    def gated(self, source: Iterable[Samples], rate: int, pause_s: float) -> Iterator[Samples]:
        """What is said while it is down. `pause_s` is the silence that ends a sentence."""
        self._gate = Gate(rate, pause_s + _CLOSING_S)
        self._gate.change(not self.up.is_set())
        return self._gate.blocks(source)

    def is_key(self, key: Any) -> bool:
        return bool(key == self._key)

    def close(self) -> None:
        self._listener.stop()
        self.up.set()

    def _note(self, key: Any, *, down: bool) -> None:
        if self.is_key(key):
            (self.up.clear if down else self.up.set)()
            if self._gate:
                self._gate.change(down)


class Gate:
    """Audio from outside a press becomes silence, so times still count from the stream's start.

    A release is followed at once by `closing_s` of the silence to come, which ends the sentence
    with no wait. A thread reads the source, so the key is timed rightly while the model is busy.
    """

    def __init__(self, rate: int, closing_s: float) -> None:
        self._rate, self._closing = rate, round(closing_s * rate)
        self._ready: queue.SimpleQueue[Samples | BaseException | None] = queue.SimpleQueue()
        self._lock, self._open = threading.Lock(), False
        self._kept = np.zeros(0, np.float32)  # the lead of a press, or the tail of a release
        self._advanced = 0  # samples of silence that were given before their time
        self._closer: threading.Timer | None = None

    def change(self, down: bool) -> None:
        with self._lock:
            if self._closer:  # a key that repeats comes up for an instant
                self._closer.cancel()
                self._closer = None
            if down:
                self._open = True
            elif self._open:
                self._closer = closer = threading.Timer(_TAIL_S, lambda: self._close(closer))
                self._closer.start()

    def blocks(self, source: Iterable[Samples]) -> Iterator[Samples]:
        """A block is all that has passed since the last."""
        threading.Thread(target=self._read, args=[source], name="speech-gate", daemon=True).start()
        while True:
            entries = [self._ready.get(), *(self._ready.get() for _ in range(self._ready.qsize()))]
            if come := [entry for entry in entries if isinstance(entry, np.ndarray)]:
                yield np.concatenate(come)
            for entry in entries:
                if isinstance(entry, BaseException):
                    raise entry
                if entry is None:
                    return

    def _read(self, source: Iterable[Samples]) -> None:
        try:
            for block in source:
                with self._lock:
                    self._take(block.ravel())
            with self._lock:
                self._ready.put(self._kept if self._open else np.zeros_like(self._kept))
                self._ready.put(None)
        except BaseException as error:
            self._ready.put(error)

    def _take(self, block: Samples) -> None:
        self._kept = np.concatenate([self._kept, block])
        if not self._open:
            old = max(0, len(self._kept) - round(_LEAD_S * self._rate))
            due, self._advanced = max(0, old - self._advanced), max(0, self._advanced - old)
            self._kept = self._kept[old:]
            self._ready.put(np.zeros(due, np.float32))
        elif not self._closer:  # or the model might start on the tail, and so be late for the end
            self._ready.put(self._kept)
            self._kept = self._kept[:0]

    def _close(self, closer: threading.Timer) -> None:
        with self._lock:
            if self._closer is closer:
                self._ready.put(np.pad(self._kept, (0, self._closing)))
                self._kept, self._open, self._closer = self._kept[:0], False, None
                self._advanced += self._closing
