"""A recording as a WAV file that is decoded as it is asked for.

So the browser plays every format that we read, from the same track and on the same clock as the
words' times. Its own seeking in an MP3 of variable bit rate is only approximate.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from starlette.responses import Response, StreamingResponse

from speech.audio.conversion import one_channel
from speech.audio.reading import Recording
from speech.audio.resampling import Samples
from speech.audio.tracks import Track
from speech.formats.transcript import Transcript
from speech.notices import Notice

_RATE, _HEADER_BYTES = 24_000, 44
_MOST_BYTES = 0xFFFF_FF00  # that the format can count, which is 24 hours
_SLACK_S = 5  # by which a last subtitle may outlast the sound


@dataclass(frozen=True)
class Playback:
    path: Path
    track: Track
    duration_s: float

    @classmethod
    def of(
        cls, path: Path, transcript: Transcript, track: int | None, language: str | None
    ) -> Self:
        """From the track that was transcribed, unless `track` or `language` chooses another."""
        options = transcript.options
        if not track and isinstance(stored := options.get("track"), int) and stored > 0:
            track = stored
        if not language and isinstance(stored := options.get("language"), str):
            language = stored
        chosen = Track(track, language and transcript.language)  # a code, where that may be a name
        playback = cls(path, chosen, Recording(path).measure())
        playback.read(0, 0.1, _RATE)  # or the page would only say that it cannot play
        last_s = max((segment.end for segment in transcript.segments), default=0)
        if last_s > playback.duration_s + _SLACK_S:
            message = f"{path} ends at {playback.duration_s:.0f} s, and its text at {last_s:.0f} s"
            Notice("other_recording", f"{message}; it may be another recording").log()
        return playback

    def read(self, start_s: float, length_s: float, rate: int) -> Samples:
        return one_channel(list(self._blocks(start_s, length_s, rate)))

    def response(self, byte_range: str) -> Response:
        """A range of any other form than a player sends gets the whole, as RFC 9110 allows."""
        size = _HEADER_BYTES + min(2 * round(self.duration_s * _RATE), _MOST_BYTES)
        start, stop, headers = 0, size, {"Accept-Ranges": "bytes"}
        if asked := re.fullmatch(r"bytes=(\d{1,18})-(\d{0,18})", byte_range):
            start, stop = int(asked[1]), min(size, int(asked[2] or size) + 1)
            if start >= stop:
                return Response(status_code=416, headers={"Content-Range": f"bytes */{size}"})
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
        headers["Content-Length"] = str(stop - start)
        content = self._between(start, stop, size)
        return StreamingResponse(content, 206 if asked else 200, headers, "audio/wav")

    def _between(self, start: int, stop: int, size: int) -> Iterator[bytes]:
        sample = max(0, start - _HEADER_BYTES) // 2
        at = _HEADER_BYTES + 2 * sample if sample else 0
        for content in self._from(sample, size):
            yield content[max(0, start - at) : stop - at]
            if (at := at + len(content)) >= stop:
                return

    def _from(self, sample: int, size: int) -> Iterator[bytes]:
        """It has no end, since decoding may give a little less than the length that was stated."""
        if not sample:
            shape = struct.pack("<IHHIIHH", 16, 1, 1, _RATE, 2 * _RATE, 2, 16)
            yield b"RIFF" + struct.pack("<I", size - 8) + b"WAVEfmt " + shape
            yield b"data" + struct.pack("<I", size - _HEADER_BYTES)
        for block in self._blocks(sample / _RATE, self.duration_s, _RATE):
            yield (np.clip(block[:, 0], -1, 1) * 32767).astype("<i2").tobytes()
        while True:
            yield bytes(2 * _RATE)

    def _blocks(self, start_s: float, length_s: float, rate: int) -> Iterator[Samples]:
        return Recording(self.path, span_s=(start_s, length_s)).blocks(rate, track=self.track)
