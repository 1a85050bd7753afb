"""Following a live session for `speech dictate`: its events go to the screen, keys and disk."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from speech.cli.captions import Captions
from speech.cli.console import report
from speech.formats.events import Final, Partial
from speech.formats.transcript import Transcript
from speech.transcribe.spoken_punctuation import Event, Retraction, SpokenPunctuation

if TYPE_CHECKING:
    from speech.audio.resampling import Samples
    from speech.keyboard.typist import Typist
    from speech.transcribe.live import LiveSession

RATE = 16_000
_SLOW_STEP_S, _SLOW_STEPS = 1.0, 3  # so many steps this slow in a row are worth a message


class Dictation:
    def __init__(
        self, session: "LiveSession", typist: "Typist | None" = None, *, spoken: bool = False
    ) -> None:
        self._session, self._typist = session, typist
        self._spoken = SpokenPunctuation() if spoken else None

    def transcript(self) -> Transcript:
        heard = self._session.transcript()
        return self._spoken.transcript(heard) if self._spoken else heard

    def follow(
        self,
        blocks: Iterable["Samples"],
        shown: Captions,
        on_change: Callable[[], None],
        *,
        paced: bool,
    ) -> None:
        """`paced` blocks come as they are spoken, so the machine has to keep up with them."""
        slow_steps = 0
        for block in blocks:
            started = time.monotonic()
            events = self._session.feed(block)
            spent_s = time.monotonic() - started
            self._pass_on(events, shown, on_change)
            # A much longer block came from a pipe that is faster than speech.
            slow = spent_s > max(_SLOW_STEP_S, len(block) / RATE / 2)
            slow_steps = slow_steps + 1 if slow else 0
            if paced and slow_steps == _SLOW_STEPS:
                report(
                    f"this machine cannot keep up, so words come about every {spent_s:.0f} s; "
                    "no audio is lost, and a smaller --model is quicker"
                )
                paced = False
        self._pass_on(self._session.finish(), shown, on_change)
        if self._typist:
            self._typist.finish()

    def _pass_on(
        self, heard: list[Partial | Final], shown: Captions, on_change: Callable[[], None]
    ) -> None:
        paused = not self._session.speaking
        events: Sequence[Event] = heard
        if self._spoken:
            events = self._spoken.events(heard, self._session.language, paused=paused)
        if not all(isinstance(event, Partial) for event in events):
            on_change()
        for event in events:
            shown.add(event)
            if self._typist and isinstance(event, Retraction):
                self._typist.erase(event.text)
            elif self._typist and isinstance(event, Final):
                self._typist.write(event.text, ends_sentence=event.ends_sentence)
        if paused:
            shown.end_sentence()
