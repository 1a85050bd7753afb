"""Transcribing clips with Granite, whose one pass gives the text and its times."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from speech.audio.resampling import Samples
from speech.decoding.ctc import BLANK
from speech.decoding.spotting import Spot, Spotter
from speech.decoding.stepping import Abandoned
from speech.engines.ctc_times import levels_db, word_end_s
from speech.engines.engine import Capabilities, Engine, Recognition
from speech.engines.settings import Decoding
from speech.engines.text_languages import TextLanguages
from speech.formats.segments import Word
from speech.models import hub
from speech.models.adapters import Adaptation
from speech.models.granite.adapters import load_adapted
from speech.models.granite.model import (
    LANGUAGES,
    SAMPLE_RATE,
    Features,
    GraniteConfig,
)
from speech.runtime.network import Network
from speech.text.subwords import Subwords
from speech.text.words import bare, group_words, is_unspaced

_CANDIDATES = 16  # tokens kept of each frame, among which hotwords are looked for
_LEAD_S = 0.0  # from a word's start to its first token's frame


@dataclass(frozen=True)
class GraniteClip:
    tokens: NDArray[np.integer]  # (T, candidates), the likeliest first
    log_probs: NDArray[np.floating]
    levels_db: Samples


class _Piece(NamedTuple):
    text: str
    first: int  # frames
    last: int
    log_prob: float


class GraniteEngine(Engine[GraniteClip]):
    sample_rate = SAMPLE_RATE
    longest_clip_s = 30.0

    def __init__(
        self,
        folder: Path,
        device: torch.device,
        dtype: torch.dtype,
        adaptation: Adaptation | None = None,
    ) -> None:
        self.config = config = GraniteConfig.read(folder)
        self.device, self.subwords = device, Subwords(folder, config.vocab_size)
        # A checkpoint lists no languages. IBM's have either these or English alone.
        self.capabilities = Capabilities(
            LANGUAGES if any(map(is_unspaced, self.subwords.pieces)) else ("en",),
            foreign_advice="it may be in a language that Granite lacks, so try --model turbo",
        )
        self._features = Features(config, device)
        entry = adaptation.cache_entry() if adaptation else hub.cache_entry(folder)
        self._network = Network(lambda: load_adapted(folder, adaptation), entry, device, dtype)
        self._logits = self._network.wrap(
            "logits",
            lambda model, features, lengths: model(features, lengths),
            lambda n: [torch.zeros(1, config.example_frames(n), 4 * config.num_mel_bins), None],
            scale_rows=False,
        )

    def memory_bytes(self, duration_s: float, decoding: Decoding | None) -> float:
        if decoding:  # which is done on the host
            return 1 << 20
        frames = (duration_s + 1) * SAMPLE_RATE / self.config.frame_samples
        return frames * 16 * self.config.vocab_size  # the logits, in several copies

    def encode(self, clips: Sequence[Samples]) -> list[GraniteClip]:
        network, step, found = self._network, self.config.frame_samples, []
        whole = [np.pad(clip, (0, step - (len(clip) - 1) % step - 1)) for clip in clips]
        with network.inference():
            for batch in network.batches(len(clips)):
                features, lengths = self._features(list(map(torch.from_numpy, whole[batch])))
                logits = self._logits(
                    features.to(network.dtype), lengths if len(lengths) > 1 else None
                )
                best = logits.float().log_softmax(-1).topk(_CANDIDATES)
                found += list(torch.stack([best.indices.float(), best.values], 1).cpu().numpy())
        return [
            GraniteClip(
                tokens[: len(clip) // step].astype(int),
                log_probs[: len(clip) // step],
                levels_db(clip, SAMPLE_RATE),
            )
            for (tokens, log_probs), clip in zip(found, whole, strict=True)
        ]

    def detect_language(self, clips: Sequence[GraniteClip]) -> list[dict[str, float]]:
        texts = ("".join(piece.text for piece in self._pieces(clip, None)) for clip in clips)
        return list(map(self._text_languages.probabilities, texts))

    def decode(
        self,
        clips: Sequence[GraniteClip],
        settings: Sequence[Decoding],
        abandoned: Abandoned = bool,
    ) -> list[Recognition]:
        spotter = functools.cache(lambda hotwords: Spotter(hotwords, self.subwords.spellings))
        return [
            self._recognition(
                clip, self._pieces(clip, spotter(it.hotwords) if it.hotwords else None)
            )
            for clip, it in zip(clips, settings, strict=True)
        ]

    def _pieces(self, clip: GraniteClip, spotter: Spotter | None) -> list[_Piece]:
        path, scores = clip.tokens[:, 0].tolist(), clip.log_probs[:, 0].tolist()
        spots: list[Spot] = []
        if spotter:
            rows = zip(clip.tokens.tolist(), clip.log_probs.tolist(), strict=True)
            path, spots = spotter.search([list(zip(*row, strict=True)) for row in rows])
            scores = clip.log_probs[clip.tokens == np.array(path)[:, None]].tolist()
        runs = [
            list(run)
            for it, run in itertools.groupby(range(len(path)), path.__getitem__)
            if it != BLANK
        ]
        runs = [run for run in runs if self.subwords.spellings[path[run[0]]]]
        texts = self.subwords.spell(path[run[0]] for run in runs)
        pieces = [
            _Piece(text, run[0], run[-1], max(scores[run[0] : run[-1] + 1]))
            for text, run in zip(texts, runs, strict=True)
        ]
        for spot in spots:
            pieces = _respelled(pieces, spot)
        return pieces

    def _recognition(self, clip: GraniteClip, pieces: list[_Piece]) -> Recognition:
        frame_s = self.config.frame_samples / SAMPLE_RATE
        groups = [pieces[it.start : it.stop] for it in group_words([it.text for it in pieces])]
        # Punctuation is written somewhere in the pause after its word.
        spoken = [[it for it in group if bare(it.text)] or group[:1] for group in groups]
        starts_s = [max(0, own[0].first * frame_s - _LEAD_S) for own in spoken]
        nexts_s = [*starts_s[1:], len(clip.tokens) * frame_s]
        words = [
            Word(
                ("" if index else " ")
                + "".join(it.text for it in group).lstrip("" if index else None),
                start_s,
                word_end_s(clip.levels_db, start_s, (own[-1].last + 1) * frame_s, next_s),
                fmean(math.exp(it.log_prob) for it in own),
            )
            for index, (group, own, start_s, next_s) in enumerate(
                zip(groups, spoken, starts_s, nexts_s, strict=False)
            )
        ]
        score = fmean([it.log_prob for own in spoken for it in own] or [0])
        return Recognition(words, ended=True, score=score, no_speech=0, trimmed=True)

    @cached_property
    def _text_languages(self) -> TextLanguages:
        return TextLanguages(self.capabilities.languages)


def _respelled(pieces: list[_Piece], spot: Spot) -> list[_Piece]:
    """With the hotword as the user wrote it. Its words share the frames of the model's."""
    places = [at for at, piece in enumerate(pieces) if spot.first <= piece.last and piece.first <= spot.last]
    own = pieces[places[0] : places[-1] + 1]
    heard, written = "".join(piece.text for piece in own), spot.hotword
    if written.islower() and heard.lstrip()[:1].isupper():  # as at the start of a sentence
        written = written[0].upper() + written[1:]
    if heard.strip() == written:
        return pieces
    texts = [" " + word for word in written.split()]
    texts[0] = texts[0] if heard[0].isspace() else texts[0].lstrip()
    edges = np.linspace(own[0].first, own[-1].last + 1, len(texts) + 1).astype(int).tolist()
    log_prob = fmean(piece.log_prob for piece in own)
    new = [
        _Piece(text, first, max(first, stop - 1), log_prob)
        for text, (first, stop) in zip(texts, itertools.pairwise(edges), strict=True)
    ]
    return [*pieces[: places[0]], *new, *pieces[places[-1] + 1 :]]
