"""From a recipe and two manifests to a BiRNN and its examples."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from pydantic import Field

from speech.audio.augmentation import AugmentConfig, Augmenter
from speech.data.manifest import Utterance, read_manifest
from speech.data.screening import Rejects, screen
from speech.decoding.ctc import frames_needed
from speech.errors import AudioError, SpeechError
from speech.models.birnn.config import BiRNNConfig
from speech.models.birnn.features import Features, load_features
from speech.models.birnn.model import BiRNN
from speech.models.checkpoint import Checkpoint
from speech.runtime.device import choose_precision
from speech.settings import Natural, Positive, Settings, flattened
from speech.text import ngram
from speech.text.normalizers import NORMALIZERS
from speech.text.vocabulary import Vocabulary
from speech.training import feature_cache
from speech.training.batching import seed_for
from speech.training.config import TrainingConfig
from speech.training.task import Batch, Task
from speech.training.transfer import transfer

_log = logging.getLogger(__name__)


class DataConfig(Settings):
    normalizer: Literal["basic", "none"] = "basic"
    subwords: Annotated[int, Field(ge=0, le=100_000)] = 0  # the vocabulary's size; 0 is characters
    max_duration_s: Positive = 30
    max_dev_utterances: Natural = 0  # spread evenly over the manifest; 0 is all
    cache: bool = True
    language_model: bool = False  # one that `init` has is always kept, and added to


class SpeechRecipe(Settings):
    kind: Literal["birnn"] = "birnn"
    init: str = ""
    model: BiRNNConfig = BiRNNConfig()
    data: DataConfig = DataConfig()
    augment: AugmentConfig = AugmentConfig()
    training: TrainingConfig = TrainingConfig()


class SpeechExamples:
    def __init__(
        self,
        utterances: Sequence[Utterance],
        vocabulary: Vocabulary,
        features: Features,
        augmenter: Augmenter,
        *,
        cache: bool,
    ) -> None:
        self._utterances, self._vocabulary = utterances, vocabulary
        self._features, self._augmenter, self._cache = features, augmenter, cache
        self.names: Sequence[str] = [utterance.id for utterance in utterances]
        self.sizes: Sequence[float] = [utterance.duration_s for utterance in utterances]
        facts = [(u.id, u.text, u.offset_s, round(u.duration_s, 1)) for u in utterances]
        self.digest = f"{seed_for(facts):x}"

    def batch(self, indices: Sequence[int], epoch: int) -> Batch | None:
        inputs, targets = [], []
        for index in indices:
            utterance, variant = self._utterances[index], epoch + index
            if self._cache:
                variant %= self._augmenter.variants
            change = self._augmenter.draw(utterance.id, variant, utterance.duration_s)
            find = feature_cache.cached if self._cache else feature_cache.compute
            try:
                features = find(self._features, utterance, change)
            except AudioError as error:
                _log.warning("left out of its batch: %s", error)
                continue
            inputs.append(self._augmenter.mask(features, self._features.hop_ms))
            targets.append(self._vocabulary.encode(utterance.text))
        return Batch.of(inputs, targets) if inputs else None


def speech_task(
    recipe: SpeechRecipe, data: Path, device: torch.device, init: Checkpoint | None
) -> Task:
    front_end = recipe.model.front_end
    if front_end.kind == "whisper" and recipe.training.workers:
        raise SpeechError("training.workers must be 0 with a Whisper front end")
    augmenters = {"train": Augmenter(recipe.augment), "dev": Augmenter(AugmentConfig())}
    rejects = {split: Rejects() for split in augmenters}
    found = {s: _read(data / f"{s}.jsonl", recipe.data, rejects[s]) for s in augmenters}

    texts = [utterance.text for utterance in found["train"]]
    if init:
        vocabulary = init.vocabulary.grown(texts)
    elif recipe.data.subwords:
        vocabulary = Vocabulary.subwords(texts, recipe.data.subwords)
    else:
        vocabulary = Vocabulary.characters(texts)
    for split, augmenter in augmenters.items():
        frame_s = front_end.frame_ms / 1000 * max(augmenter.config.speeds)
        found[split] = _spellable(found[split], vocabulary, frame_s, rejects[split])
        if not any(utterance.text for utterance in found[split]):
            raise rejects[split].nothing_usable(data / f"{split}.jsonl", "it has no text")
    if limit := recipe.data.max_dev_utterances:
        found["dev"] = found["dev"][:: -(-len(found["dev"]) // limit)]

    if recipe.training.workers:  # a forked process cannot use CUDA
        device = torch.device("cpu")
    features = load_features(front_end, device, choose_precision("auto", device))
    model = BiRNN(_described(recipe.model, found["train"], init), vocabulary, features)
    if init:
        transfer(init, model, recipe.init)
    inherited = init.word_pairs if init else ""
    if recipe.data.language_model or inherited:
        pairs = ngram.count_grams(texts, ngram.STORED_ORDER)
        if inherited:
            pairs |= ngram.unpacked(inherited, recipe.init)
        model.word_pairs = ngram.packed(pairs)
    train, dev = (
        SpeechExamples(found[split], vocabulary, features, augmenter, cache=recipe.data.cache)
        for split, augmenter in augmenters.items()
    )
    config = flattened(recipe.model_dump(mode="json"))
    return Task(model, model.checkpoint, train, dev, recipe.training, config, rejects)


def _read(path: Path, config: DataConfig, rejects: Rejects) -> list[Utterance]:
    kept = []
    for utterance in screen(read_manifest(path), rejects):
        if utterance.duration_s > config.max_duration_s:
            rejects.add("longer than data.max_duration_s", utterance.id)
        else:
            kept.append(replace(utterance, text=NORMALIZERS[config.normalizer](utterance.text)))
    return kept


def _spellable(
    utterances: list[Utterance], vocabulary: Vocabulary, frame_s: float, rejects: Rejects
) -> list[Utterance]:
    kept = []
    for utterance in utterances:
        frames = int(utterance.duration_s / frame_s)
        needed = max(1, frames_needed(vocabulary.encode(utterance.text)))
        if needed > frames:
            name = f"{utterance.id} ({frames} frames for {needed} labels)"
            rejects.add("too short for the text under CTC", name)
        else:
            kept.append(utterance)
    return kept


def _described(config: BiRNNConfig, train: list[Utterance], init: Checkpoint | None) -> BiRNNConfig:
    """`config` with what is known only now, for whoever loads the model."""
    # An attention decoder gets lost in clips that are longer than any it has seen.
    seen_s = max(2, *(u.duration_s for u in train), init.config["longest_clip_s"] if init else 0)
    changes: dict[str, Any] = {"longest_clip_s": round(min(config.longest_clip_s, seen_s), 2)}
    folder = Path(config.front_end.model).expanduser()
    if config.front_end.kind == "whisper" and (folder / "config.json").is_file():
        changes["front_end"] = config.front_end.model_copy(update={"model": str(folder.resolve())})
    return config.model_copy(update=changes)
