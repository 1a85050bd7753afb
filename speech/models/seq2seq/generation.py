"""Running a text model on lines of text."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch

from speech.decoding.search import beam_search
from speech.errors import SpeechError
from speech.models.seq2seq.model import Seq2Seq
from speech.nn.attention_decoder import DecoderScorer
from speech.nn.batches import padded, plan
from speech.notices import Notice
from speech.text.normalizers import NORMALIZERS
from speech.text.vocabulary import END

_BATCH_TOKENS = 2000
_BETWEEN_WORDS = " |"


@dataclass
class Generated:
    source: list[str] = field(default_factory=list)  # the pieces that the model read
    pieces: list[str] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    error: str | None = None  # why there is no output

    @property
    def text(self) -> str:
        return " ".join("".join(self.pieces).split())


def generate(model: Seq2Seq, lines: Sequence[str], beam_size: int | None = None) -> list[Generated]:
    """The output for each line. An empty line gives an empty one."""
    if beam_size not in (None, *range(1, 33)):
        raise SpeechError(f"the beam size must be 1 to 32, not {beam_size}")
    config = model.config
    normalize = NORMALIZERS[config.source.normalizer]
    inputs = [normalize(line).split() if config.each_word else [line] for line in lines]
    results = [[_read(model, text) for text in texts] for texts in inputs]
    pending = [part for parts in results for part in parts if part.source and not part.error]
    for batch in plan([len(part.source) + 1 for part in pending], _BATCH_TOKENS):
        _search(model, [pending[index] for index in batch], beam_size or config.beam_size)
    return list(map(_joined, results))


def _read(model: Seq2Seq, text: str) -> Generated:
    config, known = model.config, model.codec.source
    result = Generated(model.codec.source_pieces(text))
    if (length := len(result.source)) > (limit := config.source.max_length):
        if not config.truncate:
            return Generated(error=f"it has {length} tokens, and this model's limit is {limit}")
        result.warnings.append(
            Notice("truncated", f"only the first {limit} of its {length} tokens were read")
        )
        del result.source[limit:]
    # New words are to be expected, but new characters suggest the wrong language or model.
    if not known.whole_words and (new := sorted(set(result.source) - known.ids.keys())):
        result.warnings.append(
            Notice("unknown", f"the model does not know {', '.join(map(repr, new))}")
        )
    return result


@torch.inference_mode()
def _search(model: Seq2Seq, parts: list[Generated], beam_size: int) -> None:
    device, limit = model.embedding.weight.device, model.config.target.max_length
    ids = [torch.tensor(model.codec.source_ids(part.source)) for part in parts]
    source, lengths = (tensor.to(device) for tensor in padded(ids))
    scorer = DecoderScorer(model.decoder, model.encode(source, lengths), lengths, source=source)
    found = beam_search([scorer], [limit + 1] * len(parts), end_token=END, beam_size=beam_size)
    for part, hypothesis in zip(parts, found, strict=True):
        part.pieces = model.codec.output_pieces(hypothesis.tokens[:limit], part.source)
        if not hypothesis.ended:
            message = f"the output was stopped at this model's limit of {limit} tokens"
            part.warnings.append(Notice("stopped", message))


def _joined(parts: list[Generated]) -> Generated:
    whole = Generated()
    for part in parts:
        if part.error:
            return part
        whole.pieces += [_BETWEEN_WORDS, " ", *part.pieces] if whole.source else part.pieces
        whole.source += part.source
        whole.warnings += part.warnings
    return whole
