"""The four ways from a BiRNN's states to tokens."""

from typing import Any

from torch import Tensor

from speech.decoding.ctc import PrefixScorer, collapse
from speech.decoding.fusion import NGramFusion
from speech.decoding.hotwords import Hotwords, HotwordScorer
from speech.decoding.search import Scorer, beam_search
from speech.models.birnn.config import SearchConfig
from speech.models.birnn.model import BiRNN
from speech.nn.attention_decoder import DecoderScorer
from speech.text.vocabulary import END


def search(
    model: BiRNN,
    memory: Tensor,
    lengths: Tensor,
    config: SearchConfig,
    fusion: NGramFusion | None = None,
    hotwords: Hotwords | None = None,
) -> list[list[int]]:
    """The tokens of each item of `memory`, (B, T, D). Without a decoder, "joint" is "ctc"."""
    log_probs = model.ctc_log_probs(memory)
    if config.kind == "greedy":
        paths = zip(log_probs.argmax(-1).tolist(), lengths.tolist(), strict=True)
        return [collapse(path[:length]) for path, length in paths]
    weight = {"ctc": 1, "attention": 0, "joint": config.ctc_weight}[config.kind]
    scorers: list[Scorer[Any]] = [fusion.scorer(len(memory))] if fusion else []
    if hotwords:
        scorers.append(HotwordScorer([hotwords] * len(memory)))
    if model.decoder is None:
        weight = 1
    elif weight < 1:
        scorers.append(DecoderScorer(model.decoder, memory, lengths, 1 - weight))
    if weight:
        scorers.append(PrefixScorer(log_probs, lengths, weight))
    found = beam_search(
        scorers,
        (lengths + 1).tolist(),
        end_token=END,
        beam_size=config.beam_size,
        device=memory.device,
        by_mean=not weight,
    )
    return [list(hypothesis.tokens) for hypothesis in found]
