"""Running a recogniser over a manifest's utterances."""

from collections.abc import Iterator, Sequence
from typing import Any

from speech.data.manifest import Utterance
from speech.engines.engine import Engine
from speech.engines.scheduled import ScheduledEngine
from speech.engines.settings import Decoding
from speech.formats.corrections import Corrections, Corrector
from speech.formats.segments import joined
from speech.transcribe import pipeline
from speech.transcribe.options import Options

_LONGEST_WHOLE_S = 40  # above any utterance of the public corpora
_AT_ONCE = 64


def hear(
    engine: Engine[Any],
    utterances: Sequence[Utterance],
    decoding: Decoding,
    corrections: Corrections | None = None,
) -> Iterator[str]:
    """The text of each. A trained model reads an utterance whole, as it did in training.

    Whisper, and anything long, go the way of `speech transcribe`.
    """
    model, corrections = ScheduledEngine(engine), corrections or Corrections()
    for start in range(0, len(utterances), _AT_ONCE):
        group = dict(enumerate(utterances[start : start + _AT_ONCE]))
        texts: dict[int, str] = {}
        if engine.capabilities.whole_utterances:
            whole = [index for index in group if group[index].duration_s <= _LONGEST_WHOLE_S]
            clips = model.encode([group[index].samples(engine.sample_rate) for index in whole])
            results = model.decode(clips, [decoding] * len(clips))
            for index, result in zip(whole, results, strict=True):
                words = Corrector(corrections).words(result.words, decoding.language)
                texts[index] = " ".join(joined(words).split())
        rest = [index for index in group if index not in texts]
        recordings = [group[index].recording() for index in rest]
        transcriptions = pipeline.run(model, recordings, Options(decoding, corrections=corrections))
        for index, recording, transcription in zip(rest, recordings, transcriptions, strict=True):
            texts[index] = transcription.result().text
            group[index].check(recording)
        yield from (texts[index] for index in group)
