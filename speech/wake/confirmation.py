"""The second stage: how likely Whisper finds the phrase, in the audio where the trigger fired."""

from collections.abc import Callable
from typing import Any

import numpy as np
import soxr
import torch
from torch import Tensor

from speech.audio.resampling import Samples
from speech.engines.engine import Engine
from speech.models.trigger.config import SAMPLE_RATE
from speech.text.normalizers import basic
from speech.wake.history import History
from speech.wake.spotter import Candidate

_QUICK_MODEL, _CAREFUL_MODEL = "tiny", "base"
_LEAD_S = 0.2
_LONGEST_S = 4
# These were tuned together, on one real phrase and on other phrases in read speech.
_TOKEN_ALLOWANCE, _MOST_TOKENS = 3.0, 3  # each token costs something even when it is right
_TRIGGER_WEIGHT, _CAREFUL_WEIGHT, _OFFSET = 0.5, 0.7, 4.1
_EMBEDDED_COST = 2.0  # the clip is cut from its sentence, so Whisper cannot weigh that
_UNCLEAR = (-4, 2)  # the quick model's log-odds, around the bar; wider costs time


class Confirmer:
    """The quick model settles the clear cases, and the careful one the rest."""

    def __init__(self, load: Callable[[str], Engine[Any]]) -> None:
        self._quick, self._careful = load(_QUICK_MODEL), load(_CAREFUL_MODEL)
        for engine in (self._quick, self._careful):  # the first run is slow
            _token_scores(engine, np.zeros(SAMPLE_RATE, np.float32), "hello")

    def odds(self, candidate: Candidate, history: History, bar: float) -> float:
        """The log-odds that the phrase was said, found only as well as comparing to `bar` needs."""
        start_s = max(candidate.start_s - _LEAD_S, candidate.time_s - _LONGEST_S)
        clip = history.span(start_s, history.now_s)
        odds = _weighed(candidate, _token_scores(self._quick, clip, candidate.phrase.text))
        if not _UNCLEAR[0] < odds - bar < _UNCLEAR[1]:
            return odds
        careful = _weighed(candidate, _token_scores(self._careful, clip, candidate.phrase.text))
        return odds + _CAREFUL_WEIGHT * (careful - odds)


def _weighed(candidate: Candidate, scores: list[Tensor]) -> float:
    """The least likely token counts twice, so that a phrase with one wrong word fails."""
    total = float(torch.stack([row.sum() for row in scores]).logsumexp(0))
    weakest = max(float(row.min()) for row in scores)
    allowance = _TOKEN_ALLOWANCE * min(_MOST_TOKENS, *map(len, scores))
    trigger = _TRIGGER_WEIGHT * candidate.logit - _EMBEDDED_COST * candidate.embedded
    return (total + weakest) / 2 + allowance + trigger + _OFFSET


def _token_scores(engine: Engine[Any], clip: Samples, text: str) -> list[Tensor]:
    """For each way of writing `text`, its tokens' log-probabilities as the first of the clip."""
    encoded = engine.encode(soxr.resample(clip, SAMPLE_RATE, engine.sample_rate))
    return engine.score(encoded, _spellings(text), "en")


def _spellings(text: str) -> list[str]:
    plain = basic(text)
    title = " ".join(word.capitalize() for word in plain.split())
    forms = [text.strip(".,!?"), plain, plain.capitalize(), title]
    if plain.count(" ") == 1:
        forms += [form.replace(" ", ", ") for form in forms[2:]]
    return list(dict.fromkeys(forms))
