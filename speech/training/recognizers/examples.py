"""A manifest's utterances as batches of features and tokens, for any recogniser."""

from collections.abc import Callable, Sequence
from pathlib import Path

from speech.audio.augmentation import Augmenter
from speech.data.manifest import Utterance, read_manifest
from speech.data.screening import Rejects, screen
from speech.errors import AudioError
from speech.models.birnn.features import Features
from speech.notices import Notice
from speech.settings import Natural, Positive, Settings
from speech.training import feature_cache
from speech.training.batching import seed_for
from speech.training.task import Batch


class UtteranceConfig(Settings):
    max_duration_s: Positive = 30
    max_dev_utterances: Natural = 0  # spread evenly over the manifest; 0 is all
    cache: bool = True


class SpeechExamples:
    def __init__(
        self,
        utterances: Sequence[Utterance],
        encode: Callable[[Utterance], Sequence[int]],
        features: Features,
        augmenter: Augmenter,
        *,
        cache: bool,
    ) -> None:
        self._utterances, self._encode = utterances, encode
        self._features, self._augmenter, self._cache = features, augmenter, cache
        self.names: Sequence[str] = [utterance.id for utterance in utterances]
        self.sizes: Sequence[float] = [utterance.duration_s for utterance in utterances]
        self._cached = (
            feature_cache.fitting(features, self.sizes, augmenter.variants) if cache else 0
        )
        facts = [(u.id, u.text, u.offset_s, round(u.duration_s, 1)) for u in utterances]
        self.digest = f"{seed_for(facts):x}"

    def batch(self, indices: Sequence[int], epoch: int) -> Batch | None:
        inputs, targets = [], []
        for index in indices:
            utterance, variant = self._utterances[index], epoch + index
            if self._cache:
                variant %= self._augmenter.variants
            change = self._augmenter.draw(utterance.id, variant, utterance.duration_s)
            find = feature_cache.cached if index < self._cached else feature_cache.compute
            try:
                features = find(self._features, utterance, change)
            except AudioError as error:
                Notice("left_out", f"left out of its batch: {error}").log()
                continue
            inputs.append(self._augmenter.mask(features, self._features.hop_ms))
            targets.append(self._encode(utterance))
        return Batch.of(inputs, targets) if inputs else None


def read_split(data: Path, split: str, longest_s: float, rejects: Rejects) -> list[Utterance]:
    kept = []
    for utterance in screen(read_manifest(data / f"{split}.jsonl"), rejects):
        if utterance.duration_s > longest_s:
            rejects.add("longer than data.max_duration_s", utterance.id)
        else:
            kept.append(utterance)
    return kept


def require_text(utterances: Sequence[Utterance], data: Path, split: str, rejects: Rejects) -> None:
    if not any(utterance.text for utterance in utterances):
        raise rejects.nothing_usable(data / f"{split}.jsonl", "it has no text")


def spread(utterances: list[Utterance], limit: int) -> list[Utterance]:
    """At most `limit` of them, evenly spaced. A limit of 0 keeps all."""
    return utterances[:: -(-len(utterances) // limit)] if limit else utterances
