"""The quick metric by which the trainer ranks its epochs."""

import jiwer
from torch import nn

from speech.models.birnn.config import SearchConfig
from speech.models.birnn.model import BiRNN
from speech.models.birnn.search import search
from speech.models.seq2seq.model import Seq2Seq
from speech.nn.recurrent import length_mask
from speech.text.vocabulary import END
from speech.training.task import Batch, DevMetric


def _character_errors(model: BiRNN, batch: Batch) -> tuple[int, int]:
    memory, lengths = model.encode(batch.inputs, batch.input_lengths)
    decode = model.vocabulary.decode
    heard = list(map(decode, search(model, memory, lengths, SearchConfig(kind="greedy"))))
    said = [decode(target) for target in batch.targets.tolist()]
    result = jiwer.process_characters(said, heard)
    return result.substitutions + result.deletions + result.insertions, sum(map(len, said))


def _token_errors(model: Seq2Seq, batch: Batch) -> tuple[int, int]:
    """Under teacher forcing."""
    guesses = model.teach(*batch[:3]).log_probs.argmax(-1)
    mask = length_mask(batch.target_lengths + 1, guesses.shape[1])
    wrong = guesses != nn.functional.pad(batch.targets, (0, 1), value=END)
    return int((wrong & mask).sum()), int(mask.sum())


DEV_METRICS = {  # by the kind of model
    "birnn": DevMetric("CER", _character_errors),
    "seq2seq": DevMetric("token errors", _token_errors),
}
