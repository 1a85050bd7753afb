"""Giving one recording's segments their speakers, as the options ask."""

import math
import os
from collections.abc import Iterable
from dataclasses import replace

from speech.audio.resampling import Samples
from speech.engines.scheduled import ScheduledEngine
from speech.formats.segments import Segment, Turn
from speech.transcribe.options import Speakers
from speech.transcribe.speakers.attribution import attributed, joined
from speech.transcribe.speakers.clustering import speakers_of
from speech.transcribe.speakers.diarizer import Diarizer, Piece, load_speaker_models
from speech.transcribe.speakers.evidence import weighed
from speech.transcribe.speakers.naming import recognized, sample_pieces


class Labeller:
    """Hears the blocks that the recogniser hears, and is then handed its segments."""

    def __init__(self, wanted: Speakers, model: ScheduledEngine, *, apart: bool) -> None:
        """It runs on `model`'s device, and as urgently. The channels may be `apart`."""
        self._wanted, self._apart = wanted, apart
        self._rate, self._urgency = model.engine.sample_rate, model.urgency
        name = os.fspath(wanted.model or "speakers")
        self._models = load_speaker_models(name, model.engine.device) if wanted.count else None
        self._known = {
            voice.name: sample_pieces(voice, self._models, self._urgency)
            for voice in wanted.voices
            if self._models
        }
        self._diarizers: list[Diarizer] = []
        self._position = 0
        self._held: list[Segment] = []
        self.turns: tuple[Turn, ...] = ()

    def feed(self, block: Samples) -> None:
        """(T, channels). A block has at least the channels of the one before."""
        if self._models:
            self._diarizers += [
                Diarizer(self._models, self._rate, self._position / self._rate, self._urgency)
                for _ in range(len(self._diarizers), block.shape[1])
            ]
            self._position += len(block)
            for diarizer, samples in zip(self._diarizers, block.T, strict=True):
                diarizer.feed(samples)

    def take(self, segments: list[Segment], settled_s: float) -> list[Segment]:
        """Voices are linked over the whole recording, so segments are held until it is settled."""
        if self._models:
            self._held += segments
            return self._finish() if settled_s == math.inf else []
        if names := self._wanted.names:
            named = dict(enumerate(names, 1))
            return [
                replace(s, speaker=named.get(s.channel or 0) or f"Channel {s.channel}")
                for s in segments
            ]
        return segments

    def _finish(self) -> list[Segment]:
        speakers, segments = self._speakers(), list[Segment]()
        turns = joined(
            Turn(piece.start_s, piece.end_s, speaker, piece.channel)
            for speaker, pieces in speakers.items()
            for piece in pieces
        )
        for channel in dict.fromkeys(segment.channel for segment in self._held):
            own = [segment for segment in self._held if segment.channel == channel]
            # The recogniser may find words where the segmentation heard no voice at all.
            heard = [turn for turn in turns if turn.channel == channel]
            if not heard:
                heard = joined(Turn(s.start, s.end, f"channel {channel}", channel) for s in own)
                turns = joined(turns + heard)
            segments += attributed(own, heard)
        segments.sort(key=lambda segment: segment.start)
        appearing = dict.fromkeys(str(segment.speaker) for segment in segments)
        worded = {speaker: speakers[speaker] for speaker in appearing if speaker in speakers}
        names = self._names(appearing, recognized(worded, self._known))
        # A voice with no words, such as a laugh or music, is not a speaker.
        self.turns = tuple(
            replace(t, speaker=names[t.speaker]) for t in turns if t.speaker in names
        )
        self._held, self._diarizers = [], []
        return [replace(segment, speaker=names[str(segment.speaker)]) for segment in segments]

    def _speakers(self) -> dict[str, list[Piece]]:
        apart, count = self._apart, self._wanted.count
        pieces: list[Piece] = []
        for number, diarizer in enumerate(self._diarizers, 1):
            channel = number if apart else None
            own = (segment for segment in self._held if segment.channel == channel)
            pieces += (replace(it, channel=channel) for it in weighed(diarizer.finish(), own))
        speakers: dict[str, list[Piece]] = {}
        labels = speakers_of(pieces, count if isinstance(count, int) else None)
        for piece, label in zip(pieces, labels, strict=True):
            speakers.setdefault(str(label), []).append(piece)
        return speakers

    def _names(self, appearing: Iterable[str], known: dict[str, str]) -> dict[str, str]:
        """A stranger has the name or the number of their place in the order of speaking."""
        given = {n: it for n, it in enumerate(self._wanted.names, 1) if it not in known.values()}
        return {
            speaker: known.get(speaker) or given.get(number) or f"Speaker {number}"
            for number, speaker in enumerate(appearing, 1)
        }
