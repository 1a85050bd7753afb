"""Deciding from the VAD's verdicts where speech ends, for files, dictation and wake commands."""

from dataclasses import dataclass
from typing import NamedTuple

from speech.audio.vad import Verdicts, frames_in, runs
from speech.errors import SpeechError

_PAUSES_S = (0.3, 10)  # a shorter one is found between any two words


class Utterance(NamedTuple):
    """In the VAD's frames."""

    start: int
    end: int
    ended: bool  # a whole pause has followed it


@dataclass(frozen=True)
class Endpointer:
    pause_s: float  # that ends an utterance; a shorter one is part of it

    def utterances(self, speech: Verdicts, start: int = 0) -> list[Utterance]:
        """Those from the frame `start` on."""
        pause = frames_in(self.pause_s)
        spans = ((start + first, start + end) for first, end in runs(speech[start:], pause - 1))
        return [Utterance(first, end, end + pause <= len(speech)) for first, end in spans]

    def has_ended(self, speech: Verdicts) -> bool:
        """Whether someone has spoken, and has now paused."""
        return any(last.ended for last in self.utterances(speech)[-1:])


def check_pause(pause_s: float | None) -> None:
    if pause_s is not None and not _PAUSES_S[0] <= pause_s <= _PAUSES_S[1]:
        raise SpeechError(
            f"the pause must be {_PAUSES_S[0]} to {_PAUSES_S[1]} seconds, not {pause_s}"
        )
