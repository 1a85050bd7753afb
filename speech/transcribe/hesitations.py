"""Hiding a speaker's hesitations from the model, which would take each for a sentence's end."""

from dataclasses import replace

from speech.audio.vad import FRAME_S, frames_in, runs
from speech.formats.segments import Word
from speech.transcribe.chunking import Chunk

_KEPT = frames_in(0.1)  # at each end of a pause, where the VAD may have missed a faint sound


class Shortened:
    """`chunk` is without the middle of each pause from `least` frames to less than `most`."""

    def __init__(self, chunk: Chunk, least: int, most: int) -> None:
        self._cuts_s: list[tuple[float, float]] = []  # where on the new clock, and how much
        pauses = runs(~chunk.speech)
        kept, at = Chunk.empty(chunk.start_s, chunk.rate), 0
        for start, stop in pauses:
            if start and stop < len(chunk.speech) and least <= stop - start < most:
                part, at = chunk.before(start + _KEPT).after(at), stop - _KEPT
                kept = kept.extended(part.samples, part.probabilities, part.speech)
                self._cuts_s.append((kept.end_s, (stop - start - 2 * _KEPT) * FRAME_S))
        rest = chunk.after(at)
        self.chunk = kept.extended(rest.samples, rest.probabilities, rest.speech)

    def restored(self, word: Word) -> Word:
        """On the recording's clock. A word lies wholly on its middle's side of a cut."""
        start_s, end_s, middle_s, shift_s = word.start, word.end, (word.start + word.end) / 2, 0.0
        for at_s, removed_s in self._cuts_s:
            if at_s <= middle_s:
                start_s, shift_s = max(start_s, at_s), shift_s + removed_s
            else:
                end_s = min(end_s, at_s)
        return replace(word, start=round(start_s + shift_s, 3), end=round(end_s + shift_s, 3))
