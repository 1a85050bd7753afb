"""From a recipe and manifests with speakers to the speaker head and its examples."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from speech.data.manifest import read_manifest
from speech.errors import SpeechError
from speech.models.checkpoint import Checkpoint, load_weights
from speech.models.speaker.features import FrozenBlocks
from speech.models.speaker.model import SpeakerConfig, SpeakerHead
from speech.runtime.device import cpu_has_bfloat16
from speech.settings import Settings, flattened
from speech.training.config import TrainingConfig
from speech.training.speakers.crops import voice_crops
from speech.training.task import Batch, Task
from speech.training.waveform_scenes import SceneConfig

_CROPS_FOR_AN_EXAMPLE = 5  # a voice with more is drawn more often
_CUT_FRAMES = (16, 24, 32)
_SHRINKAGE = 0.05  # of the covariance within a voice, whose rarest directions are noise
Voices = Mapping[str, Sequence[Tensor]]


class SpeakerRecipe(Settings):
    kind: Literal["speakers"] = "speakers"
    init: str = ""
    model: SpeakerConfig = SpeakerConfig()
    scenes: SceneConfig = SceneConfig()
    training: TrainingConfig = TrainingConfig()  # its batch size counts pairs


class VoicePairs:
    """Each example is two crops of one voice. With `cut`, a batch's crops have one length."""

    def __init__(self, voices: Voices, *, cut: bool) -> None:
        self._voices, self._cut = voices, cut
        self._ids = {name: index for index, name in enumerate(voices)}
        most = max(map(len, voices.values()))
        # A voice's examples are far apart, since the first epoch takes them in order.
        self.names: Sequence[str] = [
            name
            for skipped in range(0, most, _CROPS_FOR_AN_EXAMPLE)
            for name, crops in voices.items()
            if len(crops) >= skipped + 2
        ]
        self.sizes: Sequence[float] = [1.0] * len(self.names)
        self.digest = hashlib.sha256(repr(self.names).encode()).hexdigest()

    def batch(self, indices: Sequence[int], epoch: int) -> Batch:
        frames, voices = [], []
        steps = torch.arange(_CUT_FRAMES[int(torch.randint(len(_CUT_FRAMES), ()))])
        for name in (self.names[index] for index in indices):
            for choice in torch.randperm(len(self._voices[name]))[:2].tolist():
                crop = self._voices[name][choice]
                if self._cut:
                    crop = crop[(steps + torch.randint(len(crop), ())) % len(crop)]
                frames.append(crop)
                voices.append([self._ids[name]])
        return Batch.of(frames, voices)


@torch.no_grad()
def start_from_lda(model: SpeakerHead, voices: Voices) -> None:
    """Make the head a linear discriminant of the crops' means, which training then improves."""
    some = torch.cat([crops[0][::8] for crops in voices.values()]).float()
    model.centre, model.spread = some.mean(0), some.std(0).clamp(min=1e-3)
    groups = [
        (torch.stack([crop.float().mean(0) for crop in crops]) - model.centre) / model.spread
        for crops in voices.values()
    ]
    apart = torch.cat([group - group.mean(0) for group in groups])
    within = (apart.T @ apart / (len(apart) - len(groups))).double()
    within += _SHRINKAGE * within.diag().mean() * torch.eye(len(within))
    whitening = torch.linalg.inv(torch.linalg.cholesky(within)).float()
    means = torch.stack([group.mean(0) for group in groups]) @ whitening.T
    directions = torch.linalg.eigh(means.T @ means)[1][:, -model.config.size :]
    model.direct.weight.copy_(directions.T @ whitening / model.config.size**0.5)
    model.output.weight.mul_(0.1)
    model.output.bias.zero_()


def speaker_task(
    recipe: SpeakerRecipe, data: Path, device: torch.device, init: Checkpoint | None
) -> Task:
    half = recipe.training.cpu_bfloat16 and device.type == "cpu" and cpu_has_bfloat16()
    dtype = torch.bfloat16 if half else torch.float32
    blocks, splits = FrozenBlocks(recipe.model.whisper, recipe.model.blocks, device, dtype), []
    for path in (data / "train.jsonl", data / "dev.jsonl"):
        voices = voice_crops(read_manifest(path), blocks, recipe.scenes)
        splits.append({name: crops for name, crops in voices.items() if len(crops) > 1})
        if len(splits[-1]) < 2:
            raise SpeechError(f"{path} needs two or more speakers, each with 2 s of speech")
    model = SpeakerHead(recipe.model, blocks.size)
    if init:
        load_weights(model, init.weights, recipe.init)
    else:
        start_from_lda(model, splits[0])
    train, dev = VoicePairs(splits[0], cut=True), VoicePairs(splits[1], cut=False)
    config = flattened(recipe.model_dump(mode="json"))
    return Task(model, model.checkpoint, train, dev, recipe.training, config, {})
