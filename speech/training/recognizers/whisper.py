"""From a recipe and two manifests to a Whisper decoder to adapt, and its examples.

The encoder stays frozen. Its output can then be cached, the padding after a clip need not be
computed, and `base` keeps the CTC head that times its words.
"""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor
from tqdm import tqdm

from speech import ranks
from speech.audio.augmentation import AugmentConfig, Augmenter, Change
from speech.data.manifest import Utterance
from speech.data.screening import Rejects
from speech.engines.scheduled import EncodedClip, ScheduledEngine
from speech.engines.settings import Decoding
from speech.engines.whisper import WhisperClip, WhisperEngine
from speech.errors import AudioError, SpeechError
from speech.models.checkpoint import Checkpoint
from speech.models.whisper.adapters import WhisperAdaptation
from speech.models.whisper.checkpoint import load_whisper
from speech.models.whisper.config import POSITION_SAMPLES, SAMPLE_RATE
from speech.models.whisper.encoder import Pooled
from speech.models.whisper.frozen import FrozenWhisper, frozen_whisper
from speech.runtime.device import choose_precision
from speech.settings import NonNegative, Settings, flattened
from speech.text.styling import is_punctuated, styled_like
from speech.training import feature_cache
from speech.training.config import TrainingConfig
from speech.training.recognizers.examples import (
    SpeechExamples,
    UtteranceConfig,
    read_split,
    require_text,
    spread,
)
from speech.training.recognizers.student import Student
from speech.training.task import Comparison, Task
from speech.training.transfer import load_trained, trained_state

_LANGUAGE_VOTERS = 32  # utterances
_AT_ONCE = 64


class AdapterConfig(Settings):
    language: str = "auto"
    rank: Annotated[int, Field(ge=0, le=256)] = 16  # 0 trains the decoder's blocks whole
    retention: NonNegative = 0.3


class WhisperData(UtteranceConfig):
    restyle: bool = True


class WhisperRecipe(Settings):
    kind: Literal["whisper"] = "whisper"
    init: str = "base"
    model: AdapterConfig = AdapterConfig()
    data: WhisperData = WhisperData()
    augment: AugmentConfig = AugmentConfig()
    training: TrainingConfig = TrainingConfig()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.augment.frequency_masks or self.augment.time_masks_per_s:
            raise ValueError("augment's masks are for spectrograms, not for Whisper")
        if self.training.workers:
            raise ValueError("training.workers must be 0 for Whisper")
        if self.data.max_duration_s > UtteranceConfig().max_duration_s:
            raise ValueError("data.max_duration_s must be at most 30, Whisper's window")
        return self


class EncoderOutput:
    """`Features` that hold all that the decoder attends to: each vector, and then its count."""

    sample_rate = SAMPLE_RATE
    hop_ms = 1000 * POSITION_SAMPLES // SAMPLE_RATE

    def __init__(self, whisper: FrozenWhisper) -> None:
        self._whisper = whisper
        self.size = whisper.config.d_model + 1
        self.cache_key = f"whisper-output-1-{whisper.cache_key}"

    def __call__(self, samples: Tensor) -> Tensor:
        window = self._whisper.config.max_source_positions * POSITION_SAMPLES
        with self._whisper.network.inference():
            ((audio, _),) = self._whisper.encode([samples[:window]], skip_padding=True)
        return torch.cat([audio.vectors.half(), audio.counts[:, None].half()], 1)


def whisper_task(recipe: WhisperRecipe, data: Path, device: torch.device) -> Task:
    augmenters = {"train": Augmenter(recipe.augment), "dev": Augmenter(AugmentConfig())}
    rejects = {split: Rejects() for split in augmenters}
    found = {}
    for split, augmenter in augmenters.items():
        longest_s = recipe.data.max_duration_s * min(1, *augmenter.config.speeds)
        found[split] = read_split(data, split, longest_s, rejects[split])
        require_text(found[split], data, split, rejects[split])
    found["dev"] = spread(found["dev"], recipe.data.max_dev_utterances)

    folder, earlier = WhisperAdaptation.find(recipe.init)
    frozen = frozen_whisper(folder, device, choose_precision("auto", device))
    listener = _Listener(frozen, cache=recipe.data.cache)
    language = listener.language(recipe.model.language, found["train"])
    tokenizer, start = (
        listener.engine.tokenizer,
        listener.engine.start_tokens(language, "transcribe"),
    )
    tokens = {}
    for split in found:
        texts = listener.restyled(found[split], language) if recipe.data.restyle else {}
        for utterance in found[split]:
            text = " ".join(texts.get(utterance, utterance.text).split())
            row = [*start, *tokenizer.encode(f" {text}" if text else ""), tokenizer.end]
            if len(row) > frozen.config.max_target_positions:
                rejects[split].add("more text than Whisper can write at once", utterance.id)
            else:
                tokens[utterance] = row
        found[split] = [utterance for utterance in found[split] if utterance in tokens]
        require_text(found[split], data, split, rejects[split])

    whisper = load_whisper(folder)
    origin = (
        earlier.origin
        if earlier
        else WhisperAdaptation.new_origin(recipe.init, folder, recipe.model.rank)
    )
    model = Student(whisper.decoder, origin.rank, len(start), recipe.model.retention)
    if earlier:
        load_trained(model.decoder, earlier.weights, recipe.init)

    def describe() -> Checkpoint:
        return WhisperAdaptation(origin, trained_state(model.decoder)).checkpoint()

    train, dev = (
        SpeechExamples(found[s], tokens.__getitem__, listener.features, a, cache=recipe.data.cache)
        for s, a in augmenters.items()
    )
    config = flattened(recipe.model_dump(mode="json"))
    config |= {"model.language": language, "model.rank": origin.rank}
    compared = Comparison([recipe.init], found["dev"], language)
    return Task(model, describe, train, dev, recipe.training, config, rejects, compared)


class _Listener:
    """What the stock model makes of utterances, from the same features that training reads."""

    def __init__(self, whisper: FrozenWhisper, *, cache: bool) -> None:
        self.engine, self.features = (
            WhisperEngine(whisper, skip_padding=True),
            EncoderOutput(whisper),
        )
        self._find = feature_cache.cached if cache else feature_cache.compute

    def language(self, named: str, utterances: list[Utterance]) -> str:
        if language := self.engine.resolve(Decoding(language=named)).language:
            return language
        spoken = [utterance for utterance in utterances if utterance.text]
        clips = dict(self._clips(spread(spoken, _LANGUAGE_VOTERS)))
        if not clips:
            raise SpeechError("none of the training audio can be read")
        votes: Counter[str] = Counter()
        for probabilities in ScheduledEngine(self.engine).detect_language(list(clips.values())):
            votes.update(probabilities)
        return votes.most_common(1)[0][0]

    def restyled(self, utterances: Sequence[Utterance], language: str) -> dict[Utterance, str]:
        """Texts that lack capitals or punctuation, with the stock model's."""
        plain = [u for u in utterances if u.text and not is_punctuated(u.text)]
        own, drafts = ranks.share(sorted(plain, key=lambda u: u.duration_s)), {}
        hidden = True if ranks.rank() else None
        for start in tqdm(range(0, len(own), _AT_ONCE), "punctuating", disable=hidden, leave=False):
            clips = dict(self._clips(own[start : start + _AT_ONCE]))
            greedy = [Decoding(language=language, beam_size=1)] * len(clips)
            heard = ScheduledEngine(self.engine).decode(list(clips.values()), greedy)
            for utterance, result in zip(clips, heard, strict=True):
                drafts[utterance] = "".join(word.word for word in result.words)
        everyone = (pair for part in ranks.gather(drafts) for pair in part.items())
        return {utterance: styled_like(utterance.text, draft) for utterance, draft in everyone}

    def _clips(self, utterances: Sequence[Utterance]) -> Iterator[tuple[Utterance, EncodedClip]]:
        model = self.engine.model
        for utterance in utterances:
            with contextlib.suppress(AudioError):  # it is named when its batch is made
                rows = self._find(self.features, utterance, Change()).to(model.device)
                audio = Pooled(rows[:, :-1].to(model.network.dtype), rows[:, -1].float())
                positions = int(utterance.duration_s * 1000 / self.features.hop_ms)
                yield (
                    utterance,
                    EncodedClip(WhisperClip(audio, max(1, positions)), utterance.duration_s),
                )
