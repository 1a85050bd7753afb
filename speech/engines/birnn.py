"""Transcribing clips with a BiRNN, with word times from its CTC head."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from speech.audio.resampling import Samples
from speech.decoding.ctc import frames_needed
from speech.decoding.fusion import NGramFusion
from speech.decoding.hotwords import HotwordScorer, trie
from speech.decoding.placement import place
from speech.decoding.stepping import Abandoned
from speech.engines.ctc_times import CtcFrames, Sound
from speech.engines.engine import Capabilities, Engine, Recognition
from speech.engines.settings import Decoding
from speech.errors import SpeechError
from speech.files import numbered_lines
from speech.formats.segments import Word
from speech.models.birnn.config import BiRNNConfig, SearchConfig
from speech.models.birnn.model import BiRNN
from speech.models.birnn.search import search
from speech.models.whisper.checkpoint import find_checkpoint
from speech.nn.batches import padded
from speech.settings import validated
from speech.tensors import upload
from speech.text import ngram
from speech.text.json_lines import read_rows, string_in
from speech.text.spoken import readings
from speech.text.vocabulary import UNKNOWN
from speech.text.whisper_tokenizer import WhisperTokenizer
from speech.text.words import group_words

_HOTWORD_BONUS = 6.0  # in nats
_BYTES_PER_S, _BEAM_BYTES_PER_S = 1 << 20, 64 << 10  # of a clip, for the usual sizes
_LEAST = 0.01  # so that one word cannot decide a clip's score


class BiRNNEngine(Engine[Sound]):
    def __init__(
        self, path: Path, device: torch.device, dtype: torch.dtype, decoding: dict[str, Any]
    ) -> None:
        self.model, self.device = BiRNN.load(path, device, dtype), device
        self.sample_rate = self.model.features.sample_rate
        self.longest_clip_s = self.model.config.longest_clip_s
        own = (self.model.config.language,)
        self.capabilities = Capabilities(own, ctc_languages=own, whole_utterances=True)
        self.frame_s = self.model.config.front_end.frame_ms / 1000
        changes = {"kind" if k == "search" else k: v for k, v in decoding.items() if k != "lm"}
        stored = self.model.config.search.model_dump()
        self._search = config = validated(SearchConfig, stored | changes, "the search")
        if config.kind == "attention" and self.model.decoder is None:
            raise SpeechError(f"{path} was trained with CTC alone, and has no attention decoder")
        self._fusion, words = None, None
        if "lm" in decoding:
            if config.kind == "greedy":
                raise SpeechError("a language model needs a beam: use the ctc or joint search")
            words = _language_model(Path(decoding["lm"]))
        elif self.model.word_pairs and config.lm_weight and config.kind != "greedy":
            pairs = ngram.unpacked(self.model.word_pairs, path)
            words = ngram.smoothed(pairs, ngram.STORED_ORDER, _lexicon(self.model.config))
        if words:
            pieces = self.model.vocabulary.pieces(range(len(self.model.vocabulary)))
            self._fusion = NGramFusion(words, pieces, config.lm_weight, config.word_bonus)

    def resolve(self, decoding: Decoding) -> Decoding:
        decoding = super().resolve(decoding)
        if decoding.hotwords and self._search.kind == "greedy":
            raise SpeechError("hotwords need a beam: use the ctc or joint search")
        self._trie(decoding.hotwords)
        return decoding

    def memory_bytes(self, duration_s: float, decoding: Decoding | None) -> float:
        beam_size = (decoding and decoding.beam_size) or self._search.beam_size
        return (duration_s + 1) * (_BYTES_PER_S + beam_size * _BEAM_BYTES_PER_S)

    @torch.inference_mode()
    def encode(self, clips: Sequence[Samples]) -> list[Sound]:
        features = (self.model.features(torch.from_numpy(samples)) for samples in clips)
        return [Sound.of(*pair, self.sample_rate) for pair in zip(features, clips, strict=True)]

    def decode(
        self, clips: Sequence[Sound], settings: Sequence[Decoding], abandoned: Abandoned = bool
    ) -> list[Recognition]:
        return [_recognition(*found) for found in self.search(clips, settings, abandoned)]

    @torch.inference_mode()
    def ctc_frames(self, clips: Sequence[Sound]) -> list[CtcFrames]:
        return self._frames(clips, *self.model.encode(*padded([clip.features for clip in clips])))

    @torch.inference_mode()
    def search(
        self, clips: Sequence[Sound], settings: Sequence[Decoding], abandoned: Abandoned = bool
    ) -> list[tuple[list[int], CtcFrames]]:
        """Each clip's tokens, and what the CTC head made of it."""
        beam_size, hotwords = settings[0].beam_size or self._search.beam_size, None
        config = self._search.model_copy(update={"beam_size": beam_size})
        if any(own.hotwords for own in settings):
            tries = map(functools.cache(self._trie), (own.hotwords for own in settings))
            pieces = self.model.vocabulary.pieces(range(len(self.model.vocabulary)))
            inside = upload([piece[:1].isalnum() for piece in pieces], self.device)
            hotwords = HotwordScorer(list(tries), inside, *self._space)
        memory, lengths = self.model.encode(*padded([clip.features for clip in clips]))
        texts = search(self.model, memory, lengths, config, self._fusion, hotwords, abandoned)
        return list(zip(texts, self._frames(clips, memory, lengths), strict=True))

    def _frames(self, clips: Sequence[Sound], memory: Tensor, lengths: Tensor) -> list[CtcFrames]:
        frames = self.model.ctc_log_probs(memory).cpu().numpy()
        return [
            CtcFrames(rows[:length], clip.levels_db, self.model.vocabulary, self.frame_s)
            for rows, length, clip in zip(frames, lengths.tolist(), clips, strict=True)
        ]

    @property
    def _space(self) -> list[int]:
        """The token before a word, if it is one of its own."""
        return [] if self.model.vocabulary.merges else [self.model.vocabulary.ids[" "]]

    def _trie(self, phrases: Sequence[str]) -> Tensor:
        vocabulary, spellings = self.model.vocabulary, []
        for phrase in phrases:
            forms = (vocabulary.encode(form) for form in (phrase, *readings(phrase)[:1]))
            if not (tokens := next((form for form in forms if form and UNKNOWN not in form), None)):
                raise SpeechError(f"this model has no letters to write the hotword {phrase!r}")
            spellings.append(([*self._space, *tokens], _HOTWORD_BONUS))
        return trie(spellings, opened=bool(phrases and self._space))


def _recognition(tokens: list[int], heard: CtcFrames) -> Recognition:
    pieces = heard.vocabulary.pieces(tokens)
    if pieces and not pieces[0].startswith(" "):
        pieces[0] = f" {pieces[0]}"  # so that this clip's words stand apart from the last's
    groups = [group for group in group_words(pieces) if "".join(pieces[i] for i in group).strip()]
    # A space may be written anywhere in a pause, so it says nothing of a word's time.
    places = place(heard.frames, [[tokens[i] for i in g if pieces[i].strip()] for g in groups])
    words = [
        Word("".join(pieces[i] for i in group), *span_s, where.confidence if where else 0)
        for group, where, span_s in zip(groups, places, heard.spans(places), strict=True)
    ]
    score = np.log([max(word.probability, _LEAST) for word in words] or _LEAST).mean()
    # An attention decoder that is lost writes more than there is time for.
    return Recognition(words, frames_needed(tokens) <= len(heard.frames), float(score), 0)


def _lexicon(config: BiRNNConfig) -> list[str]:
    """A few hours of transcripts lack many common words, which Whisper's vocabulary has."""
    if config.front_end.kind != "whisper" or config.language != "en":
        return []
    return WhisperTokenizer(find_checkpoint(config.front_end.model)).whole_words()


def _language_model(path: Path) -> ngram.NGram:
    if not path.is_file():
        raise SpeechError(f"{path}: there is no such language model file")
    if path.suffix.lower() in (".jsonl", ".json"):
        return ngram.estimate(string_in(row, "text", place) for place, row in read_rows(path))
    if path.suffix.lower() == ".txt":
        return ngram.estimate(line for _, line in numbered_lines(path))
    return ngram.read_arpa(path)
