"""The first stage: the trigger GRU on a stream, and the peaks of its output."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from speech.audio.resampling import Samples
from speech.models.trigger.config import SAMPLE_RATE, STEP_S
from speech.models.trigger.features import WakeSpectrogram
from speech.models.trigger.model import Heard, Trigger, phrase_batch
from speech.models.trigger.phrase import Phrase

# Steps computed at once. More costs less processor time, and adds half its length to the delay.
BLOCK_STEPS = 4
BLOCK = round(BLOCK_STEPS * STEP_S * SAMPLE_RATE)
# A peak is over once it has gone this many steps without this rise in log-odds.
_PATIENCE_STEPS, _RISE = 2, 0.3
# A peak hides those after it for this long, unless they are higher by `_HIGHER`.
_SHADOW_S, _HIGHER = 0.8, 2.0


@dataclass(frozen=True)
class Candidate:
    phrase: Phrase
    logit: float
    margin: float  # over the threshold at which the GRU wakes by itself
    time_s: float
    start_s: float  # roughly, of the phrase
    end_s: float


class Peaks:
    """Turns one phrase's log-odds, a step at a time, into candidates."""

    def __init__(self, model: Trigger, phrase: Phrase, threshold: float) -> None:
        self._config, self._phrase, self._threshold = model.config, phrase, threshold
        self._shadow_s = _SHADOW_S + model.config.label_window_ms / 1000
        self._step = self._level_steps = 0
        self._best: Candidate | None = None
        self._last: Candidate | None = None

    def feed(self, logit: float, length_steps: float) -> Candidate | None:
        self._step += 1
        best, last, time_s = self._best, self._last, self._step * STEP_S
        if best is None:
            hidden = last and time_s - last.time_s < self._shadow_s and logit < last.logit + _HIGHER
            if logit < self._threshold or hidden:
                return None
        if best is None or logit > best.logit:
            end_s = max(0, time_s - self._config.phones.delay_steps * STEP_S)
            start_s = max(0, end_s - length_steps * STEP_S)
            start_s = min(start_s, best.start_s) if best else start_s
            margin = logit - self._config.threshold
            self._best = Candidate(self._phrase, logit, margin, time_s, start_s, end_s)
        rose = best is None or logit > best.logit + _RISE
        self._level_steps = 0 if rose else self._level_steps + 1
        return self.take() if self._level_steps >= _PATIENCE_STEPS else None

    def take(self, least: float = -math.inf) -> Candidate | None:
        """The peak so far, if it is that high."""
        if self._best is None or self._best.logit < least:
            return None
        self._last, self._best = self._best, None
        return self._last


class Detector:
    """One model, listening to one stream for its phrases.

    The output goes on rising well after a phrase, so from `sure` on, the top is not waited for.
    """

    def __init__(
        self, model: Trigger, phrases: Sequence[Phrase], threshold: float, sure: float = math.inf
    ) -> None:
        self._sure = sure
        self._model, self._stft = model, WakeSpectrogram().stft
        self._state = model.start(phrase_batch([[phrase.words for phrase in phrases]]))
        self._peaks = [Peaks(model, phrase, threshold) for phrase in phrases]
        self._held = np.zeros(len(self._stft.window) - self._stft.hop, np.float32)

    @torch.inference_mode()
    def hear(self, block: Samples) -> Heard:
        """The model's output for a whole number of steps of audio."""
        samples = np.concatenate([self._held, block])
        self._held = samples[len(block) :]
        power = self._stft.whole_frames(torch.from_numpy(samples))
        heard, self._state = self._model.step(power[None], self._state)
        return heard

    def feed(self, block: Samples) -> list[Candidate]:
        heard = self.hear(block)
        found = [
            candidate
            for logits, lengths in zip(
                heard.logits[0].tolist(), heard.steps[0].tolist(), strict=True
            )
            for peaks, logit, length in zip(self._peaks, logits, lengths, strict=True)
            if (candidate := peaks.feed(logit, length))
        ]
        return found + [early for peaks in self._peaks if (early := peaks.take(self._sure))]
