"""Finding the utterances that cannot be used, so that they are named before any work starts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from speech.audio.reading import Recording
from speech.data.manifest import TOLERANCE_S, Utterance
from speech.errors import AudioError, SpeechError

_NAMES_SHOWN = 5


@dataclass
class Rejects:
    """What was left out, by cause."""

    names: dict[str, list[str]] = field(default_factory=dict)

    def add(self, cause: str, name: str) -> None:
        self.names.setdefault(cause, []).append(name)

    def summary(self) -> Iterator[str]:
        """A line for each cause, with its count and its first names."""
        for cause, names in self.names.items():
            more = f", and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
            yield f"{len(names)} {cause}: {', '.join(names[:_NAMES_SHOWN])}{more}"

    def nothing_usable(self, manifest: Path, otherwise: str) -> SpeechError:
        """The error for a manifest of which nothing is left."""
        causes = "; ".join(self.summary()) or otherwise
        return SpeechError(f"{manifest} has nothing usable: {causes}")

    def lines(self) -> Iterator[str]:
        return (f"{cause}: {name}" for cause, names in self.names.items() for name in names)


def screen(
    utterances: Iterable[Utterance], rejects: Rejects, *, fill_durations: bool = False
) -> list[Utterance]:
    """Those whose audio is there as described, once each.

    With `fill_durations`, a duration of zero means the rest of the file.
    """
    kept: dict[str, Utterance] = {}
    lengths_s: dict[Path, float] = {}
    for utterance in utterances:
        path, name = utterance.path, utterance.id
        if name in kept:
            rejects.add("with a duplicate id", name)
            continue
        try:
            if path not in lengths_s:
                lengths_s[path] = Recording(path).measure()
        except AudioError as error:
            missing = isinstance(error.__cause__, FileNotFoundError)
            rejects.add(f"with {'missing' if missing else 'unreadable'} audio", f"{name} ({error})")
            continue
        left_s = lengths_s[path] - (utterance.offset_s or 0)
        if fill_durations and not utterance.duration_s:
            utterance = replace(utterance, duration_s=max(0, left_s))
        if left_s <= 0 or utterance.duration_s > left_s + TOLERANCE_S:
            rejects.add("past the end of the audio", f"{name} (it has {lengths_s[path]:.2f} s)")
        elif utterance.offset_s is None and utterance.duration_s < left_s - TOLERANCE_S:
            rejects.add(
                "with a duration shorter than the file, and no offset",
                f"{name} (it has {left_s:.2f} s)",
            )
        elif utterance.offset_s is None:
            kept[name] = replace(utterance, duration_s=left_s)
        else:
            kept[name] = replace(utterance, duration_s=min(utterance.duration_s, left_s))
    return list(kept.values())
