"""Manifests: NeMo's JSON Lines, with paths relative to the manifest."""

import itertools
import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from speech.audio.reading import Recording
from speech.audio.resampling import Samples
from speech.data.channels import OneChannel, channel_numbers
from speech.errors import AudioError, SpeechError
from speech.notices import Notice
from speech.text.json_lines import read_rows, string_in, write_rows

TOLERANCE_S = 0.5  # programs disagree on a lossy file's length, and people round
LONGEST_S = 1e8  # three years, so any later time is a mistake


@dataclass(frozen=True, slots=True)
class Utterance:
    """With an `offset_s` it is a span of its file, and without one it is the whole file."""

    id: str
    path: Path
    duration_s: float
    text: str
    offset_s: float | None = None
    speaker: str | None = None
    labelled_by: str | None = None  # the model that wrote the text, if one did
    channel: int | None = None  # from 1; without one, the channels are mixed

    def recording(self) -> Recording:
        span_s = None if self.offset_s is None else (self.offset_s, self.duration_s)
        if self.channel:
            return OneChannel(self.path, self.channel, span_s)
        return Recording(self.path, span_s=span_s)

    def samples(self, rate: int) -> Samples:
        recording = self.recording()
        samples = recording.read(rate)
        self.check(recording)
        return samples

    def check(self, read: Recording) -> None:
        """A header can promise audio that is not there, and then the text is not its text."""
        if read.duration_s < self.duration_s - TOLERANCE_S:
            found = f"only {read.duration_s:.1f} s of {self.duration_s:.1f} s can be decoded"
            raise AudioError(f"{self.path}: {found}")
        if self.offset_s is None and any(notice.code == "cut_off" for notice in read.warnings):
            raise AudioError(f"{self.path}: it is cut off after {read.duration_s:.1f} s")


def model_labels(utterances: Sequence[Utterance]) -> str:
    """A caution if any of the texts are a model's, for whoever reads a score on them."""
    models = [utterance.labelled_by for utterance in utterances if utterance.labelled_by]
    if not models:
        return ""
    return (
        f"{len(models)} of {len(utterances)} references were written by "
        f"{' and '.join(sorted(set(models)))}, so they measure agreement with it, not accuracy"
    )


def default_id(name: str, offset_s: float | None, channel: int | None = None) -> str:
    name += f"#{channel}" if channel else ""
    return name if offset_s is None else f"{name}@{offset_s:.3f}"


def local_path(written: str, folder: Path, place: str) -> Path:
    """A path from a file in `folder`, which may have been written on Windows."""
    if "\0" in written or not _is_encodable(written):
        raise SpeechError(f"{place}: {written[:200]!r} has a character that no file name can have")
    path = folder / written
    return (
        path if "\\" not in written or os.path.exists(path) else folder / written.replace("\\", "/")
    )


def _is_encodable(name: str) -> bool:
    try:
        os.fsencode(name)
    except UnicodeError:
        return False
    return True


def _seconds_in(row: Mapping[str, Any], key: str, place: str) -> float:
    if key not in row:
        raise SpeechError(f"{place}: it has no {key!r}")
    value = row[key]
    try:
        seconds = float(str(value))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds <= LONGEST_S:
        raise SpeechError(f"{place}: {key!r} must be a number of seconds, not {json.dumps(value)}")
    return seconds


def _channel_in(row: Mapping[str, Any]) -> str:
    return "" if row.get("channel") is None else str(row["channel"])


def read_manifest(path: Path) -> list[Utterance]:
    utterances = []
    folder = path.resolve().parent
    rows = [(place, row, _channel_in(row)) for place, row in read_rows(path)]
    channels = channel_numbers(named := {channel for *_, channel in rows})
    if unknown := sorted(named - channels.keys()):
        Notice("channel", f"{path}: {unknown[0]!r} names no channel, so they are mixed").log()
    for place, row, written in rows:
        channel = channels.get(written)
        name = string_in(row, "audio_filepath", place)
        offset_s = None if row.get("offset") is None else _seconds_in(row, "offset", place)
        utterances.append(
            Utterance(
                default_id(name, offset_s, channel) if row.get("id") is None else str(row["id"]),
                local_path(name, folder, place),
                _seconds_in(row, "duration", place),
                string_in(row, "text", place),
                offset_s,
                None if row.get("speaker") is None else str(row["speaker"]),
                None if row.get("labelled_by") is None else str(row["labelled_by"]),
                channel,
            )
        )
    return utterances


def write_manifest(
    path: Path, utterances: Iterable[Utterance], extras: Iterable[dict[str, Any]] | None = None
) -> None:
    """`extras` has further keys for each row."""
    folder = path.parent.resolve()

    def row(utterance: Utterance, extra: dict[str, Any]) -> dict[str, Any]:
        audio = utterance.path.parent.resolve() / utterance.path.name
        same_drive = audio.drive == folder.drive
        fields = {
            "id": utterance.id,
            "audio_filepath": Path(
                os.path.relpath(audio, folder) if same_drive else audio
            ).as_posix(),
            "offset": utterance.offset_s,
            "duration": round(utterance.duration_s, 3),
            "text": utterance.text,
            "speaker": utterance.speaker,
            "labelled_by": utterance.labelled_by,
            "channel": utterance.channel,
        }
        return {key: value for key, value in fields.items() if value is not None} | extra

    write_rows(path, map(row, utterances, extras or itertools.repeat({})))
