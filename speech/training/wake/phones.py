"""From a recipe and aligned manifests to the wake trigger's phone network and its examples."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from speech.data.phone_manifest import SpokenWord
from speech.data.screening import Rejects
from speech.errors import SpeechError
from speech.models.checkpoint import Checkpoint, load_weights
from speech.models.trigger.config import PhoneNetConfig
from speech.models.trigger.phone_net import PhoneNet
from speech.settings import Settings, Share, flattened
from speech.text.phones import SILENCE
from speech.training.config import TrainingConfig
from speech.training.task import Batch, Task
from speech.training.wake.aligned_scenes import AlignedScenes, usable_rows
from speech.training.wake.scenes import FRAMES_PER_S, SceneConfig, Scenery

_LONGEST_JOIN_S = 0.02  # a longer gap between words is a pause


class PhoneRecipe(Settings):
    kind: Literal["phones"] = "phones"
    init: str = ""
    # How much of `init` is mixed back into the result (Wortsman et al., 2022). The mean of the two
    # keeps what `init` did well, which training on other scenes would lose.
    init_share: Share = 0
    model: PhoneNetConfig = PhoneNetConfig()
    scenes: SceneConfig = SceneConfig()
    training: TrainingConfig = TrainingConfig()


class PhoneExamples(AlignedScenes):
    def batch(self, indices: Sequence[int], epoch: int) -> Batch | None:
        scenes = [scene for index in indices if (scene := self.scene(index))]
        if not scenes:
            return None
        power = torch.stack([power for _, power, _ in scenes])
        targets = torch.stack([frame_labels(words, power.shape[1]) for _, _, words in scenes])
        lengths = torch.full((len(power),), power.shape[1])
        return Batch(power, lengths, targets, lengths)


def frame_labels(words: Sequence[SpokenWord], frames: int) -> Tensor:
    """(frames, 3): each frame's phone, the one before it and the one after."""
    phones, ends_s = [SILENCE, SILENCE], [0.0]
    for word in words:
        if word.edges_s[0] > ends_s[-1] + _LONGEST_JOIN_S:
            phones.append(SILENCE)
            ends_s.append(word.edges_s[0])
        phones += word.phones
        ends_s += word.edges_s[1:]
    ids = np.array([*phones, SILENCE, SILENCE])
    places = np.searchsorted(ends_s, (np.arange(frames) + 0.5) / FRAMES_PER_S) + 1
    labels = ids[places[:, None] + (0, -1, 1)]
    labels[labels[:, 0] == SILENCE] = SILENCE  # nobody can tell what a pause will end in
    return torch.from_numpy(labels)


def phone_task(recipe: PhoneRecipe, data: Path, init: Checkpoint | None) -> Task:
    rejects = {split: Rejects() for split in ("train", "dev")}
    scenery = Scenery(recipe.scenes)
    train, dev = (
        PhoneExamples(usable_rows(data / f"{split}.jsonl", left_out), scenery)
        for split, left_out in rejects.items()
    )
    model = PhoneNet(recipe.model)
    if init:
        load_weights(model, init.weights, recipe.init)
    elif recipe.init_share:
        raise SpeechError("init_share needs init=, a model from wake-phones")

    def describe() -> Checkpoint:
        own = model.checkpoint()
        if not init:
            return own
        share, old = recipe.init_share, init.weights
        return replace(
            own, weights={n: w.cpu().lerp(old[n].float(), share) for n, w in own.weights.items()}
        )

    config = flattened(recipe.model_dump(mode="json"))
    return Task(model, describe, train, dev, recipe.training, config, rejects)
