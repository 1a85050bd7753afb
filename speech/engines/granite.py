"""Transcribing clips with Granite, whose one pass gives the text and its times."""

import functools
import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

from speech.audio.resampling import Samples
from speech.decoding.spotting import Spotter
from speech.decoding.stepping import Abandoned
from speech.engines.ctc_times import levels_db
from speech.engines.ctc_words import Lattice, LatticeReader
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
from speech.text.words import is_unspaced

_CANDIDATES = 16  # tokens kept of each frame, among which hotwords are looked for


class GraniteEngine(Engine[Lattice]):
    sample_rate = SAMPLE_RATE
    longest_clip_s = 30.0
    foreign_advice = "it may be in a language that Granite lacks, so try --model auto"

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
        multilingual = any(map(is_unspaced, self.subwords.pieces))
        self.capabilities = Capabilities(LANGUAGES if multilingual else ("en",))
        self._reader = LatticeReader(self.subwords, config.frame_samples / SAMPLE_RATE)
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

    def encode(self, clips: Sequence[Samples]) -> list[Lattice]:
        network, step, found = self._network, self.config.frame_samples, []
        # It hears faint clips well, but not those beyond full scale.
        scaled = (clip / np.abs(clip).max(initial=1) for clip in clips)
        whole = [np.pad(clip, (0, -len(clip) % step if len(clip) else step)) for clip in scaled]
        with network.inference():
            for batch in network.batches(len(clips)):
                features, lengths = self._features(list(map(torch.from_numpy, whole[batch])))
                logits = self._logits(
                    features.to(network.dtype), lengths if len(lengths) > 1 else None
                )
                best = logits.float().log_softmax(-1).topk(_CANDIDATES)
                found += list(torch.stack([best.indices.float(), best.values], 1).cpu().numpy())
        return [
            Lattice(
                tokens[: len(clip) // step].astype(int),
                log_probs[: len(clip) // step],
                levels_db(clip, SAMPLE_RATE),
            )
            for (tokens, log_probs), clip in zip(found, whole, strict=True)
        ]

    def detect_language(self, clips: Sequence[Lattice]) -> list[dict[str, float]]:
        texts = ("".join(piece.text for piece in self._reader.pieces(clip)) for clip in clips)
        return list(map(self._text_languages.probabilities, texts))

    def decode(
        self, clips: Sequence[Lattice], settings: Sequence[Decoding], abandoned: Abandoned = bool
    ) -> list[Recognition]:
        spotter = functools.cache(lambda hotwords: Spotter(hotwords, self.subwords.spellings))
        return [
            _recognition(
                self._reader.words(clip, spotter(it.hotwords) if it.hotwords else None, it.language)
            )
            for clip, it in zip(clips, settings, strict=True)
        ]

    @cached_property
    def _text_languages(self) -> TextLanguages:
        return TextLanguages(self.capabilities.languages)


def _recognition(words: list[Word]) -> Recognition:
    """The model's token for no speech is never likely, so its doubt shows only in the words."""
    sureness = fmean([word.probability for word in words] or [1])
    return Recognition(words, True, math.log(sureness), no_speech=1 - sureness, trimmed=True)
