"""The second stage: whether the phrase was said where the trigger fired, or something like it."""

import math
from typing import Any, cast

import numpy as np
import soxr
import torch
from torch import Tensor

from speech.audio.resampling import Samples
from speech.engines.engine import Engine
from speech.engines.scheduled import EncodedClip, ScheduledEngine
from speech.engines.settings import Decoding
from speech.engines.whisper import WhisperEngine
from speech.models.birnn.features import side_by_side
from speech.models.checkpoint import shipped_model
from speech.models.trigger.config import SAMPLE_RATE
from speech.models.trigger.model import phrase_batch
from speech.models.trigger.phrase import Phrase
from speech.models.verifier.model import Verifier
from speech.runtime.scheduler import Urgency
from speech.runtime.workers import one_thread
from speech.text.normalizers import basic
from speech.text.words import bare
from speech.wake.history import History
from speech.wake.sounds import closest
from speech.wake.spotter import Candidate

MODEL = "base"  # on whose encoder the verifier was trained
_GREEDY = Decoding(language="en", beam_size=1)
_LEAD_S = 0.2
_LONGEST_S = 4
_SAME = 0.7  # in phones: a reading nearer than this is the phrase in another spelling
_FAR = 3.3  # and one further is a sign that Whisper could not make the clip out

# In log-odds, from one logistic regression; docs/benchmarks.md has its data.
_OFFSET, _TRIGGER_WEIGHT, _VERIFIER_WEIGHT = 6.5, 0.2, 0.7
_TEXT_WEIGHT, _RIVAL_COST = 0.9, 7.0
_TOKEN_ALLOWANCE, _MOST_TOKENS = 0.97, 3  # each token costs something even when it is right
# Below this, from the sound alone, Whisper reads nothing. Higher saves time, and misses more.
_WORTH_READING = 3.7


class Confirmer:
    """The verifier and Whisper's decoder read one pass of its encoder."""

    def __init__(self, engine: Engine[Any]) -> None:
        self._whisper = whisper = cast(WhisperEngine, engine)
        self._model = ScheduledEngine(engine, Urgency.LIVE)
        width = whisper.model.config.d_model
        self._verifier = Verifier.load(shipped_model("wake-verifier"), width, engine.device)
        silence, _ = self._encode(np.zeros(SAMPLE_RATE, np.float32))  # the first run is slow
        self._model.decode([silence], [_GREEDY])

    def odds(self, candidate: Candidate, history: History) -> float:
        """The log-odds that the phrase was said, from all that has been heard since it began."""
        start_s = max(candidate.start_s - _LEAD_S, candidate.time_s - _LONGEST_S)
        clip, features = self._encode(history.span(start_s, history.now_s))
        verified = self._verified(features, candidate.phrase)
        odds = _OFFSET + _TRIGGER_WEIGHT * candidate.logit + _VERIFIER_WEIGHT * verified
        return odds + self._read(clip, candidate.phrase) if odds >= _WORTH_READING else -math.inf

    def _encode(self, samples: Samples) -> tuple[EncodedClip, Tensor]:
        """For the decoder, and for the verifier."""
        whisper = self._whisper

        def encode(clip: Samples) -> tuple[EncodedClip, Tensor]:
            with whisper.model.network.inference():
                ((state, layers),) = whisper.encode_layers([clip])
                features = side_by_side(layers, self._verifier.config.layers)
            return EncodedClip(state, len(clip) / whisper.sample_rate), features

        return self._model.run(encode, soxr.resample(samples, SAMPLE_RATE, whisper.sample_rate))

    @one_thread()
    @torch.inference_mode()
    def _verified(self, features: Tensor, phrase: Phrase) -> float:
        """The verifier's log-odds for whichever pronunciation fits best."""
        phones = phrase_batch([[phrase.words, *phrase.variants]]).phones.to(features.device)
        return float(self._verifier.judge(self._verifier.head(features[None]), phones).max())

    def _read(self, clip: EncodedClip, phrase: Phrase) -> float:
        """What Whisper's reading adds to the log-odds: zero if it sounds like the phrase."""
        (reading,) = self._model.decode([clip], [_GREEDY])
        heard = closest(phrase, reading.words)
        if heard.distance < _SAME:
            return 0
        # The tokens of "Alex" are as likely when "Alexis" is said, unless a word's end must follow.
        endings = ".," if bare(heard.text).startswith(bare(phrase.text)) else [""]
        texts = [form + ending for form in _spellings(phrase.text) for ending in endings]
        scores = self._model.score(clip, texts, "en")
        total = float(torch.stack([row.sum() for row in scores]).logsumexp(0))
        tokens = min(_MOST_TOKENS, min(map(len, scores)) - len(endings[0]))
        rival = _RIVAL_COST * heard.probability * min(1, max(0, _FAR - heard.distance))
        return _TEXT_WEIGHT * total + _TOKEN_ALLOWANCE * tokens - rival


def _spellings(text: str) -> list[str]:
    plain = basic(text)
    title = " ".join(word.capitalize() for word in plain.split())
    forms = [text.strip(".,!?"), plain, plain.capitalize(), title]
    if plain.count(" ") == 1:
        forms += [form.replace(" ", ", ") for form in forms[2:]]
    return list(dict.fromkeys(forms))
