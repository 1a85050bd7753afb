"""From a recipe and two manifests to a wake trigger and its examples."""

from pathlib import Path
from typing import Literal

from speech.data.screening import Rejects
from speech.errors import SpeechError
from speech.models.checkpoint import Checkpoint, load_weights
from speech.models.trigger import phone_net
from speech.models.trigger.config import TriggerConfig
from speech.models.trigger.model import Trigger
from speech.models.trigger.phrase import Phrase
from speech.settings import Settings, flattened
from speech.training.config import TrainingConfig
from speech.training.task import Examples, Task
from speech.training.wake.aligned_scenes import usable_rows
from speech.training.wake.any_phrase import AnyPhraseExamples
from speech.training.wake.one_phrase import OnePhraseExamples
from speech.training.wake.scenes import SceneConfig, Scenery

_PHRASE_SCENES = {"train": 600, "dev": 96}  # in an epoch, however many recordings there are


class TriggerRecipe(Settings):
    kind: Literal["trigger"] = "trigger"
    init: str = ""  # a phone network or a whole trigger
    model: TriggerConfig = TriggerConfig()
    scenes: SceneConfig = SceneConfig()
    training: TrainingConfig = TrainingConfig()


def trigger_task(recipe: TriggerRecipe, data: Path, init: Checkpoint | None) -> Task:
    if init is None:
        raise SpeechError("a trigger needs init=, a model from wake-phones or another trigger")
    phrase = Phrase.parse(recipe.model.phrase) if recipe.model.phrase else None
    model = Trigger(
        recipe.model.model_copy(update={"phrase": phrase.with_phones if phrase else ""})
    )
    load_weights(model.phones if init.kind == phone_net.KIND else model, init.weights, recipe.init)
    if phrase and init.kind == recipe.kind:
        # A few recordings can teach how a phrase is pronounced, and would spoil the rest.
        model.requires_grad_(False).matcher.requires_grad_(True)
    rejects, scenery = {split: Rejects() for split in ("train", "dev")}, Scenery(recipe.scenes)

    def examples(split: str) -> Examples:
        path = data / f"{split}.jsonl"
        if phrase:
            return OnePhraseExamples(path, phrase, scenery, rejects[split], _PHRASE_SCENES[split])
        return AnyPhraseExamples(usable_rows(path, rejects[split]), scenery)

    config = flattened(recipe.model_dump(mode="json"))
    train, dev = map(examples, rejects)
    return Task(model, model.checkpoint, train, dev, recipe.training, config, rejects)
