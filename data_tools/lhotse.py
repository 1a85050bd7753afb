"""Lhotse's manifests (Żelasko et al., 2021): recordings with supervisions, or cuts."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from data_tools.listings import json_records, locate
from speech.data.manifest import LONGEST_S, TOLERANCE_S, Utterance
from speech.data.screening import Rejects
from speech.errors import SpeechError

_Seconds = Annotated[float, Field(ge=-LONGEST_S, le=LONGEST_S)]


class _Source(BaseModel):
    type: str
    channels: list[int]
    source: str


class _Recording(BaseModel):
    id: str
    sources: list[_Source]
    duration: _Seconds
    transforms: list[dict[str, Any]] | None = None


class _Supervision(BaseModel, coerce_numbers_to_str=True):
    id: str
    recording_id: str
    start: _Seconds  # in a cut, from the cut's start
    duration: Annotated[float, Field(gt=0, le=LONGEST_S)]
    channel: int | Annotated[list[int], Field(min_length=1)] = 0
    text: str | None = None
    speaker: str | None = None


class _Cut(BaseModel):
    id: str
    start: _Seconds = 0
    supervisions: list[_Supervision] = []
    recording: _Recording | None = None


_Model = TypeVar("_Model", bound=BaseModel)
_Placed = tuple[_Recording, Path, str]  # with its manifest's folder, and its place there


def is_lhotse(row: Mapping[str, Any]) -> bool:
    keys = ({"sources", "sampling_rate"}, {"recording_id", "start", "duration"})
    return str(row.get("type")).endswith("Cut") or any(row.keys() >= each for each in keys)


def read_lhotse(paths: Sequence[Path], rejects: Rejects) -> Iterator[tuple[Path, Utterance]]:
    """Each supervision once, after the manifest that has it."""
    recordings: dict[str, _Placed] = {}
    supervised: list[tuple[Path, _Supervision, float, _Placed | None]] = []
    for path in paths:
        for place, row in json_records(path):
            if "sources" in row:
                recording = _parsed(_Recording, row, place)
                recordings[recording.id] = recording, path.parent, place
            elif "type" not in row:
                supervised.append((path, _parsed(_Supervision, row, place), 0, None))
            elif (cut := _parsed(_Cut, row, place)).recording:
                placed = cut.recording, path.parent, place
                supervised += [(path, each, cut.start, placed) for each in cut.supervisions]
            else:
                rejects.add("cuts that are mixed, padded or without audio", cut.id)
    seen = set()
    for path, supervision, from_s, own in supervised:
        start_s = round(from_s + supervision.start, 3)
        if (key := (supervision.recording_id, start_s, str(supervision.channel))) in seen:
            continue  # cuts repeat the supervisions that they were made from
        seen.add(key)
        if not (found := own or recordings.get(supervision.recording_id)):
            rejects.add("with missing audio", f"{supervision.id} (no manifest has its recording)")
        elif utterance := _utterance(supervision, start_s, found, rejects):
            yield path, utterance


def _parsed(kind: type[_Model], row: Mapping[str, Any], place: str) -> _Model:
    try:
        return kind.model_validate(row)
    except ValidationError as error:
        fault = error.errors()[0]
        raise SpeechError(f"{place}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}") from error


def _utterance(
    said: _Supervision, start_s: float, placed: _Placed, rejects: Rejects
) -> Utterance | None:
    recording, folder, place = placed
    first, *others = [said.channel] if isinstance(said.channel, int) else said.channel
    source = next((each for each in recording.sources if first in each.channels), None)
    if source is None:
        rejects.add("in a channel that the audio lacks", said.id)
    elif source.type != "file":
        rejects.add("whose audio is not a file", f"{said.id} (its type is {source.type!r})")
    elif any(change.get("name") != "Resample" for change in recording.transforms or ()):
        rejects.add("that are augmented copies", said.id)
    else:
        is_mixed = bool(others) or len(source.channels) == 1
        is_whole = start_s <= 0 and abs(said.duration - recording.duration) < TOLERANCE_S / 10
        return Utterance(
            said.id,
            locate(source.source, folder, place),
            said.duration,
            " ".join((said.text or "").split()),
            None if is_whole else max(0, start_s),
            said.speaker,
            channel=None if is_mixed else source.channels.index(first) + 1,
        )
    return None
