"""Giving a recording's speakers the names of known people whose samples they sound like."""

import weakref
from collections.abc import Sequence

import numpy as np

from speech.audio.reading import Recording
from speech.errors import AudioError, SpeechError
from speech.models.speaker.segmentation import RATE
from speech.runtime.scheduler import Urgency
from speech.transcribe.speakers.diarizer import Diarizer, Piece, SpeakerModels
from speech.transcribe.speakers.voices import Voice

_SAMPLE_S = 60  # of a file are read
_LEAST_S = 1.0

# A voice belongs to one request, so it is heard once for all of that request's recordings.
_heard = weakref.WeakKeyDictionary[Voice, list[Piece]]()


def sample_pieces(voice: Voice, models: SpeakerModels, urgency: Urgency) -> list[Piece]:
    if voice not in _heard:
        pieces = []
        for sample in voice.samples:
            diarizer, recording = Diarizer(models, RATE, urgency=urgency), Recording(sample)
            try:
                for block in recording.blocks(RATE):
                    diarizer.feed(block[:, 0])
                    if recording.duration_s >= _SAMPLE_S:
                        break
            except AudioError as error:
                raise SpeechError(f"the sample of {voice.name} cannot be read: {error}") from error
            pieces += diarizer.finish()
        if sum(piece.clear_s for piece in pieces) < _LEAST_S:
            raise SpeechError(f"the sample of {voice.name} has less than a second of speech")
        _heard[voice] = pieces
    return _heard[voice]


def recognized(speakers: dict[str, list[Piece]], known: dict[str, list[Piece]]) -> dict[str, str]:
    """The names of those `speakers` that are known."""

    def mean(pieces: Sequence[Piece]) -> np.ndarray:
        total = np.sum([it.vector.astype(float) * (it.clear_s + 0.01) for it in pieces], 0)
        return total / np.linalg.norm(total)

    names: dict[str, str] = {}
    pairs = ((mean(a) @ mean(b), s, n) for s, a in speakers.items() for n, b in known.items())
    for likeness, speaker, name in sorted(pairs, reverse=True):
        if likeness > 0.75 and speaker not in names and name not in names.values():
            names[speaker] = name
    return names
