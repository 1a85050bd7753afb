"""Transcribing clips with a BiRNN, with word times from its CTC head."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from speech.audio.resampling import Samples
from speech.decoding.ctc import align
from speech.decoding.fusion import NGramFusion
from speech.errors import SpeechError
from speech.files import numbered_lines
from speech.models.birnn.config import SearchConfig
from speech.models.birnn.model import BiRNN
from speech.models.birnn.search import search
from speech.nn.batches import plan
from speech.settings import validated
from speech.text import ngram
from speech.text.json_lines import read_rows, string_in
from speech.text.languages import language_code
from speech.transcribe.engine import Reading
from speech.transcribe.options import Options
from speech.transcribe.transcript import Word
from speech.transcribe.word_times import timed_words

_BATCH_S = 120
_LONGEST_TAIL_S = 0.5  # CTC marks a token with a spike, and its sound goes on for at most this


class BiRNNEngine:
    def __init__(
        self, path: Path, device: torch.device, dtype: torch.dtype, decoding: dict[str, Any]
    ) -> None:
        self.model = BiRNN.load(path, device, dtype)
        self.sample_rate = self.model.features.sample_rate
        self.longest_clip_s = self.model.config.longest_clip_s
        self.frame_s = self.model.config.front_end.frame_ms / 1000
        changes = {"kind" if k == "search" else k: v for k, v in decoding.items() if k != "lm"}
        stored = self.model.config.search.model_dump()
        self._search = config = validated(SearchConfig, stored | changes, "the search")
        if config.kind == "attention" and self.model.decoder is None:
            raise SpeechError(f"{path} was trained with CTC alone, and has no attention decoder")
        self._fusion = None
        if "lm" in decoding:
            if config.kind == "greedy":
                raise SpeechError("a language model needs a beam: use the ctc or joint search")
            pieces = self.model.vocabulary.pieces(range(len(self.model.vocabulary)))
            words = _language_model(Path(decoding["lm"]))
            self._fusion = NGramFusion(words, pieces, config.lm_weight, config.word_bonus)

    def resolve(self, options: Options) -> Options:
        own, asked = self.model.config.language, language_code(options.language or "auto")
        if asked not in ("auto", own) and own != "und":
            raise SpeechError(f"this model has no language {options.language!r}; it has {own}")
        if options.task != "transcribe" or options.initial_prompt:
            raise SpeechError("only Whisper can translate or follow an initial prompt")
        return replace(options, language=own if asked == "auto" else asked)

    @torch.inference_mode()
    def encode(self, samples: Samples) -> Tensor:
        return self.model.features(torch.from_numpy(samples))

    def identify(self, clips: Sequence[Tensor]) -> list[dict[str, float]]:
        return [{self.model.config.language: 1.0} for _ in clips]

    def read(
        self, clips: Sequence[Tensor], languages: Sequence[str], options: Options
    ) -> list[Reading]:
        return [self._reading(*found) for found in self.decode(clips, options)]

    @torch.inference_mode()
    def decode(self, clips: Sequence[Tensor], options: Options) -> list[tuple[list[int], Tensor]]:
        """Each clip's tokens, and its CTC log-probabilities, (T, V)."""
        model, found = self.model, {}
        config = self._search.model_copy(
            update={"beam_size": options.beam_size or self._search.beam_size}
        )
        for batch in plan([len(clip) * model.features.hop_ms / 1000 for clip in clips], _BATCH_S):
            memory, lengths = model.encode_clips([clips[index] for index in batch])
            frames = model.ctc_log_probs(memory).cpu()
            for row, tokens in enumerate(search(model, memory, lengths, config, self._fusion)):
                found[batch[row]] = tokens, frames[row, : int(lengths[row])]
        return [found[index] for index in range(len(clips))]

    def _reading(self, tokens: list[int], log_probs: Tensor) -> Reading:
        spans = align(log_probs, tokens)
        ended = spans is not None
        if spans is None:  # the attention decoder wrote more than there is time for
            frames = np.linspace(0, len(log_probs) - 1, len(tokens)).astype(int).tolist()
            spans = [range(frame, frame + 1) for frame in frames]
        scores = [
            float(log_probs[s.start : s.stop, t].max()) for s, t in zip(spans, tokens, strict=True)
        ]
        pieces = self.model.vocabulary.pieces(tokens)
        starts_s = [frame * self.frame_s for frame in (*(s.start for s in spans), len(log_probs))]
        # A space may be written anywhere in a pause, so it takes the time of the token after it.
        for index in reversed(range(len(pieces))):
            if not pieces[index].strip():
                starts_s[index] = starts_s[index + 1]
        if pieces and not pieces[0].startswith(" "):
            pieces[0] = f" {pieces[0]}"  # so that this clip's words stand apart from the last's
        words = [_trimmed(word, starts_s) for word in timed_words(pieces, starts_s, scores)]
        return Reading(words, ended, sum(scores) / len(scores) if scores else -math.inf, 0)


def _trimmed(word: Word, starts_s: list[float]) -> Word:
    last_s = max((start for start in starts_s if start < word.end), default=word.start)
    return replace(word, end=min(word.end, last_s + _LONGEST_TAIL_S))


def _language_model(path: Path) -> ngram.NGram:
    if not path.is_file():
        raise SpeechError(f"{path}: there is no such language model file")
    if path.suffix.lower() in (".jsonl", ".json"):
        return ngram.estimate(string_in(row, "text", place) for place, row in read_rows(path))
    if path.suffix.lower() == ".txt":
        return ngram.estimate(line for _, line in numbered_lines(path))
    return ngram.read_arpa(path)
