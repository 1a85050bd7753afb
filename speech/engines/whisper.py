"""Transcribing clips with Whisper."""

import bisect
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from speech.audio.resampling import Samples
from speech.decoding.hotwords import Hotwords, HotwordScorer
from speech.decoding.loops import is_looping
from speech.decoding.search import beam_search
from speech.engines.attention_times import timed_words, token_starts
from speech.engines.engine import Capabilities, Engine, Recognition
from speech.engines.options import Options
from speech.errors import SpeechError
from speech.models.whisper.adapters import Adaptation
from speech.models.whisper.checkpoint import read_settings
from speech.models.whisper.config import POSITION_SAMPLES, SAMPLE_RATE
from speech.models.whisper.encoder import Pooled, levelled
from speech.models.whisper.frozen import FrozenWhisper
from speech.models.whisper.scorer import WhisperScorer
from speech.nn.batches import padded
from speech.nn.recurrent import length_mask
from speech.runtime.graph import inference
from speech.runtime.workers import in_workers, shares, worker_count
from speech.text.whisper_tokenizer import WhisperTokenizer
from speech.text.words import is_unspaced

_POSITION_S = POSITION_SAMPLES / SAMPLE_RATE
_ENGLISH_ONLY_VOCABULARY = 51_864
# The decoder's keys and values for one batch. More shares its weights among more clips.
_BATCH_BYTES = {"cpu": 192 << 20, "cuda": 2 << 30}
_LEAST_BATCH = 3  # so that the largest models still batch
_LEAST_FOR_WORKERS = 8  # clips; each worker reads all the weights for its own batch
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
class Clip:
    audio: Pooled
    positions: int  # how many of them are the clip itself, before any padding
    samples: Tensor | None = None  # kept if its language may have to be detected on a padded window


class WhisperEngine(Engine[Clip]):
    sample_rate = SAMPLE_RATE

    def __init__(
        self, model: FrozenWhisper, *, skip_padding: bool, adaptation: Adaptation | None = None
    ) -> None:
        self.model, self.device, folder = model, model.device, model.folder
        self._decoder = model.new_decoder(adaptation) if adaptation else model.decoder
        self.tokenizer = WhisperTokenizer(folder)
        self._skip_padding = skip_padding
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
            own = Options(language=language, task=settings.get("task"))
            self._own = super().resolve(own if self._multilingual else Options())
        except SpeechError as error:
            raise SpeechError(f"{folder / 'generation_config.json'}: {error}") from error

        self._banned = torch.zeros(2, config.vocab_size, device=self.device)
        self._banned[:, self.tokenizer.end + 1 :] = -torch.inf
        symbols = [t for t in settings.get("suppress_tokens") or [] if 0 <= t < self.tokenizer.end]
        self._banned[:, symbols] = -torch.inf
        self._banned[0, [self.tokenizer.end, *self.tokenizer.encode(" ")]] = -torch.inf

    def resolve(self, options: Options) -> Options:
        length, limit = len(self._prompt(options.initial_prompt or "")), self._max_prompt_tokens
        if length > limit:
            raise SpeechError(f"the initial prompt has {length} tokens, and the limit is {limit}")
        language, task = options.language or self._own.language, options.task or self._own.task
        return super().resolve(replace(options, language=language, task=task))

    def prompt_tail(self, text: str) -> str:
        def fits(start: int) -> bool:
            return len(self._prompt(text[start:])) <= self._max_prompt_tokens

        return text if fits(0) else text[bisect.bisect_left(range(len(text)), True, key=fits) :]

    def encode(self, samples: Samples) -> Clip:
        return self.encode_layers(samples)[0]

    def encode_layers(self, samples: Samples) -> tuple[Clip, list[Tensor]]:
        with inference(self.model.precision):
            scaled = levelled(torch.from_numpy(samples)).to(self.model.device)
            audio, layers = self.model.encode(scaled, skip_padding=self._skip_padding)
        unsafe = self._skip_padding and self.model.trusted_unpadded > 0
        return Clip(audio, len(layers[0]), scaled if unsafe else None), layers

    def detect_language(self, clips: Sequence[Clip]) -> list[dict[str, float]]:
        found, least = self._detect(clips), self.model.trusted_unpadded
        unsure = [
            index
            for index, clip in enumerate(clips)
            if clip.samples is not None and max(found[index].values()) < least
        ]
        again = in_workers(self._padded, [clips[i] for i in unsure], worker_count(self.device))
        for index, odds in zip(unsure, self._detect(again), strict=True):
            found[index] = odds
        return found

    def _detect(self, clips: Sequence[Clip]) -> list[dict[str, float]]:
        with inference(self.model.precision):
            decoder, languages = self._decoder, self.tokenizer.languages
            found = {}
            for batch in self._batches(clips, 1):
                state = decoder.start([clips[index].audio for index in batch])
                hidden = decoder(self._tensor([[self.tokenizer.start]] * len(batch)), state)[0]
                del state
                logits = decoder.output(hidden[:, 0])[:, list(languages.values())]
                for index, row in zip(batch, logits.float().softmax(-1).tolist(), strict=True):
                    found[index] = dict(zip(languages, row, strict=True))
            return [found[index] for index in range(len(clips))]

    def decode(
        self, clips: Sequence[Clip], languages: Sequence[str], options: Options
    ) -> list[Recognition]:
        return self.search(clips, languages, options, timed=True)

    def score(self, clip: Clip, texts: Sequence[str], language: str) -> list[Tensor]:
        with inference(self.model.precision):
            decoder, start = self._decoder, self.start_tokens(language, "transcribe")
            spellings = [torch.tensor(start + self._prompt(text)) for text in texts]
            rows, lengths = (part.to(self.device) for part in padded(spellings))
            state = decoder.start([clip.audio]).widen(len(rows))
            hidden = decoder(rows[:, :-1], state)[0][:, len(start) - 1 :]
            wanted, lengths = rows[:, len(start) :], lengths - len(start)
            mask = length_mask(lengths, wanted.shape[1])
            log_probs = decoder.output(hidden[mask]).float().log_softmax(-1)
            return list(
                log_probs.gather(-1, wanted[mask][:, None])[:, 0].cpu().split(lengths.tolist())
            )

    def search(
        self,
        clips: Sequence[Clip],
        languages: Sequence[str],
        options: Options,
        *,
        timed: bool = False,
        bonuses: Sequence[Mapping[str, float]] = (),
    ) -> list[Recognition]:
        """Unless `timed`, the words' times are zero.

        `bonuses` gives each clip its own hotwords.
        """
        if bonuses or not options.hotwords:
            hotwords = list(map(self._hotwords, bonuses))
        else:
            hotwords = [self._hotwords(dict.fromkeys(options.hotwords, _HOTWORD_BONUS))] * len(
                clips
            )
        abandoned = threading.Event()

        @inference(self.model.precision)
        def search_batch(batch: list[int]) -> list[Recognition]:
            task = options.task or "transcribe"
            starts = [self.start_tokens(languages[index], task) for index in batch]
            chosen = [clips[index] for index in batch]
            own = [hotwords[index] for index in batch] if hotwords else []
            return self._search_batch(chosen, starts, own, options, timed, abandoned)

        workers = worker_count(self.device) if len(clips) >= _LEAST_FOR_WORKERS else 1
        beam_size, prompted = options.beam_size or _BEAM_SIZE, len(self._context(options))
        batches = list(self._batches(clips, beam_size, workers, prompted))
        results = in_workers(search_batch, batches, workers, abandoned)
        found = dict(zip(chain(*batches), chain(*results), strict=True))
        return [found[index] for index in range(len(clips))]

    @property
    def _max_tokens(self) -> int:
        """As in training, half of the decoder's positions are for text and half for the prompt."""
        return self.model.config.max_target_positions // 2

    @property
    def _max_prompt_tokens(self) -> int:
        return self._max_tokens - 5  # the control tokens around it

    def _prompt(self, text: str) -> list[int]:
        return self.tokenizer.encode(f" {text.strip()}") if text.strip() else []

    def _context(self, options: Options) -> list[int]:
        prompt = self._prompt(options.initial_prompt or "")
        return [self.tokenizer.previous, *prompt] if prompt else []

    def _hotwords(self, bonuses: Mapping[str, float]) -> Hotwords:
        spellings = (
            (self.tokenizer.encode(form), bonus)
            for text, bonus in bonuses.items()
            for form in (f" {text}", text if is_unspaced(text) else f" {text[0].upper()}{text[1:]}")
        )
        return Hotwords(spellings, self._inside_words)

    @cached_property
    def _inside_words(self) -> Tensor:
        inside = torch.zeros(self.model.config.vocab_size, dtype=torch.bool)
        inside[self.tokenizer.inside_words()] = True
        return inside

    def start_tokens(self, language: str, task: str) -> list[int]:
        tokenizer = self.tokenizer
        if not self._multilingual:
            return [tokenizer.start, tokenizer.no_timestamps]
        middle = [tokenizer.languages[language], tokenizer.tasks[task]]
        return [tokenizer.start, *middle, tokenizer.no_timestamps]

    def _tensor(self, tokens: list[list[int]]) -> Tensor:
        return torch.tensor(tokens, device=self.model.device)

    def _batches(
        self, clips: Sequence[Clip], beam_size: int, workers: int = 1, prompted: int = 0
    ) -> Iterator[list[int]]:
        """Indices of clips of similar length, as many at once as the memory budget allows."""
        config = self.model.config
        floats = 2 * config.decoder_layers * config.d_model  # the keys and values of a position
        # Each beam keeps its own tokens, and a step copies them.
        token_bytes = 2 * beam_size * floats * self.model.dtype.itemsize
        position_bytes = floats * self.model.precision.itemsize
        order = sorted(range(len(clips)), key=lambda index: -clips[index].positions)
        # A longer clip takes more steps, and each step is slower.
        costs = [clips[index].positions ** 1.5 for index in order]
        for left in shares(order, costs, workers):
            while left:
                longest = clips[left[0]]
                tokens = prompted + longest.positions // 12 + 8
                need = len(longest.audio.counts) * position_bytes + tokens * token_bytes
                size = max(_LEAST_BATCH, _BATCH_BYTES[self.device.type] // need)
                yield left[:size]
                left = left[size:]

    def _padded(self, clip: Clip) -> Clip:
        assert clip.samples is not None
        with inference(self.model.precision):
            audio = self.model.encode(clip.samples, skip_padding=False)[0]
        return Clip(audio, len(audio.counts))

    def _no_speech(self, hidden: Tensor) -> list[float]:
        """The probability that nobody speaks, from the start tokens' states, (B, L, D)."""
        odds = self._decoder.output(hidden[:, 0 if self._knows_silence else -1]).float().softmax(-1)
        if self._knows_silence:
            return odds[:, self.tokenizer.no_speech].tolist()
        likeliest = (odds * self._banned[0].exp()).amax(-1).tolist()
        return np.interp(likeliest, _FIRST_TOKEN, _AS_NO_SPEECH).tolist()

    @cached_property
    def _knows_silence(self) -> bool:
        """Turbo and many fine-tunes have forgotten the no-speech token."""
        state = self._decoder.start([self.encode(np.zeros(SAMPLE_RATE, np.float32)).audio])
        hidden = self._decoder(self._tensor([[self.tokenizer.start]]), state)[0][:, 0]
        no_speech = self._decoder.output(hidden).float().softmax(-1)[0, self.tokenizer.no_speech]
        return bool(no_speech > _HEARS_SILENCE)

    def _search_batch(
        self,
        clips: list[Clip],
        starts: list[list[int]],
        hotwords: list[Hotwords],
        options: Options,
        timed: bool,
        abandoned: threading.Event,
    ) -> list[Recognition]:
        decoder, context = self._decoder, self._context(options)
        known = self.tokenizer.encode(options.prefix)
        known = known if len(known) <= self._max_tokens // 2 else []
        prompts = self._tensor([context + start + known for start in starts])
        audio = [clip.audio for clip in clips]
        scorer = WhisperScorer(decoder, audio, prompts, self._banned, timed, len(known))
        no_speech = self._no_speech(scorer.prompt_hidden[:, len(context) :][:, : len(starts[0])])
        hypotheses = beam_search(
            [scorer, HotwordScorer(hotwords)] if hotwords else [scorer],
            [
                min(
                    self._max_tokens - len(known),
                    16 + int(clip.positions * _POSITION_S * _MAX_TOKENS_PER_S),
                )
                for clip in clips
            ],
            end_token=self.tokenizer.end,
            beam_size=options.beam_size or _BEAM_SIZE,
            device=self.model.device,
            give_up=lambda tokens: abandoned.is_set() or options.cancelled or is_looping(tokens),
        )
        options.check_cancel()
        results = []
        for index, found in enumerate(hypotheses):
            if hotwords:
                found = replace(
                    found, scores=hotwords[index].without_bonuses(found, self.tokenizer.end)
                )
            tokens, scores = (*known, *found.tokens), (0.0,) * len(known) + found.scores
            frames = [0] * len(scores)
            if timed:
                attention = scorer.attention(index, found)[..., : clips[index].positions]
                frames = token_starts(attention, len(scores))
            starts_s = [frame * _POSITION_S for frame in frames]
            # The last score is the end token's, unless the search was stopped before it.
            pieces = self.tokenizer.pieces(tokens[: len(scores) - 1])
            words = timed_words(pieces, starts_s, scores)
            results.append(Recognition(words, found.ended, found.mean_score, no_speech[index]))
        return results
