"""Whether a pause ends a sentence, or its speaker is only thinking."""

from collections.abc import Sequence

import soxr

from speech.audio.resampling import Samples
from speech.engines.scheduled import ScheduledEngine
from speech.formats.segments import Word
from speech.models.trigger.config import SAMPLE_RATE

_FULL_STOPS = tuple(".?!\u3002\uff1f\uff01\u061f\u0964")  # with Chinese, Arabic and Hindi ones
_CONTEXT_WORDS = 12
# Lower cuts more commands short, and higher keeps more people waiting after a whole one.
_SURE = 0.6


def seems_finished(
    model: ScheduledEngine, clip: Samples, words: Sequence[Word], language: str | None
) -> bool:
    """Whisper puts a full stop after most fragments too, so its probability is what counts."""
    text = "".join(word.word for word in words[-_CONTEXT_WORDS:]).strip()
    if not model.engine.capabilities.scoring:
        return text.endswith(_FULL_STOPS) and not text.endswith("..")
    if len(words) > _CONTEXT_WORDS:
        clip = clip[round(words[-_CONTEXT_WORDS].start * SAMPLE_RATE) :]
    marks = dict.fromkeys(mark for mark in (*".?!", text[-1:]) if mark in _FULL_STOPS)
    sentences = [text.rstrip("".join(_FULL_STOPS) + ",") + mark for mark in marks]
    (encoded,) = model.encode([soxr.resample(clip, SAMPLE_RATE, model.engine.sample_rate)])
    if language is None:
        (chances,) = model.detect_language([encoded])
        language = max(chances, key=chances.__getitem__)
    return sum(float(row[-1].exp()) for row in model.score(encoded, sentences, language)) >= _SURE
