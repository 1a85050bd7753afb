"""From a recipe and two manifests to a BiRNN and its examples."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from pydantic import Field

from speech.audio.augmentation import AugmentConfig, Augmenter
from speech.data.manifest import Utterance
from speech.data.screening import Rejects
from speech.decoding.ctc import frames_needed
from speech.engines.engine import UNDETERMINED
from speech.errors import SpeechError
from speech.models.birnn.config import BiRNNConfig
from speech.models.birnn.features import load_features
from speech.models.birnn.model import BiRNN
from speech.models.checkpoint import Checkpoint
from speech.runtime.device import choose_precision
from speech.settings import Settings, flattened
from speech.text import ngram
from speech.text.normalizers import NORMALIZERS
from speech.text.vocabulary import Vocabulary
from speech.training.config import TrainingConfig
from speech.training.recognizers.examples import (
    SpeechExamples,
    UtteranceConfig,
    read_split,
    require_text,
    spread,
)
from speech.training.task import Comparison, Task
from speech.training.transfer import transfer


class DataConfig(UtteranceConfig):
    normalizer: Literal["basic", "none"] = "basic"
    subwords: Annotated[int, Field(ge=0, le=100_000)] = 0  # the vocabulary's size; 0 is characters
    language_model: bool = False  # of the transcripts, which anyone with the file can then read


class SpeechRecipe(Settings):
    kind: Literal["birnn"] = "birnn"
    init: str = ""
    model: BiRNNConfig = BiRNNConfig()
    data: DataConfig = DataConfig()
    augment: AugmentConfig = AugmentConfig()
    training: TrainingConfig = TrainingConfig()


def speech_task(
    recipe: SpeechRecipe, data: Path, device: torch.device, init: Checkpoint | None
) -> Task:
    front_end = recipe.model.front_end
    if front_end.kind != "convolutions" and recipe.training.workers:
        raise SpeechError("training.workers must be 0 with a pretrained front end")
    augmenters = {"train": Augmenter(recipe.augment), "dev": Augmenter(AugmentConfig())}
    rejects = {split: Rejects() for split in augmenters}
    normalize, longest_s = NORMALIZERS[recipe.data.normalizer], recipe.data.max_duration_s
    found = {
        s: [replace(u, text=normalize(u.text)) for u in read_split(data, s, longest_s, rejects[s])]
        for s in augmenters
    }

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
        require_text(found[split], data, split, rejects[split])
    found["dev"] = spread(found["dev"], recipe.data.max_dev_utterances)

    if recipe.training.workers:  # a forked process cannot use CUDA
        device = torch.device("cpu")
    features = load_features(front_end, device, choose_precision("auto", device))
    model = BiRNN(_described(recipe.model, found["train"], init), vocabulary, features)
    if init:
        transfer(init, model, recipe.init)
    model.word_pairs = init.word_pairs if init else ""
    if recipe.data.language_model:
        pairs = ngram.count_grams(texts, ngram.STORED_ORDER)
        if model.word_pairs:
            pairs |= ngram.unpacked(model.word_pairs, recipe.init)
        model.word_pairs = ngram.packed(pairs)
    train, dev = (
        SpeechExamples(
            found[split],
            partial(_tokens, vocabulary),
            features,
            augmenter,
            cache=recipe.data.cache,
        )
        for split, augmenter in augmenters.items()
    )
    config = flattened(recipe.model_dump(mode="json"))
    baselines = [recipe.init] if init else []
    if front_end.kind != "convolutions":  # the user could have had that model without training
        baselines.append(front_end.model)
    language = None if recipe.model.language == UNDETERMINED else recipe.model.language
    compared = Comparison(baselines, found["dev"], language)
    return Task(model, model.checkpoint, train, dev, recipe.training, config, rejects, compared)


def _tokens(vocabulary: Vocabulary, utterance: Utterance) -> list[int]:
    return vocabulary.encode(utterance.text)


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
    if config.front_end.kind != "convolutions" and (folder / "config.json").is_file():
        changes["front_end"] = config.front_end.model_copy(update={"model": str(folder.resolve())})
    return config.model_copy(update=changes)
