"""Finding the utterances that cannot be used, so that they are named before any work starts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from speech.data.manifest import TOLERANCE_S, Utterance
from speech.data.probing import Probe, probe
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
    utterances: Iterable[Utterance], rejects: Rejects, *, preparing: bool = False
) -> list[Utterance]:
    """Those whose audio is there as described, once each.

    In `preparing`, a duration of zero means the rest of the file, and each file is read to its end.
    """
    kept: dict[str, Utterance] = {}
    probes: dict[Path, Probe] = {}
    for utterance in utterances:
        path, name = utterance.path, utterance.id
        if name in kept:
            rejects.add("with a duplicate id", name)
            continue
        try:
            if path not in probes:
                probes[path] = probe(path, whole=preparing)
        except AudioError as error:
            missing = isinstance(error.__cause__, FileNotFoundError)
            rejects.add(f"with {'missing' if missing else 'unreadable'} audio", f"{name} ({error})")
            continue
        length_s, channels, cut_off = probes[path]
        left_s = length_s - (utterance.offset_s or 0)
        # A span that ends with the file may have been measured after the cut.
        ends_early = 0 < utterance.duration_s <= left_s - TOLERANCE_S
        if cut_off and (utterance.offset_s is None or not ends_early):
            rejects.add("whose audio is cut off", f"{name} (it ends at {length_s:.2f} s)")
            continue
        if channels == 1 and utterance.channel:  # the sides of a call were saved apart
            utterance = replace(utterance, channel=None)
        if preparing and not utterance.duration_s:
            utterance = replace(utterance, duration_s=max(0, left_s))
        if (utterance.channel or 0) > channels:
            rejects.add("in a channel that the audio lacks", f"{name} (it has {channels})")
        elif left_s <= 0 or utterance.duration_s > left_s + TOLERANCE_S:
            rejects.add("past the end of the audio", f"{name} (it has {length_s:.2f} s)")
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
