"""The diarisation error rate, as in NIST's Rich Transcription evaluations."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from speech.audio.folders import audio_in
from speech.errors import SpeechError
from speech.formats.rttm import field
from speech.formats.segments import Turn

_ERRORS = ("missed", "false_alarm", "confusion")


def recordings_beside(rttm: Path, names: Iterable[str]) -> list[Path]:
    """The audio that each name stands for, in the RTTM file's folder or below it."""
    found: dict[str, list[Path]] = {}
    for path in audio_in(rttm.parent, []):
        below = path.relative_to(rttm.parent).with_suffix("").as_posix()
        for name in {path.stem, path.name, below}:
            found.setdefault(field(name), []).append(path)
    paths = []
    for name in names:
        if len(matches := found.get(name, [])) != 1:
            cause = " and ".join(map(str, matches)) + " are" if matches else "no audio beside it is"
            raise SpeechError(f"{rttm}: {cause} called {name}")
        paths += matches
    return paths


def error_seconds(
    reference: Sequence[Turn], hypothesis: Sequence[Turn], collar_s: float = 0
) -> dict[str, float]:
    """Seconds of `speech` and of each kind of error, with speakers paired in the best way.

    Overlapping speech is scored. Time within `collar_s` of either end of a reference turn is not.
    """
    ends = [at for turn in reference for at in (turn.start, turn.end)]
    collars = [Turn(at - collar_s, at + collar_s, "") for at in ends]
    edges = np.unique([at for t in (*reference, *hypothesis, *collars) for at in (t.start, t.end)])
    seconds = np.diff(edges) * ~_activity(collars, edges).any(0)
    said, heard = _activity(reference, edges), _activity(hypothesis, edges)
    shared_s = said * seconds @ heard.T
    right_s = shared_s[linear_sum_assignment(shared_s, maximize=True)].sum()
    speech_s, found_s = said.sum(0) @ seconds, heard.sum(0) @ seconds
    both_s = np.minimum(said.sum(0), heard.sum(0)) @ seconds
    values = speech_s, speech_s - both_s, found_s - both_s, both_s - right_s
    return {key: max(0, float(v)) for key, v in zip(("speech", *_ERRORS), values, strict=True)}


def _activity(turns: Sequence[Turn], edges: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Whether each speaker speaks between each edge and the next, (speakers, edges - 1)."""
    rows = {speaker: row for row, speaker in enumerate({turn.speaker for turn in turns})}
    active = np.zeros((len(rows), max(0, len(edges) - 1)), bool)
    for turn in turns:
        active[rows[turn.speaker], slice(*np.searchsorted(edges, [turn.start, turn.end]))] = True
    return active


def diarization_report(
    references: Mapping[str, Sequence[Turn]], hypotheses: Iterable[Sequence[Turn]], collar_s: float
) -> dict[str, Any]:
    """Rates are in percent of the reference's speech."""
    rows, totals = [], Counter[str]()
    for (name, said), heard in zip(references.items(), hypotheses, strict=True):
        seconds = error_seconds(said, heard, collar_s)
        totals.update(seconds)
        speakers, found = (len({turn.speaker for turn in turns}) for turns in (said, heard))
        rows.append({"id": name, **_rates(seconds), "speakers": speakers, "found": found})
    right = sum(row["speakers"] == row["found"] for row in rows)
    return _rates(totals) | {"collar": collar_s, "right_counts": right, "recordings": rows}


def _rates(seconds: Mapping[str, float]) -> dict[str, float]:
    errors = {key: seconds[key] for key in _ERRORS}
    errors = {"der": sum(errors.values()), **errors}
    speech_s = seconds["speech"] or errors["der"] or 1  # with no speech, any error is all of it
    return {key: round(100 * value / speech_s, 2) for key, value in errors.items()}


def describe(report: Mapping[str, Any], worst: int) -> Iterator[str]:
    rows = report["recordings"]
    yield (
        f"DER {report['der']:.1f}%: {report['missed']:.1f} missed, {report['false_alarm']:.1f} "
        f"false alarm, {report['confusion']:.1f} confusion (collar {report['collar']:g} s)"
    )
    yield f"the right number of speakers in {report['right_counts']} of {len(rows)} recordings"
    for row in sorted(rows, key=lambda row: -row["der"])[:worst]:
        yield f"{row['der']:6.1f}%  {row['id']}: {row['found']} speakers for {row['speakers']}"
