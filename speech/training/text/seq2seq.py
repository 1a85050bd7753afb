"""From a recipe and two manifests of pairs to a text model and its examples."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import torch

from speech.data.pairs import Pair, read_pairs
from speech.data.screening import Rejects
from speech.models.checkpoint import Checkpoint
from speech.models.seq2seq.codec import Codec
from speech.models.seq2seq.config import Seq2SeqConfig, SideConfig
from speech.models.seq2seq.model import Seq2Seq
from speech.settings import Positive, Settings, flattened
from speech.text.normalizers import NORMALIZERS
from speech.text.vocabulary import Vocabulary
from speech.training.batching import seed_for
from speech.training.config import TrainingConfig
from speech.training.task import Batch, Task
from speech.training.transfer import transfer


class TextTrainingConfig(TrainingConfig):
    batch_size: Positive = 1500


class TextRecipe(Settings):
    kind: Literal["seq2seq"] = "seq2seq"
    init: str = ""
    model: Seq2SeqConfig = Seq2SeqConfig()
    training: TextTrainingConfig = TextTrainingConfig()


class TextExamples:
    """One for each target of each pair that fits the model's limits."""

    def __init__(self, pairs: Sequence[Pair], codec: Codec, rejects: Rejects) -> None:
        config, names = codec.config, []
        self._rows: list[tuple[list[int], list[int]]] = []
        for pair in pairs:
            source = codec.source_pieces(pair.source)
            if len(source) > config.source.max_length and config.truncate:
                rejects.add("tails of sources past model.source.max_length", pair.id)
                del source[config.source.max_length :]
            for target in map(codec.target_pieces, pair.targets):
                if not source or not target:
                    rejects.add("with an empty side", pair.id)
                elif len(source) > config.source.max_length:
                    rejects.add("longer than model.source.max_length", pair.id)
                elif len(target) > config.target.max_length:
                    rejects.add("longer than model.target.max_length", pair.id)
                else:
                    names.append(pair.id)
                    self._rows.append((codec.source_ids(source), codec.target_ids(target, source)))
        self.names: Sequence[str] = names
        self.sizes: Sequence[float] = [max(len(s), len(t) + 1) for s, t in self._rows]
        self.digest = f"{seed_for(pairs):x}"

    def batch(self, indices: Sequence[int], epoch: int) -> Batch:
        rows = [self._rows[index] for index in indices]
        return Batch.of([torch.tensor(source) for source, _ in rows], [t for _, t in rows])


def text_task(recipe: TextRecipe, data: Path, init: Checkpoint | None) -> Task:
    pairs = {split: read_pairs(data / f"{split}.jsonl") for split in ("train", "dev")}
    model = Seq2Seq(_codec(recipe.model, pairs["train"], init))
    if init:
        transfer(init, model, recipe.init)
    rejects = {split: Rejects() for split in pairs}
    examples = {split: TextExamples(pairs[split], model.codec, rejects[split]) for split in pairs}
    for split in pairs:
        if not examples[split].names:
            raise rejects[split].nothing_usable(data / f"{split}.jsonl", "it is empty")
    config = flattened(recipe.model_dump(mode="json"))
    train, dev = examples.values()
    return Task(model, model.checkpoint, train, dev, recipe.training, config, rejects)


def _codec(config: Seq2SeqConfig, pairs: list[Pair], init: Checkpoint | None) -> Codec:
    sources = [NORMALIZERS[config.source.normalizer](pair.source) for pair in pairs]
    targets = [NORMALIZERS[config.target.normalizer](t) for pair in pairs for t in pair.targets]
    old_source, old_target = (init.source_vocabulary, init.vocabulary) if init else (None, None)
    if config.shared_vocabulary:
        shared = _vocabulary(config.source, sources + targets, old_source)
        return Codec(config, shared, shared)
    source = _vocabulary(config.source, sources, old_source)
    return Codec(config, source, _vocabulary(config.target, targets, old_target))


def _vocabulary(side: SideConfig, texts: list[str], old: Vocabulary | None) -> Vocabulary:
    if side.tokens == "words":
        return Vocabulary.words(texts, side.vocabulary_size, side.min_frequency, old)
    if old:
        return old.grown(texts)
    if side.tokens == "subwords":
        return Vocabulary.subwords(texts, side.vocabulary_size)
    return Vocabulary.characters(texts)
