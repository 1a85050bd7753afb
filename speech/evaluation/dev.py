"""The quick metric by which the trainer ranks its epochs."""

import jiwer
import torch
from rapidfuzz.distance import Levenshtein
from torch import nn

from speech.models.birnn.config import SearchConfig
from speech.models.birnn.model import BiRNN
from speech.models.birnn.search import search
from speech.models.seq2seq.model import Seq2Seq
from speech.models.speaker.model import SpeakerHead
from speech.models.trigger.matching import Phrases
from speech.models.trigger.model import Trigger
from speech.models.trigger.phone_net import PhoneNet
from speech.models.verifier.model import Verifier
from speech.nn.recurrent import length_mask
from speech.text.vocabulary import END
from speech.training.recognizers.granite_student import GraniteStudent
from speech.training.recognizers.student import Student
from speech.training.task import Batch, DevMetric, TriggerBatch, VerifierBatch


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
    mask = length_mask(batch.target_lengths.to(guesses.device) + 1, guesses.shape[1])
    wrong = guesses != nn.functional.pad(batch.targets, (0, 1), value=END)
    return int((wrong & mask).sum()), int(mask.sum())


def _granite_errors(model: GraniteStudent, batch: Batch) -> tuple[int, int]:
    """Edits from the best path to the target, whose capitals and punctuation count too."""
    rows = zip(batch.targets.tolist(), batch.target_lengths.tolist(), strict=True)
    said = [row[:length] for row, length in rows]
    heard = model.best_paths(batch.inputs, batch.input_lengths)
    return sum(map(Levenshtein.distance, said, heard)), sum(map(len, said))


def _whisper_errors(model: Student, batch: Batch) -> tuple[int, int]:
    """Under teacher forcing."""
    wrong = model.mistakes(*batch)
    return int(wrong.sum()), len(wrong)


def _frame_errors(model: PhoneNet, batch: Batch) -> tuple[int, int]:
    right = model.paired(batch.inputs, batch.targets)[1][:, :, 0]
    return int((~right).sum()), right.numel()


def _wake_errors(model: Trigger, batch: TriggerBatch) -> tuple[int, int]:
    """Phrases that were missed in their scene, or that fired in it when they should not have."""
    state = model.start(Phrases(batch.phones, batch.breaks))
    fired = model.step(batch.power, state)[0].logits > 0
    labels, scored = model.labels(batch.ends)
    missed = labels.any(1) & ~(fired & (labels | ~scored)).any(1)
    wrong = missed | (fired & scored & ~labels).any(1)
    return int(wrong.sum()), wrong.numel()


def _phrase_errors(model: Verifier, batch: VerifierBatch) -> tuple[int, int]:
    wrong = (model.judge(model.head(batch.features), batch.phones) > 0) != batch.said
    return int(wrong.sum()), wrong.numel()


def _pair_errors(model: SpeakerHead, batch: Batch) -> tuple[int, int]:
    """The equal error rate, over all pairs of a batch's crops, weighted by its matching pairs."""
    vectors = model.embed(batch.inputs, batch.input_lengths)
    first, second = torch.triu_indices(len(vectors), len(vectors), 1, device=vectors.device)
    same = batch.targets[first, 0] == batch.targets[second, 0]
    same = same[(vectors @ vectors.T)[first, second].argsort()]
    missed, accepted = same.cumsum(0), (~same).sum() - (~same).cumsum(0)
    equal = (missed * (~same).sum() - accepted * same.sum()).abs().argmin()
    return int(missed[equal]), int(same.sum())


DEV_METRICS = {  # by the kind of model
    "birnn": DevMetric("CER", _character_errors),
    "granite": DevMetric("token errors", _granite_errors),
    "whisper": DevMetric("token errors", _whisper_errors),
    "seq2seq": DevMetric("token errors", _token_errors),
    "phones": DevMetric("frame errors", _frame_errors),
    "trigger": DevMetric("wake errors", _wake_errors),
    "verifier": DevMetric("phrase errors", _phrase_errors),
    "speakers": DevMetric("EER", _pair_errors),
}
