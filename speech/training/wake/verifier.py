"""From a recipe and aligned manifests to the wake verifier and its examples."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from speech.data.phone_manifest import Aligned, SpokenWord
from speech.data.screening import Rejects
from speech.errors import AudioError
from speech.models.birnn.features import side_by_side
from speech.models.checkpoint import Checkpoint, load_weights
from speech.models.trigger.model import phrase_batch
from speech.models.verifier.head import word_tokens
from speech.models.verifier.model import Verifier, VerifierConfig
from speech.models.whisper.checkpoint import find_checkpoint
from speech.models.whisper.frozen import FrozenWhisper, frozen_whisper
from speech.nn.batches import padded
from speech.notices import Notice
from speech.runtime.device import choose_precision
from speech.settings import Settings, flattened
from speech.training.batching import seed_for
from speech.training.config import TrainingConfig
from speech.training.task import Task, VerifierBatch
from speech.training.wake.aligned_scenes import usable_rows
from speech.training.wake.clips import CLIP_S, ClipConfig, Clips
from speech.training.wake.verifier_phrases import PHRASES, phrases_for


class VerifierRecipe(Settings):
    kind: Literal["verifier"] = "verifier"
    init: str = ""
    model: VerifierConfig = VerifierConfig()
    scenes: ClipConfig = ClipConfig()
    training: TrainingConfig = TrainingConfig()


class VerifierExamples:
    """No clip is ever heard twice, so Whisper encodes each as it is made."""

    def __init__(
        self, rows: Sequence[Aligned], recipe: VerifierRecipe, whisper: FrozenWhisper
    ) -> None:
        self._clips, self._whisper = Clips(rows, recipe.scenes), whisper
        self._layers = recipe.model.layers
        self.names: Sequence[str] = [row.utterance.id for row in self._clips.rows]
        self.sizes: Sequence[float] = [CLIP_S] * len(self.names)
        self.digest = f"{seed_for([(row.utterance.id, row.words) for row in rows]):x}"

    def batch(self, indices: Sequence[int], epoch: int) -> VerifierBatch | None:
        chance = np.random.default_rng(int(torch.randint(1 << 62, ())))
        clips, tokens, phrases = [], [], []
        for index in indices:
            try:
                samples, words = self._clips.clip(index, chance)
            except AudioError as error:
                Notice("left_out", f"left out of its batch: {error}").log()
                continue
            if own := phrases_for(words, chance):
                clips.append(torch.from_numpy(samples))
                tokens.append(torch.tensor(_tokens_within(words), dtype=torch.long))
                phrases.append([(phones,) for phones in own])
        if not clips:
            return None
        with self._whisper.network.inference():
            found = self._whisper.encode(clips, skip_padding=True, depth=max(self._layers))
            features = [side_by_side(each.layers, self._layers) for each in found]
        phones = phrase_batch(phrases).phones
        said = (torch.arange(PHRASES) < PHRASES // 2).repeat(len(clips), 1)
        return VerifierBatch(torch.stack(features), *padded(tokens), phones, said)


def _tokens_within(words: Sequence[SpokenWord]) -> list[int]:
    """Those whose middles are in the clip."""
    return [
        token
        for word in words
        for token, edges in zip(
            word_tokens(word.phones), itertools.pairwise(word.edges_s), strict=True
        )
        if 0 < sum(edges) / 2 < CLIP_S
    ]


def verifier_task(
    recipe: VerifierRecipe, data: Path, device: torch.device, init: Checkpoint | None
) -> Task:
    folder = find_checkpoint(recipe.model.whisper)
    whisper = frozen_whisper(folder, device, choose_precision("auto", device))
    rejects = {split: Rejects() for split in ("train", "dev")}
    train, dev = (
        VerifierExamples(usable_rows(data / f"{split}.jsonl", left_out), recipe, whisper)
        for split, left_out in rejects.items()
    )
    model = Verifier(recipe.model, whisper.config.d_model)
    if init:
        load_weights(model, init.weights, recipe.init)
    config = flattened(recipe.model_dump(mode="json"))
    return Task(model, model.checkpoint, train, dev, recipe.training, config, rejects)
