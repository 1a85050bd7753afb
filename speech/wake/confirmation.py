"""The second stage: whether Whisper hears the phrase where the trigger fired, or other words."""

from typing import Any

import numpy as np
import soxr
import torch

from speech.audio.resampling import Samples
from speech.engines.engine import Engine
from speech.engines.scheduled import EncodedClip, ScheduledEngine
from speech.engines.settings import Decoding
from speech.models.trigger.config import SAMPLE_RATE
from speech.runtime.scheduler import Urgency
from speech.text.normalizers import basic
from speech.text.words import bare
from speech.wake.history import History
from speech.wake.sounds import closest
from speech.wake.spotter import Candidate

MODEL = "base"
_GREEDY = Decoding(language="en", beam_size=1)
_LEAD_S = 0.2
_LONGEST_S = 4
_SAME = 0.7  # in phones: a reading nearer than this is the phrase in another spelling
_FAR = 3.3  # and one further is a sign that Whisper could not make the clip out

# In log-odds, from one logistic regression; docs/benchmarks.md has its data.
_TRIGGER_WEIGHT = 0.38
_READ_ODDS = 10.6
_OFFSET, _TOTAL_WEIGHT, _WEAKEST_WEIGHT = 5.9, 0.7, 0.42
_TOKEN_ALLOWANCE, _MOST_TOKENS = 1.76, 3  # each token costs something even when it is right
_RIVAL_COST = 6.0


class Confirmer:
    def __init__(self, engine: Engine[Any]) -> None:
        self._model = ScheduledEngine(engine, Urgency.LIVE)
        silence = self._encode(np.zeros(SAMPLE_RATE, np.float32))  # the first run is slow
        self._model.decode([silence], [_GREEDY])

    def odds(self, candidate: Candidate, history: History) -> float:
        """The log-odds that the phrase was said."""
        start_s = max(candidate.start_s - _LEAD_S, candidate.time_s - _LONGEST_S)
        clip, text = self._encode(history.span(start_s, history.now_s)), candidate.phrase.text
        (reading,) = self._model.decode([clip], [_GREEDY])
        heard, trigger = closest(candidate.phrase, reading.words), _TRIGGER_WEIGHT * candidate.logit
        if heard.distance < _SAME:
            return trigger + _READ_ODDS
        # The tokens of "Alex" are as likely when "Alexis" is said, unless a word's end must follow.
        endings = ".," if bare(heard.text).startswith(bare(text)) else [""]
        texts = [form + ending for form in _spellings(text) for ending in endings]
        scores = self._model.score(clip, texts, "en")
        total = float(torch.stack([row.sum() for row in scores]).logsumexp(0))
        weakest = max(float(row.min()) for row in scores)  # so that one wrong word fails a phrase
        tokens = min(_MOST_TOKENS, min(map(len, scores)) - len(endings[0]))
        own = _TOTAL_WEIGHT * total + _WEAKEST_WEIGHT * weakest + _TOKEN_ALLOWANCE * tokens
        rival = _RIVAL_COST * heard.probability * min(1, max(0, _FAR - heard.distance))
        return trigger + own - rival + _OFFSET

    def _encode(self, samples: Samples) -> EncodedClip:
        rate = self._model.engine.sample_rate
        return self._model.encode([soxr.resample(samples, SAMPLE_RATE, rate)])[0]


def _spellings(text: str) -> list[str]:
    plain = basic(text)
    title = " ".join(word.capitalize() for word in plain.split())
    forms = [text.strip(".,!?"), plain, plain.capitalize(), title]
    if plain.count(" ") == 1:
        forms += [form.replace(" ", ", ") for form in forms[2:]]
    return list(dict.fromkeys(forms))
