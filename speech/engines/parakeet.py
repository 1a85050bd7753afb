"""Transcribing clips with Parakeet.

The model is told no language and names none. So a clip is first decoded freely, and its language
is read from that text. Where the text is in the wrong script, it is decoded again without it.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from unicodedata import normalize

import torch
from torch import Tensor

from speech.audio.resampling import Samples
from speech.decoding.hotwords import HotwordScorer, trie
from speech.decoding.stepping import Abandoned
from speech.decoding.transducer import Emission, transducer_search
from speech.engines.engine import Capabilities, Engine, Recognition
from speech.engines.settings import Decoding
from speech.engines.text_languages import TextLanguages
from speech.errors import SpeechError
from speech.formats.segments import Word
from speech.models.parakeet.config import SAMPLE_RATE
from speech.models.parakeet.frozen import LONGEST_CLIP_S, FrozenParakeet
from speech.tensors import upload
from speech.text.languages import language_code
from speech.text.subwords import Subwords, scripts_in
from speech.text.words import bare, group_words

_LATIN = "cs da de en es et fi fr hr hu it lt lv mt nl pl pt ro sk sl sv"
_SCRIPTS = dict.fromkeys(_LATIN.split(), "LATIN") | {
    "bg": "CYRILLIC",
    "el": "GREEK",
    "ru": "CYRILLIC",
    "uk": "CYRILLIC",
}
_STRAY_LETTERS = 0.02  # the share of an English vocabulary that may be in another script
_BEAM_SIZE = 4  # a twentieth slower than greedy, and it writes fewer stray words
_HOTWORD_BONUS = 8.0  # in nats
_SURE_SCORE = -0.25  # the mean log-probability below which a text is in doubt
_FILLERS = {"ah", "hmm", "mm", "mmhmm", "mmmm", "oh", "thank", "uh", "um", "yeah", "you"}
_FINAL_SIGMA = "\u03c2"
_WHISPER = "Whisper has 99 languages, so try --model turbo or small"


@dataclass
class ParakeetClip:
    frames: Tensor  # (T, D)
    unsteered: list[Emission] | None = None  # kept from detecting the language, for decoding


class ParakeetEngine(Engine[ParakeetClip]):
    sample_rate = SAMPLE_RATE
    longest_clip_s = LONGEST_CLIP_S
    foreign_advice = f"it may be in a language that Parakeet lacks. {_WHISPER}"

    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        self.model, self.device = FrozenParakeet(folder, device, dtype), device
        self.tokenizer = Subwords(folder, self.model.config.vocab_size)
        # A checkpoint lists no languages. NVIDIA's have either those above or English alone.
        letters = scripts_in("".join(self.tokenizer.pieces))
        multilingual = letters.count("CYRILLIC") > _STRAY_LETTERS * len(letters)
        self.capabilities = Capabilities(tuple(sorted(_SCRIPTS)) if multilingual else ("en",))

    def resolve(self, decoding: Decoding) -> Decoding:
        known = self.capabilities.languages
        if language_code(decoding.language or "auto") not in ("auto", *known):
            raise SpeechError(
                f"Parakeet has no language {decoding.language!r}; it has {' '.join(known)}. "
                + _WHISPER
            )
        self._trie(decoding.hotwords)
        return super().resolve(decoding)

    def memory_bytes(self, duration_s: float, decoding: Decoding | None) -> float:
        config, own = self.model.config, self.model.config.encoder_config
        if decoding:  # each row's scores, in several copies, and its emissions
            row = (
                32 * config.vocab_size
                + 48 * config.max_symbols_per_step * duration_s / config.frame_s
            )
            return (decoding.beam_size or _BEAM_SIZE) * row
        # The first convolution's output, with 50 rows a second, is held four times over.
        floats = 4 * 50 * own.subsampling_conv_channels * own.num_mel_bins / 2
        return (duration_s + 1) * floats * self.model.network.dtype.itemsize

    def encode(self, clips: Sequence[Samples]) -> list[ParakeetClip]:
        with self.model.network.inference():
            return list(map(ParakeetClip, self.model.encode(list(map(torch.from_numpy, clips)))))

    def detect_language(self, clips: Sequence[ParakeetClip]) -> list[dict[str, float]]:
        found = self._search(clips, [Decoding()] * len(clips))
        for clip, emissions in zip(clips, found, strict=True):
            clip.unsteered = emissions
        return [self._text_languages.probabilities(self._text(emissions)) for emissions in found]

    def decode(
        self,
        clips: Sequence[ParakeetClip],
        settings: Sequence[Decoding],
        abandoned: Abandoned = bool,
    ) -> list[Recognition]:
        found = [clip.unsteered or [] for clip in clips]
        scripts = [_SCRIPTS[str(own.language)] for own in settings]

        def search(places: list[int], *, banning: bool) -> None:
            banned = [self._outside[scripts[at]] for at in places if banning]
            chosen = [clips[at] for at in places], [settings[at] for at in places]
            for at, emissions in zip(places, self._search(*chosen, abandoned, banned), strict=True):
                found[at] = emissions

        new = [
            at
            for at, own in enumerate(settings)
            if clips[at].unsteered is None
            or own.hotwords
            or own.beam_size not in (None, _BEAM_SIZE)
        ]
        search(new, banning=False)
        astray = [
            at
            for at, own in enumerate(settings)
            if _is_astray(self._text(found[at]), scripts[at])
            and (not own.detected or _score(found[at]) < _SURE_SCORE)
        ]
        search(astray, banning=True)
        return list(map(self._recognition, found))

    def _search(
        self,
        clips: Sequence[ParakeetClip],
        settings: Sequence[Decoding],
        abandoned: Abandoned = bool,
        banned: Sequence[Tensor] = (),
    ) -> list[list[Emission]]:
        if not clips:
            return []
        with self.model.network.inference():
            tries = map(functools.cache(self._trie), (own.hotwords for own in settings))
            steered = any(own.hotwords for own in settings)
            return transducer_search(
                self.model.transducer,
                [clip.frames for clip in clips],
                beam_size=settings[0].beam_size or _BEAM_SIZE,
                hotwords=HotwordScorer(list(tries), self._inside_words) if steered else None,
                banned=torch.stack(list(banned)) if banned else None,
                abandoned=abandoned,
            )

    def _text(self, emissions: list[Emission]) -> str:
        return "".join(self._pieces([emission.token for emission in emissions]))

    def _pieces(self, tokens: Sequence[int]) -> list[str]:
        """For Greek's final sigma, which it lacks, the model writes the unknown token."""
        pieces = self.tokenizer.spell(tokens)
        for at, token in enumerate(tokens[1:], 1):
            if token == self.tokenizer.unknown and scripts_in(pieces[at - 1][-1:]) == ["GREEK"]:
                pieces[at] = _FINAL_SIGMA
        return pieces

    def _trie(self, phrases: Sequence[str]) -> Tensor:
        spellings = []
        for phrase in phrases:
            # A letter that it lacks, such as Russian's capital yo, is written without its accent.
            plain = "".join(c if c in self._letters else normalize("NFD", c)[0] for c in phrase)
            forms = map(self._spelling, (plain, plain[:1].upper() + plain[1:]))
            known = [(tokens, _HOTWORD_BONUS) for tokens in forms if tokens]
            if not known:
                raise SpeechError(
                    f"Parakeet has no letters to write the hotword {phrase!r}; Whisper has them all"
                )
            spellings += known
        return trie(spellings)

    def _spelling(self, text: str) -> list[int]:
        """Its tokens, or none if it has a character that the model cannot write."""
        tokens = self.tokenizer.encode(text)
        if max(tokens, default=0) >= len(self.tokenizer.pieces):
            return []
        return tokens if all(self._pieces(tokens)) else []

    def _recognition(self, emissions: list[Emission]) -> Recognition:
        pieces = self._pieces([emission.token for emission in emissions])
        emissions, pieces = list(itertools.compress(emissions, pieces)), list(filter(None, pieces))
        frame_s, words = self.model.config.frame_s, []
        for span in group_words(pieces):
            # Punctuation is written somewhere in the pause after its word.
            spoken = [emissions[i] for i in span if bare(pieces[i])] or [emissions[span.start]]
            start, end = spoken[0].frame, spoken[-1].frame + max(1, spoken[-1].duration)
            if span.stop < len(emissions):
                end = min(end, emissions[span.stop].frame)
            text = " " + "".join(pieces[span.start : span.stop]).strip()
            probability = fmean(math.exp(emissions[i].log_probability) for i in span)
            words.append(Word(text, start * frame_s, end * frame_s, probability))
        score = _score(emissions)
        # The model has no token for "no speech". For a noise it writes a filler, unsurely.
        noise = score < _SURE_SCORE and all(bare(word.word) in _FILLERS for word in words)
        return Recognition(words, ended=True, score=score, no_speech=float(noise))

    @cached_property
    def _text_languages(self) -> TextLanguages:
        return TextLanguages(sorted(_SCRIPTS))

    @cached_property
    def _letters(self) -> set[str]:
        return set("".join(self.tokenizer.pieces))

    @cached_property
    def _inside_words(self) -> Tensor:
        return upload([piece[:1].isalnum() for piece in self.tokenizer.pieces], self.device)

    @cached_property
    def _outside(self) -> dict[str, Tensor]:
        """For each script, (V,), which tokens have a letter of another."""
        used = [set(scripts_in(piece)) for piece in self.tokenizer.pieces]
        return {
            script: upload([bool(own - {script}) for own in used], self.device)
            for script in set(_SCRIPTS.values())
        }


def _score(emissions: list[Emission]) -> float:
    return fmean([emission.log_probability for emission in emissions] or [0])


def _is_astray(text: str, script: str) -> bool:
    """Greek and Cyrillic texts rightly have some names in Latin letters, but not the reverse."""
    letters = scripts_in(text)
    borrowed = letters.count("LATIN") if 2 * letters.count(script) >= len(letters) else 0
    return letters.count(script) + borrowed * (script != "LATIN") < len(letters)
