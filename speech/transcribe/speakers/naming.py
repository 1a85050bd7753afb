"""Giving a recording's speakers the names of known people whose samples they sound like."""

import weakref
from collections.abc import Sequence

import numpy as np

from speech.audio.reading import Recording
from speech.errors import AudioError, SpeechError
from speech.models.speaker.segmentation import RATE
from speech.runtime.scheduler import Urgency
from speech.transcribe.speakers.clustering import speakers_of
from speech.transcribe.speakers.diarizer import Diarizer, Piece, SpeakerModels
from speech.transcribe.speakers.lines import Floats
from speech.transcribe.speakers.voices import Voice

_SAMPLE_S = 60  # of a file are read
_LEAST_S = 1.0
_LIKENESS = 0.8  # a cosine. Lower knows more people on another microphone, and names strangers.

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
            pieces += _main_voice(diarizer.finish())
        if sum(piece.clear_s for piece in pieces) < _LEAST_S:
            raise SpeechError(f"the sample of {voice.name} has less than a second of speech")
        _heard[voice] = pieces
    return _heard[voice]


def recognized(speakers: dict[str, list[Piece]], known: dict[str, list[Piece]]) -> dict[str, str]:
    """The names of those `speakers` that are known. The likest pairs go first, and a name once."""
    heard, sampled = ({key: _mean(it) for key, it in side.items()} for side in (speakers, known))
    pairs = ((a @ b, speaker, name) for speaker, a in heard.items() for name, b in sampled.items())
    names: dict[str, str] = {}
    for likeness, speaker, name in sorted(pairs, reverse=True):
        if likeness > _LIKENESS and speaker not in names and name not in names.values():
            names[speaker] = name
    return names


def _main_voice(pieces: list[Piece]) -> list[Piece]:
    """A sample may begin with someone else's question."""
    labels = speakers_of(pieces, None)
    main = np.bincount(labels, [it.clear_s for it in pieces]).argmax() if pieces else None
    return [piece for piece, label in zip(pieces, labels, strict=True) if label == main]


def _mean(pieces: Sequence[Piece]) -> Floats:
    weights = np.array([piece.sureness * max(piece.evidence, 0.01) for piece in pieces])
    total: Floats = weights @ np.array([piece.vector for piece in pieces], np.float64)
    return total / max(float(np.linalg.norm(total)), 1e-9)
