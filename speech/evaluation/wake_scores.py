"""Misses and false alarms, by the protocol of Picovoice's wake-word benchmark."""

import bisect
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from speech.audio.augmentation import sounds_in
from speech.audio.reading import Recording
from speech.audio.resampling import Samples
from speech.data.manifest import Utterance
from speech.errors import SpeechError
from speech.models.trigger.config import SAMPLE_RATE
from speech.models.trigger.model import Trigger
from speech.models.trigger.phrase import Phrase
from speech.text.normalizers import basic
from speech.wake.events import Wake
from speech.wake.listener import Listener
from speech.wake.spotter import Spotter, blocks_of

RATE = 16_000
_BEFORE_S, _AFTER_S = 0.5, 1.0
_FRAME = 512
_MARGINS = [half / 2 for half in range(-8, 9)]  # in log-odds


class JoinedStream:
    """Recordings one after another, each padded, and under noise if there is any."""

    def __init__(
        self,
        utterances: Iterable[Utterance],
        noise: Samples | None = None,
        snr_db: float = 10,
    ) -> None:
        self._utterances, self._noise, self._snr_db = utterances, noise, snr_db
        self.played: list[Utterance] = []
        self.ends_s: list[float] = []

    def __iter__(self) -> Iterator[Samples]:
        position, padding = 0, (round(_BEFORE_S * RATE), round(_AFTER_S * RATE))
        for utterance in self._utterances:
            samples = np.pad(utterance.samples(RATE), padding)
            if self._noise is not None:
                noise = self._noise[np.arange(position, position + len(samples)) % len(self._noise)]
                if loudest := self._loudest(noise):
                    gain = (self._loudest(samples) / loudest) ** 0.5 * 10 ** (-self._snr_db / 20)
                    samples = samples + np.float32(gain) * noise
            position += len(samples)
            self.played.append(utterance)
            self.ends_s.append(position / RATE)
            yield samples

    def _loudest(self, samples: Samples) -> float:
        frames = samples[: len(samples) // _FRAME * _FRAME].reshape(-1, _FRAME)
        return float(np.square(frames, dtype=np.float64).sum(1).max())


def read_noise(folder: str) -> Samples:
    noise = np.concatenate([Recording(path).read(RATE) for path, _ in sounds_in(folder, "--noise")])
    if not noise.any():
        raise SpeechError(f"--noise: {folder} holds only silence")
    return noise


def wakes_in(stream: JoinedStream, listener: Listener) -> list[Wake]:
    events = listener.listen(stream, sample_rate=RATE)
    return [event for event in events if isinstance(event, Wake)]


def trade_off(stream: JoinedStream, model: Trigger, phrase: Phrase) -> list[dict[str, Any]]:
    """Reports on the GRU alone at rising thresholds, with the model's own in the middle."""
    spotter = Spotter(model, [phrase], model.config.threshold + _MARGINS[0])
    samples = (block[:, 0] for block in Recording(stream, RATE).blocks(SAMPLE_RATE))
    peaks = [c for block in blocks_of(samples) for c in spotter.feed(block)]
    reports = []
    for margin in _MARGINS:
        wakes: list[Wake] = []
        for peak in peaks:
            if peak.margin >= margin and (not wakes or peak.start_s >= wakes[-1].time):
                wakes.append(Wake(phrase=phrase.text, time=peak.end_s, score=1))
        reports.append(wake_report(stream, wakes, phrase.text))
    return reports


def says(utterance: Utterance, phrase: str) -> bool:
    return f" {basic(phrase)} " in f" {basic(utterance.text)} "


def wake_report(stream: JoinedStream, wakes: Iterable[Wake], phrase: str) -> dict[str, Any]:
    """For a stream that has been played. Rates are None where there is nothing to count."""
    counts = [0] * len(stream.played)
    for wake in wakes:
        if wake.phrase == phrase:
            counts[min(bisect.bisect(stream.ends_s, wake.time), len(counts) - 1)] += 1
    said = [(u, count) for u, count in zip(stream.played, counts, strict=True) if says(u, phrase)]
    rest = [(u, n) for u, n in zip(stream.played, counts, strict=True) if not says(u, phrase)]
    missed = [utterance.id for utterance, count in said if not count]
    alarms = [utterance.id for utterance, count in rest for _ in range(count)]
    hours = sum(utterance.duration_s for utterance, _ in rest) / 3600
    return {
        "phrase": phrase,
        "recordings": len(said),
        "misses": len(missed),
        "miss_rate": 100 * len(missed) / len(said) if said else None,
        "repeats": sum(max(0, count - 1) for _, count in said),
        "hours": hours,
        "false_alarms": len(alarms),
        "false_alarms_per_hour": len(alarms) / hours if hours else None,
        "missed": missed,
        "falsely_woken": alarms,
    }


def describe(reports: Sequence[dict[str, Any]]) -> Iterator[str]:
    for report in reports:
        parts = []
        if report["recordings"]:
            parts.append("missed {misses} of {recordings} ({miss_rate:.1f}%)".format(**report))
        if report["repeats"]:
            parts.append(f"woke again within a recording {report['repeats']} times")
        if hours := report["hours"]:
            # With no alarm, this is the bound at 95% confidence.
            rate = report["false_alarms_per_hour"]
            shown = f"{rate:.1f}" if rate else f"under {3 / hours:.1f}"
            parts.append(
                f"{report['false_alarms']} false alarms in {hours:.2f} h ({shown} an hour)"
            )
        yield f"{report['phrase']}: {'; '.join(parts)}"
