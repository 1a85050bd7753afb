"""The four ways from a BiRNN's states to tokens."""

from typing import Any

from torch import Tensor

from speech.decoding.ctc import PrefixScorer, collapse
from speech.decoding.fusion import FusionScorer, NGramFusion
from speech.decoding.hotwords import HotwordScorer
from speech.decoding.search import Scorer, beam_search
from speech.decoding.stepping import Abandoned
from speech.models.birnn.config import SearchConfig
from speech.models.birnn.model import BiRNN
from speech.nn.attention_decoder import DecoderScorer
from speech.tensors import upload
from speech.text.vocabulary import END


def search(
    model: BiRNN,
    memory: Tensor,
    lengths: Tensor,
    config: SearchConfig,
    fusion: NGramFusion | None = None,
    hotwords: HotwordScorer | None = None,
    abandoned: Abandoned = bool,
) -> list[list[int]]:
    """The tokens of each item of `memory`, (B, T, D). Without a decoder, "joint" is "ctc"."""
    log_probs, limits = model.ctc_log_probs(memory), (lengths + 1).tolist()
    if config.kind == "greedy":
        paths = zip(log_probs.argmax(-1).tolist(), lengths.tolist(), strict=True)
        return [collapse(path[:length]) for path, length in paths]
    lengths = upload(lengths, memory.device)
    weight = {"ctc": 1, "attention": 0, "joint": config.ctc_weight}[config.kind]
    scorers: list[Scorer[Any]] = [hotwords] if hotwords else []
    if fusion:
        scorers.append(FusionScorer(fusion, len(memory), memory.device))
    if model.decoder is None:
        weight = 1
    elif weight < 1:
        scorers.append(DecoderScorer(model.decoder, memory, lengths, 1 - weight))
    if weight:
        scorers.append(PrefixScorer(log_probs, lengths, weight))
    found = beam_search(
        scorers,
        limits,
        end_token=END,
        beam_size=config.beam_size,
        abandoned=abandoned,
        by_mean=not weight,
    )
    return [list(hypothesis.tokens) for hypothesis in found]
