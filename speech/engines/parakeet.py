"""Transcribing clips with Parakeet.

The model is told no language and names none. So a clip is first decoded freely, and its language
is read from that text. Where the text is in the wrong script, it is decoded again without it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from speech.audio.resampling import Samples
from speech.decoding.hotwords import Hotwords
from speech.decoding.transducer import Emission, transducer_search
from speech.engines.engine import Capabilities, Engine, Recognition
from speech.engines.options import Options
from speech.engines.text_languages import TextLanguages
from speech.errors import SpeechError
from speech.formats.segments import Word
from speech.models.parakeet.config import SAMPLE_RATE
from speech.models.parakeet.frozen import LONGEST_CLIP_S, FrozenParakeet
from speech.runtime.graph import inference
from speech.text.languages import language_code
from speech.text.parakeet_tokenizer import ParakeetTokenizer, scripts_in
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
_ENGLISH_ODDS = 4.0  # against each other language; these decide a reply of a word or two
_SURE_SCORE = -0.25  # the mean log-probability below which a text is in doubt
_FILLERS = {"ah", "hmm", "mm", "mmhmm", "mmmm", "oh", "thank", "uh", "um", "yeah", "you"}
_WHISPER = "Whisper has 99 languages, so try --model turbo or small"


@dataclass
class Clip:
    frames: Tensor  # (T, D)
    unsteered: list[Emission] | None = None  # kept from detecting the language, for decoding


class ParakeetEngine(Engine[Clip]):
    sample_rate = SAMPLE_RATE
    longest_clip_s = LONGEST_CLIP_S

    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        self.model, self.device = FrozenParakeet(folder, device, dtype), device
        self.tokenizer = ParakeetTokenizer(folder, self.model.config.vocab_size)
        # A checkpoint lists no languages. NVIDIA's have either those above or English alone.
        letters = scripts_in("".join(self.tokenizer.pieces))
        multilingual = letters.count("CYRILLIC") > _STRAY_LETTERS * len(letters)
        self.capabilities = Capabilities(
            tuple(sorted(_SCRIPTS)) if multilingual else ("en",),
            foreign_advice=f"it may be in a language that Parakeet lacks. {_WHISPER}",
        )

    def resolve(self, options: Options) -> Options:
        known = self.capabilities.languages
        if language_code(options.language or "auto") not in ("auto", *known):
            raise SpeechError(
                f"Parakeet has no language {options.language!r}; it has {' '.join(known)}. "
                + _WHISPER
            )
        self._hotwords(options.hotwords)
        return super().resolve(options)

    def encode(self, samples: Samples) -> Clip:
        with inference(self.model.precision):
            return Clip(self.model.encode(torch.from_numpy(samples)))

    def detect_language(self, clips: Sequence[Clip]) -> list[dict[str, float]]:
        return [self._text_languages.probabilities(self._text(it)) for it in self._unsteered(clips)]

    def decode(
        self, clips: Sequence[Clip], languages: Sequence[str], options: Options
    ) -> list[Recognition]:
        if options.hotwords or options.beam_size not in (None, _BEAM_SIZE):
            found = self._search(clips, options)
        else:
            found = self._unsteered(clips)
        astray = [
            index
            for index, language in enumerate(languages)
            if _is_astray(self._text(found[index]), _SCRIPTS[language])
            and (options.language or _score(found[index]) < _SURE_SCORE)
        ]
        if astray:
            banned = torch.stack([self._outside[_SCRIPTS[languages[index]]] for index in astray])
            again = self._search([clips[index] for index in astray], options, banned)
            for index, emissions in zip(astray, again, strict=True):
                found[index] = emissions
        return list(map(self._recognition, found))

    def _unsteered(self, clips: Sequence[Clip]) -> list[list[Emission]]:
        new = [clip for clip in clips if clip.unsteered is None]
        for clip, emissions in zip(new, self._search(new, Options()), strict=True):
            clip.unsteered = emissions
        return [clip.unsteered or [] for clip in clips]

    def _search(
        self, clips: Sequence[Clip], options: Options, banned: Tensor | None = None
    ) -> list[list[Emission]]:
        with inference(self.model.precision):
            return transducer_search(
                self.model.transducer,
                [clip.frames for clip in clips],
                beam_size=options.beam_size or _BEAM_SIZE,
                hotwords=self._hotwords(options.hotwords),
                banned=banned,
            )

    def _text(self, emissions: list[Emission]) -> str:
        return self.tokenizer.decode([emission.token for emission in emissions])

    def _hotwords(self, phrases: Sequence[str]) -> Hotwords | None:
        spellings = []
        for phrase in phrases:
            forms = map(self.tokenizer.encode, (phrase, phrase[:1].upper() + phrase[1:]))
            if not (known := [(tokens, _HOTWORD_BONUS) for tokens in forms if tokens]):
                raise SpeechError(
                    f"Parakeet has no letters to write the hotword {phrase!r}; Whisper has them all"
                )
            spellings += known
        return Hotwords(spellings, self._inside_words) if spellings else None

    def _recognition(self, emissions: list[Emission]) -> Recognition:
        emissions = [emission for emission in emissions if self.tokenizer.pieces[emission.token]]
        pieces = [self.tokenizer.pieces[emission.token] for emission in emissions]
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
        return TextLanguages(dict.fromkeys(_SCRIPTS, 1.0) | {"en": _ENGLISH_ODDS})

    @cached_property
    def _inside_words(self) -> Tensor:
        return torch.tensor([piece[:1].isalnum() for piece in self.tokenizer.pieces])

    @cached_property
    def _outside(self) -> dict[str, Tensor]:
        """For each script, (V,), which tokens have a letter of another."""
        used = [set(scripts_in(piece)) for piece in self.tokenizer.pieces]
        return {
            script: torch.tensor([bool(own - {script}) for own in used], device=self.device)
            for script in set(_SCRIPTS.values())
        }


def _score(emissions: list[Emission]) -> float:
    return fmean([emission.log_probability for emission in emissions] or [0])


def _is_astray(text: str, script: str) -> bool:
    """Greek and Cyrillic texts rightly have some names in Latin letters, but not the reverse."""
    letters = scripts_in(text)
    borrowed = letters.count("LATIN") if 2 * letters.count(script) >= len(letters) else 0
    return letters.count(script) + borrowed * (script != "LATIN") < len(letters)
