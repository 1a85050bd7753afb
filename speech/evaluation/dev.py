"""The quick metric by which the trainer ranks its epochs."""

import jiwer

from speech.models.birnn.config import SearchConfig
from speech.models.birnn.model import BiRNN
from speech.models.birnn.search import search
from speech.training.task import Batch, DevMetric


def _character_errors(model: BiRNN, batch: Batch) -> tuple[int, int]:
    memory, lengths = model.encode(batch.inputs, batch.input_lengths)
    decode = model.vocabulary.decode
    heard = list(map(decode, search(model, memory, lengths, SearchConfig(kind="greedy"))))
    said = [decode(target) for target in batch.targets.tolist()]
    result = jiwer.process_characters(said, heard)
    return result.substitutions + result.deletions + result.insertions, sum(map(len, said))


DEV_METRICS = {"birnn": DevMetric("CER", _character_errors)}  # by the kind of model
