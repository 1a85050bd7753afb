"""From a recipe and two manifests to a Granite to adapt, and its examples.

On a CPU only the top blocks learn, so the others run once for each clip and their output is
cached. On a GPU all the blocks learn, from audio that is changed anew in every epoch.
"""

import contextlib
import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import torch
from pydantic import Field
from tqdm import tqdm

from speech import ranks
from speech.audio.augmentation import AugmentConfig, Augmenter, Change
from speech.data.manifest import Utterance
from speech.data.screening import Rejects
from speech.errors import AudioError, SpeechError
from speech.models.birnn.features import Features
from speech.models.checkpoint import Checkpoint
from speech.models.granite.adapters import GraniteAdaptation
from speech.models.granite.model import SAMPLE_RATE, GraniteConfig, load_granite
from speech.nn.batches import padded, plan
from speech.runtime.device import cpu_has_bfloat16
from speech.settings import Count, NonNegative, Settings, flattened
from speech.text.identification import language_of
from speech.text.rare_words import rare_words
from speech.text.styling import is_punctuated, styled_like, with_apostrophes
from speech.text.subwords import Subwords
from speech.training import feature_cache
from speech.training.config import TrainingConfig
from speech.training.recognizers.examples import (
    SpeechExamples,
    UtteranceConfig,
    read_split,
    require_text,
    spread,
)
from speech.training.recognizers.granite_features import (
    BlockOutputs,
    SpectrogramAugmenter,
    Spectrograms,
)
from speech.training.recognizers.granite_student import GraniteStudent
from speech.training.task import Comparison, Task
from speech.training.transfer import load_trained, trained_state

_CPU_BLOCKS = 4
# When all the blocks learn, this holds wherever the recipe is silent.
_WHOLE_AUGMENT = AugmentConfig(speeds=(0.9, 1, 1.1), frequency_masks=2, time_masks_per_s=0.5)


class AdapterConfig(Settings):
    blocks: Literal["auto", "all"] | Count = "auto"  # that learn, counted from the top
    rank: Annotated[int, Field(ge=1, le=256)] = 16
    retention: NonNegative = 0.4


class GraniteData(UtteranceConfig):
    restyle: bool = True


class GraniteRecipe(Settings):
    kind: Literal["granite"] = "granite"
    init: str = "granite"
    model: AdapterConfig = AdapterConfig()
    data: GraniteData = GraniteData()
    augment: AugmentConfig = AugmentConfig()
    training: TrainingConfig = TrainingConfig()


def granite_task(recipe: GraniteRecipe, data: Path, device: torch.device) -> Task:
    folder, earlier = GraniteAdaptation.find(recipe.init)
    config = GraniteConfig.read(folder)
    first = _first_block(recipe.model, config, earlier, device)
    recipe = _fitted(recipe, whole=not first)
    augmenters = {
        "train": (Augmenter if first else SpectrogramAugmenter)(recipe.augment),
        "dev": Augmenter(AugmentConfig()),
    }
    rejects = {split: Rejects() for split in augmenters}
    found = {}
    for split in augmenters:
        found[split] = read_split(data, split, recipe.data.max_duration_s, rejects[split])
        require_text(found[split], data, split, rejects[split])
    found["dev"] = spread(found["dev"], recipe.data.max_dev_utterances)

    new = GraniteAdaptation.new_origin
    origin = earlier.origin if earlier else new(recipe.init, folder, recipe.model.rank)
    dtype = _frozen_dtype(recipe.training, device)
    model = GraniteStudent(
        load_granite(folder), config, first, origin.rank, recipe.model.retention, dtype
    ).to(device)
    if earlier:
        started = trained_state(model.adapted) | dict(earlier.weights)
        load_trained(model.adapted, started, recipe.init)

    def new_features() -> Features:
        return BlockOutputs(folder, first, device) if first else Spectrograms(config)

    subwords, examples = Subwords(folder, config.vocab_size), {}
    drafts = _drafts(model, new_features(), subwords, found["train"] + found["dev"], recipe)
    # These load the frozen blocks again only for a clip that is not in the cache.
    features = new_features()
    # Where some transcripts have apostrophes, "well" is taken to mean "well" and not "we'll".
    stripped = not any(sign in u.text for u in found["train"] for sign in "'\u2019")
    for split, augmenter in augmenters.items():
        frames_per_s = SAMPLE_RATE / config.frame_samples / max(augmenter.config.speeds)
        tokens = {}
        for utterance in found[split]:
            draft = drafts.get(utterance, "") if recipe.data.restyle else ""
            text = with_apostrophes(utterance.text, draft) if stripped else utterance.text
            row = _target(text, draft, subwords)
            # CTC needs a frame for each token, and one between two that are the same.
            needed = len(row) + sum(a == b for a, b in itertools.pairwise(row))
            if needed > math.ceil(utterance.duration_s * frames_per_s):
                rejects[split].add("more text than Granite can write in its time", utterance.id)
            else:
                tokens[utterance] = row
        require_text(list(tokens), data, split, rejects[split])
        examples[split] = SpeechExamples(
            list(tokens), tokens.__getitem__, features, augmenter, cache=recipe.data.cache
        )

    def describe() -> Checkpoint:
        return GraniteAdaptation(origin, trained_state(model.adapted)).checkpoint()

    settings = flattened(recipe.model_dump(mode="json"))
    settings |= {"model.blocks": config.num_hidden_layers - first, "model.rank": origin.rank}
    compared = Comparison(
        [origin.model, recipe.init] if earlier else [recipe.init],
        found["dev"],
        language_of(" ".join(utterance.text for utterance in found["train"] + found["dev"])),
        rare_words((u.text, drafts[u]) for u in found["train"] if u in drafts),
    )
    train, dev = examples.values()
    return Task(model, describe, train, dev, recipe.training, settings, rejects, compared)


def _first_block(
    wanted: AdapterConfig,
    config: GraniteConfig,
    earlier: GraniteAdaptation | None,
    device: torch.device,
) -> int:
    """The lowest that learns. Those that an `earlier` run adapted always do."""
    total, blocks = config.num_hidden_layers, wanted.blocks
    if isinstance(blocks, str):
        blocks = min(total, _CPU_BLOCKS) if blocks == "auto" and device.type == "cpu" else total
    if blocks > total:
        raise SpeechError(f"model.blocks is {blocks}, but the model has only {total}")
    adapted = [int(name.split(".")[1]) for name in earlier.weights] if earlier else []
    first = min([total - blocks, *adapted])
    # The lowest blocks halve the frames, and `BlockOutputs` needs that to be over.
    return first if first > max(config.subsample_layers, default=0) else 0


def _fitted(recipe: GraniteRecipe, *, whole: bool) -> GraniteRecipe:
    """With the augmentation that suits the blocks that learn."""
    augment = recipe.augment
    if whole:
        given = _WHOLE_AUGMENT.model_copy(update=augment.model_dump(exclude_unset=True))
        return recipe.model_copy(update={"augment": given})
    if augment.frequency_masks or augment.time_masks_per_s:
        raise SpeechError("augment's masks need model.blocks=all, since they cannot be cached")
    if recipe.training.workers:
        raise SpeechError("training.workers must be 0, unless model.blocks=all")
    return recipe


def _frozen_dtype(training: TrainingConfig, device: torch.device) -> torch.dtype:
    """The trainer's own for its products, so that no step has to convert the weights."""
    if device.type == "cpu":
        return torch.bfloat16 if training.cpu_bfloat16 and cpu_has_bfloat16() else torch.float32
    return torch.float16 if training.mixed_precision else torch.float32


def _drafts(
    model: GraniteStudent,
    features: Features,
    subwords: Subwords,
    utterances: Sequence[Utterance],
    recipe: GraniteRecipe,
) -> dict[Utterance, str]:
    """What the stock model writes for each. This pass also fills the cache."""
    device, drafts = model.stock.head.weight.device, {}
    find = feature_cache.cached if recipe.data.cache else feature_cache.compute
    own = ranks.share(plan([u.duration_s for u in utterances], recipe.training.batch_size))
    for indices in tqdm(own, "listening", disable=True if ranks.rank() else None, leave=False):
        clips = {}
        for index in indices:
            with contextlib.suppress(AudioError):  # it is named when its batch is made
                clips[index] = find(features, utterances[index], Change())
        if clips:
            inputs, lengths = padded(list(clips.values()))
            paths = model.best_paths(inputs.to(device), lengths, stock=True)
            for index, path in zip(clips, paths, strict=True):
                drafts[utterances[index]] = "".join(subwords.spell(path)).strip()
    return dict(pair for part in ranks.gather(drafts) for pair in part.items())


def _target(text: str, draft: str, subwords: Subwords) -> list[int]:
    """The tokens of `text`, with the capitals and punctuation of `draft` if it lacks its own."""
    text = " ".join((text if is_punctuated(text) else styled_like(text, draft)).split())
    # A transcript may hold "<unk>", which is this model's blank.
    return [token for token in subwords.encode(text) if subwords.spellings[token]] if text else []
