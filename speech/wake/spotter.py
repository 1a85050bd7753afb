"""The first stage: the trigger GRU on a stream, and the peaks of its output."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from speech.audio.framing import Framer
from speech.audio.resampling import Samples
from speech.models.trigger.config import SAMPLE_RATE, STEP_S, STRIDE
from speech.models.trigger.features import WakeSpectrogram
from speech.models.trigger.matching import Phrases
from speech.models.trigger.model import Heard, Trigger, phrase_batch
from speech.models.trigger.phrase import Phrase
from speech.runtime.workers import one_thread
from speech.wake.preceding import PrecedingAudio

# Steps computed at once. More costs less processor time, and adds half its length to the delay.
BLOCK_STEPS = 4
BLOCK = round(BLOCK_STEPS * STEP_S * SAMPLE_RATE)
_CLOSING_BLOCKS = 3  # of silence, since the trigger fires a little after a phrase
# A peak is over once it has gone this many steps without this rise in log-odds.
_PATIENCE_STEPS, _RISE = 2, 0.3
# A peak hides those after it for this long, unless they are higher by `_HIGHER`.
_SHADOW_S, _HIGHER = 0.8, 2.0
# In log-odds. Most chance matches are in running speech, and few people wake a device there.
_EMBEDDED_COST = 3.5
_VOICE_BANDS = slice(3, 32)  # above hum and below hiss


@dataclass(frozen=True)
class Candidate:
    phrase: Phrase
    logit: float
    margin: float  # over the threshold at which the GRU wakes by itself
    time_s: float
    start_s: float  # roughly, of the phrase
    end_s: float
    embedded: float = 0  # in running speech, 0 to 1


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


class Spotter:
    """One model, listening to one stream for its phrases.

    The output goes on rising well after a phrase, so from `sure` on, the top is not waited for.
    """

    def __init__(
        self, model: Trigger, phrases: Sequence[Phrase], threshold: float, sure: float = math.inf
    ) -> None:
        self._sure, self._threshold = sure, threshold
        self._preceding = PrecedingAudio(model.config.phones.delay_steps)
        self._model, self._device = model, model.output.weight.device
        self._stft = WakeSpectrogram().stft.to(self._device)
        ways = [[phrase.words, *phrase.variants] for phrase in phrases]
        batch, most = phrase_batch([list(itertools.chain(*ways))]), max(map(len, ways))
        # (phrases, most): where each phrase's pronunciations are in the batch.
        stops = torch.tensor(list(map(len, ways))).cumsum(0)[:, None]
        starts = torch.cat([stops.new_zeros(1, 1), stops[:-1]])
        self._ways = torch.minimum(starts + torch.arange(most), stops - 1).to(self._device)
        self._state = model.start(Phrases(*(part.to(self._device) for part in batch)))
        self._peaks = [Peaks(model, phrase, threshold) for phrase in phrases]
        overlap = len(self._stft.window) - self._stft.hop
        self._framer = Framer(len(self._stft.window), overlap, lead=overlap)

    @one_thread()
    @torch.inference_mode()
    def hear(self, block: Samples) -> tuple[Heard, Tensor]:
        """The model's output for a whole number of steps of audio, and each step's power.

        A phrase's output is that of whichever of its pronunciations fits best.
        """
        power = self._stft.mel_power(torch.from_numpy(self._framer.feed(block)).to(self._device))
        heard, self._state = self._model.step(power[None], self._state)
        logits, best = heard.logits[..., self._ways].max(-1, keepdim=True)
        steps = heard.steps[..., self._ways].gather(-1, best)
        heard = Heard(logits[..., 0], steps[..., 0], heard.silence)
        return heard, power[:, _VOICE_BANDS].reshape(len(power) // STRIDE, -1).sum(1)

    def feed(self, block: Samples) -> list[Candidate]:
        return self.feed_together(block[None])[0]

    def feed_together(self, blocks: Samples) -> list[list[Candidate]]:
        """Each block's candidates, from one pass of the model over all of them."""
        heard, power = self.hear(blocks.ravel())
        # One table, so that a GPU is waited for once a pass.
        table = torch.cat([power[None], heard.silence, heard.logits[0].T, heard.steps[0].T])
        return [self._candidates(*part.tolist()) for part in table.cpu().chunk(len(blocks), 1)]

    def _candidates(
        self, powers: list[float], silences: list[float], *rows: list[float]
    ) -> list[Candidate]:
        self._preceding.add(powers, silences)
        found = [
            candidate
            for peaks, logits, lengths in zip(
                self._peaks, rows, rows[len(self._peaks) :], strict=False
            )
            for candidate in (*map(peaks.feed, logits, lengths), peaks.take(self._sure))
            if candidate
        ]
        return [each for each in map(self._in_context, found) if each.logit >= self._threshold]

    def _in_context(self, candidate: Candidate) -> Candidate:
        embedded = self._preceding.embedded(candidate.start_s, candidate.end_s)
        logit, margin = (x - _EMBEDDED_COST * embedded for x in (candidate.logit, candidate.margin))
        return replace(candidate, logit=logit, margin=margin, embedded=embedded)


def closing_blocks(rest: Samples) -> Samples:
    """The last of a stream and some silence, as whole blocks."""
    return np.pad(rest, (0, _CLOSING_BLOCKS * BLOCK - len(rest))).reshape(-1, BLOCK)


def blocks_of(stream: Iterable[Samples]) -> Iterator[Samples]:
    framer = Framer(BLOCK)
    for samples in stream:
        yield from framer.feed(samples)
    yield from closing_blocks(framer.rest)
