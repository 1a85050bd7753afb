"""Transcribing clips with Whisper."""

import bisect
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from speech.audio.resampling import Samples
from speech.decoding.hotwords import HotwordScorer, trie
from speech.decoding.search import Hypothesis, Scorer, beam_search
from speech.decoding.stepping import Abandoned
from speech.engines.attention_times import timed_words, token_starts
from speech.engines.engine import Capabilities, Engine, Recognition
from speech.engines.settings import Decoding
from speech.errors import SpeechError
from speech.models.adapters import Adaptation
from speech.models.whisper.checkpoint import alignment_heads, read_settings
from speech.models.whisper.config import POSITION_SAMPLES, SAMPLE_RATE
from speech.models.whisper.encoder import Pooled
from speech.models.whisper.frozen import FrozenWhisper
from speech.models.whisper.scorer import Prompt, WhisperScorer
from speech.nn.batches import padded
from speech.runtime.device import free_bytes
from speech.tensors import upload
from speech.text.whisper_tokenizer import WhisperTokenizer
from speech.text.words import is_unspaced

_POSITION_S = POSITION_SAMPLES / SAMPLE_RATE
_ENGLISH_ONLY_VOCABULARY = 51_864
# English takes about 4 tokens a second, and scripts that are spelled in bytes up to ten times that.
_MAX_TOKENS_PER_S = 40
# Beams share their clip's keys and values, so three cost little more than one.
_BEAM_SIZE = 3
# In nats. From about 8, hotwords are written where nothing like them is said.
_HOTWORD_BONUS = 4.5
# A model without a working no-speech token still shows doubt in how it would begin. Turbo's
# likeliest first token is mostly under 0.1 for noise and music, and over that for a word in noise.
# These map that probability to the no-speech probabilities at which a clip is doubted.
_FIRST_TOKEN, _AS_NO_SPEECH = (0, 0.08, 0.5, 1), (1, 0.6, 0.4, 0)
_HEARS_SILENCE = 0.05  # the least that a working no-speech token gives to a second of zeros


@dataclass(frozen=True)
class WhisperClip:
    audio: Pooled
    positions: int  # how many of them are the clip itself, before any padding
    samples: Samples | None = (
        None  # kept if its language may have to be detected on a padded window
    )


class WhisperEngine(Engine[WhisperClip]):
    sample_rate = SAMPLE_RATE

    def __init__(
        self, model: FrozenWhisper, *, skip_padding: bool, adaptation: Adaptation | None = None
    ) -> None:
        self.model, self.device, folder = model, model.device, model.folder
        self._decoder = model.new_decoder(adaptation) if adaptation else model.decoder
        self.tokenizer = WhisperTokenizer(folder)
        self._skip_padding, self._watched = skip_padding, len(alignment_heads(folder))
        config, settings = self.model.config, read_settings(folder)
        self.longest_clip_s = config.max_source_positions * _POSITION_S
        self._multilingual = settings.get(
            "is_multilingual", config.vocab_size != _ENGLISH_ONLY_VOCABULARY
        )
        self.capabilities = Capabilities(
            tuple(self.tokenizer.languages) if self._multilingual else ("en",),
            translation=self._multilingual,
            prompts=True,
            scoring=True,
        )

        try:  # a fine-tune may name its language, as "german" or "<|de|>", and its task
            language = str(settings.get("language") or "").strip("<|>") or None
            own = Decoding(language=language, task=settings.get("task"))
            self._own = super().resolve(own if self._multilingual else Decoding())
        except SpeechError as error:
            raise SpeechError(f"{folder / 'generation_config.json'}: {error}") from error

        banned = torch.zeros(2, config.vocab_size)
        banned[:, self.tokenizer.end + 1 :] = -torch.inf
        symbols = [t for t in settings.get("suppress_tokens") or [] if 0 <= t < self.tokenizer.end]
        banned[:, symbols] = -torch.inf
        banned[0, [self.tokenizer.end, *self.tokenizer.encode(" ")]] = -torch.inf
        self._banned = banned.to(self.device)

    def resolve(self, decoding: Decoding) -> Decoding:
        length, limit = len(self._prompt(decoding.initial_prompt or "")), self._max_prompt_tokens
        if length > limit:
            raise SpeechError(f"the initial prompt has {length} tokens, and the limit is {limit}")
        language, task = decoding.language or self._own.language, decoding.task or self._own.task
        return super().resolve(replace(decoding, language=language, task=task))

    def prompt_tail(self, text: str) -> str:
        def fits(start: int) -> bool:
            return len(self._prompt(text[start:])) <= self._max_prompt_tokens

        return text if fits(0) else text[bisect.bisect_left(range(len(text)), True, key=fits) :]

    def memory_bytes(self, duration_s: float, decoding: Decoding | None) -> float:
        config, size = self.model.config, self.model.network.dtype.itemsize
        window = config.max_source_positions
        positions = min(window, duration_s / _POSITION_S + 100) if self._skip_padding else window
        if not decoding:  # every layer is kept, and a block's own work is like as many again
            return positions * config.d_model * (config.encoder_layers + 32) * size
        # A CPU holds only the tokens that have come, about four a second.
        steps = 4 * duration_s + 16 if self.device.type == "cpu" else self._limit(duration_s, 0)
        slots = steps * (decoding.beam_size or _BEAM_SIZE) + len(decoding.initial_prompt or "") / 2
        floats = 2 * config.decoder_layers * config.d_model  # the keys and values of one position
        attention = slots * self._watched * positions * size
        return floats * (positions * self.model.precision.itemsize + slots * size) + attention

    def encode(self, clips: Sequence[Samples]) -> list[WhisperClip]:
        with self.model.network.inference():
            return [clip for clip, _ in self.encode_layers(clips)]

    def encode_layers(self, clips: Sequence[Samples]) -> Iterator[tuple[WhisperClip, list[Tensor]]]:
        found = self.model.encode(
            list(map(torch.from_numpy, clips)), skip_padding=self._skip_padding
        )
        unsafe = self._skip_padding and self.model.trusted_unpadded > 0
        for (audio, layers), samples in zip(found, clips, strict=True):
            yield WhisperClip(audio, len(layers[0]), samples if unsafe else None), layers

    def detect_language(self, clips: Sequence[WhisperClip]) -> list[dict[str, float]]:
        with self.model.network.inference():
            found = self._languages([clip.audio for clip in clips])
            unsure = [
                (at, torch.from_numpy(clip.samples))
                for at, clip in enumerate(clips)
                if clip.samples is not None
                and max(found[at].values()) < self.model.trusted_unpadded
            ]
            size = (
                self.batch_size(free_bytes(self.device), self.longest_clip_s, None) if unsure else 1
            )
            for start in range(0, len(unsure), size):
                places, samples = zip(*unsure[start : start + size], strict=True)
                audio = [each.audio for each in self.model.encode(samples, skip_padding=False)]
                for at, odds in zip(places, self._languages(audio), strict=True):
                    found[at] = odds
        return found

    def decode(
        self,
        clips: Sequence[WhisperClip],
        settings: Sequence[Decoding],
        abandoned: Abandoned = bool,
    ) -> list[Recognition]:
        return self.search(clips, settings, abandoned, timed=True, bonuses={})

    def score(self, clip: WhisperClip, texts: Sequence[str], language: str) -> list[Tensor]:
        """The texts are laid end to end in one row, and each sees only itself."""
        decoder, start = self._decoder, self.start_tokens(language, "transcribe")
        spellings = [start + self._prompt(text) for text in texts]
        steps = [
            (number, place, token, row[place + 1])
            for number, row in enumerate(spellings)
            for place, token in enumerate(row[:-1])
        ]
        scored = [at for at, step in enumerate(steps) if step[1] >= len(start) - 1]
        with self.model.network.inference():
            numbers, places, tokens, wanted = upload(steps, self.device).T
            visible = (numbers == numbers[:, None]) & (places <= places[:, None])
            stepped = decoder(
                tokens[None], places[None], visible[None], decoder.memory([clip.audio])
            )
            rows = upload(scored, self.device).long()
            log_probs = decoder.output(stepped.hidden[0, rows]).float().log_softmax(-1)
            found = log_probs.gather(1, wanted[rows, None])[:, 0].cpu()
        return list(found.split([len(row) - len(start) for row in spellings]))

    def search(
        self,
        clips: Sequence[WhisperClip],
        settings: Sequence[Decoding],
        abandoned: Abandoned,
        *,
        timed: bool,
        bonuses: Mapping[int, Mapping[str, float]],
    ) -> list[Recognition]:
        """Unless `timed`, the words' times are zero. `bonuses` replaces those clips' hotwords."""
        prompts = list(map(self._prompt_for, settings))
        limits = [
            self._limit(clip.positions * _POSITION_S, len(prompt.known))
            for clip, prompt in zip(clips, prompts, strict=True)
        ]
        hotwords = [
            tuple(bonuses.get(at, dict.fromkeys(own.hotwords, _HOTWORD_BONUS)).items())
            for at, own in enumerate(settings)
        ]
        with self.model.network.inference():
            audio = [clip.audio for clip in clips]
            scorer = WhisperScorer(self._decoder, audio, prompts, self._banned, max(limits), timed)
            scorers: list[Scorer[Any]] = [scorer]
            if any(hotwords):
                tries = list(map(functools.cache(self._trie), hotwords))
                scorers.append(HotwordScorer(tries, self._inside_words))
            found = beam_search(
                scorers,
                limits,
                end_token=self.tokenizer.end,
                beam_size=settings[0].beam_size or _BEAM_SIZE,
                stop_loops=True,
                abandoned=abandoned,
            )
            no_speech = self._no_speech(scorer.start_hidden)
            counts = [
                len(it.known) + len(own.scores) for it, own in zip(prompts, found, strict=True)
            ]
            frames = (
                self._frames(scorer, clips, found, counts) if timed else [[0] * n for n in counts]
            )
        return list(map(self._recognition, prompts, found, frames, no_speech))

    def _frames(
        self,
        scorer: WhisperScorer,
        clips: Sequence[WhisperClip],
        found: list[Hypothesis],
        counts: list[int],
    ) -> list[list[int]]:
        """The position at which each token starts."""
        rows = [torch.tensor(scorer.attention_rows(*pair)) for pair in enumerate(found)]
        starts = []
        for batch in self.model.network.batches(len(clips)):
            own, positions = padded(rows[batch]), [clip.positions for clip in clips[batch]]
            indices, *sizes = (upload(it, self.device) for it in (*own, counts[batch], positions))
            starts += token_starts(
                scorer.attention(batch, indices, max(positions)), *sizes
            ).tolist()
        return starts

    def _recognition(
        self, prompt: Prompt, found: Hypothesis, frames: list[int], no_speech: float
    ) -> Recognition:
        tokens, scores = (*prompt.known, *found.tokens), (0.0,) * len(prompt.known) + found.scores
        # The last score is the end token's, unless the search was stopped before it.
        pieces = self.tokenizer.pieces(tokens[: len(scores) - 1])
        words = timed_words(pieces, [frame * _POSITION_S for frame in frames], scores)
        return Recognition(words, found.ended, found.mean_score, no_speech)

    def _limit(self, duration_s: float, known: int) -> int:
        return min(self._max_tokens - known, 16 + int(duration_s * _MAX_TOKENS_PER_S))

    @property
    def _max_tokens(self) -> int:
        """As in training, half of the decoder's positions are for text and half for the prompt."""
        return self.model.config.max_target_positions // 2

    @property
    def _max_prompt_tokens(self) -> int:
        return self._max_tokens - 5  # the control tokens around it

    def _prompt(self, text: str) -> list[int]:
        return self.tokenizer.encode(f" {text.strip()}") if text.strip() else []

    def _prompt_for(self, decoding: Decoding) -> Prompt:
        earlier, known = (
            self._prompt(decoding.initial_prompt or ""),
            self.tokenizer.encode(decoding.prefix),
        )
        return Prompt(
            [self.tokenizer.previous, *earlier] if earlier else [],
            self.start_tokens(str(decoding.language), decoding.task or "transcribe"),
            known if len(known) <= self._max_tokens // 2 else [],
        )

    def _trie(self, bonuses: Sequence[tuple[str, float]]) -> Tensor:
        return trie(
            (self.tokenizer.encode(form), bonus)
            for text, bonus in bonuses
            for form in (f" {text}", text if is_unspaced(text) else f" {text[0].upper()}{text[1:]}")
        )

    @cached_property
    def _inside_words(self) -> Tensor:
        inside = torch.zeros(self.model.config.vocab_size, dtype=torch.bool)
        inside[self.tokenizer.inside_words()] = True
        return upload(inside, self.device)

    def start_tokens(self, language: str, task: str) -> list[int]:
        tokenizer = self.tokenizer
        if not self._multilingual:
            return [tokenizer.start, tokenizer.no_timestamps]
        middle = [tokenizer.languages[language], tokenizer.tasks[task]]
        return [tokenizer.start, *middle, tokenizer.no_timestamps]

    def _first_logits(self, audio: Sequence[Pooled]) -> Tensor:
        """(B, V): after the start token, where the model names the language or says "no speech"."""
        places = torch.zeros(len(audio), 1, dtype=torch.long, device=self.device)
        memory, visible = self._decoder.memory(audio), (places == 0)[:, None]
        hidden = self._decoder(places + self.tokenizer.start, places, visible, memory).hidden
        return self._decoder.output(hidden[:, 0]).float()

    def _languages(self, audio: Sequence[Pooled]) -> list[dict[str, float]]:
        languages = self.tokenizer.languages
        logits = self._first_logits(audio)[:, upload(list(languages.values()), self.device)]
        return [dict(zip(languages, row, strict=True)) for row in logits.softmax(-1).tolist()]

    def _no_speech(self, hidden: Tensor) -> list[float]:
        """The probability that nobody speaks, from the first and last control tokens, (B, 2, D)."""
        odds = self._decoder.output(hidden[:, 0 if self._knows_silence else 1]).float().softmax(-1)
        if self._knows_silence:
            return odds[:, self.tokenizer.no_speech].tolist()
        likeliest = (odds * self._banned[0].exp()).amax(-1).tolist()
        return np.interp(likeliest, _FIRST_TOKEN, _AS_NO_SPEECH).tolist()

    @cached_property
    def _knows_silence(self) -> bool:
        """Turbo and many fine-tunes have forgotten the no-speech token."""
        (silence,) = self.encode([np.zeros(SAMPLE_RATE, np.float32)])
        odds = self._first_logits([silence.audio]).softmax(-1)
        return bool(odds[0, self.tokenizer.no_speech] > _HEARS_SILENCE)
