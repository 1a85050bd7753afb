"""Whether a model that was adapted to a few recordings hears its phrase better than before.

Any model hears nearly all of a few clean recordings, so each is also heard under noise many times.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from speech.audio.resampling import Samples
from speech.data.manifest import Utterance
from speech.evaluation.wake_scores import RATE, JoinedStream, read_noise, trade_off
from speech.models.trigger.model import Trigger
from speech.models.trigger.phrase import Phrase

Hearing = tuple[Trigger, Sequence[Utterance]]  # a model, and recordings that are new to it

_SNRS_DB = (15, 10, 5, 0)
_COPIES = 72  # in all, or each recording once at each level if that is more


@dataclass(frozen=True)
class Trial:
    """Each list has a count for each of `trade_off`'s thresholds."""

    recordings: int
    misses: list[int]
    copies: int
    missed_copies: list[int]
    hours: float
    false_alarms: list[int]

    @property
    def curve(self) -> list[tuple[float, float]]:
        """False alarms an hour, and the percentage of noisy copies missed."""
        counts = zip(self.false_alarms, self.missed_copies, strict=True)
        return [(alarms / self.hours, 100 * missed / self.copies) for alarms, missed in counts]

    def describe(self) -> str:
        own = len(self.misses) // 2
        return (
            f"missed {self.misses[own]} of {self.recordings}, "
            f"and {self.missed_copies[own]} of {self.copies} noisy copies; "
            f"{self.false_alarms[own]} false alarms in {60 * self.hours:.1f} min"
        )


def backgrounds(folder: Path | None) -> Samples:
    """The sounds in `folder`, or else pink noise, which covers speech as a room's does."""
    if folder:
        return read_noise(str(folder))
    spectrum = np.fft.rfft(np.random.default_rng(0).standard_normal(20 * RATE))
    hertz = np.linspace(0, RATE / 2, len(spectrum))
    return np.fft.irfft(spectrum / np.sqrt(hertz.clip(100))).astype(np.float32)


def trial(phrase: Phrase, said: Sequence[Hearing], others: Hearing, noise: Samples) -> Trial:
    recordings = sum(len(clips) for _, clips in said)
    repeats = max(1, _COPIES // (len(_SNRS_DB) * recordings))
    # Every recording has its own stretches of noise, whichever model hears it.
    each = sorted(((clip, model) for model, clips in said for clip in clips), key=lambda x: x[0].id)
    clean, noisy = [], []
    for number, (clip, model) in enumerate(each):
        clean.append(trade_off(JoinedStream([clip]), model, phrase))
        for snr_db in _SNRS_DB:
            stretch = np.roll(noise, -(number * 31 + snr_db * 7) * RATE)
            noisy.append(trade_off(JoinedStream([clip] * repeats, stretch, snr_db), model, phrase))
    alarms = trade_off(JoinedStream(others[1]), others[0], phrase)
    misses, missed_copies = (
        [sum(report["misses"] for report in reports) for reports in zip(*curves, strict=True)]
        for curves in (clean, noisy)
    )
    return Trial(
        recordings,
        misses,
        recordings * repeats * len(_SNRS_DB),
        missed_copies,
        alarms[0]["hours"],
        [report["false_alarms"] for report in alarms],
    )
