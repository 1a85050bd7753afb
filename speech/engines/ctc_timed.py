"""Whisper with word times from the shipped CTC head. One pass of the encoder feeds both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

import torch
from torch import Tensor

from speech.audio.resampling import Samples
from speech.engines.ctc_times import Heard, Sound
from speech.engines.engine import Engine, Recognition
from speech.engines.options import Options
from speech.engines.whisper import Clip, WhisperEngine
from speech.models.birnn.ctc_head import CtcHead
from speech.models.birnn.features import side_by_side
from speech.models.checkpoint import shipped_model
from speech.models.whisper.frozen import FrozenWhisper
from speech.runtime.graph import inference
from speech.runtime.workers import in_workers, worker_count
from speech.text.similarity import similarity
from speech.text.spoken import readings

_BASE_DIGEST = "dcbbddade866dbdf"
_HOTWORD_BONUS = 6.0  # in nats; at 7.5, absent hotwords begin to be written
_LIKE_HEARD = 0.62  # of the letters
_CORROBORATED = 0.3  # the head's mean confidence in Whisper's words


def has_head(model: FrozenWhisper) -> bool:
    """Whether this is the encoder that the head was trained on, and not a fine-tuned one."""
    return model.encoder_digest == _BASE_DIGEST


@dataclass(frozen=True)
class TimedClip:
    whisper: Clip
    sound: Sound


class CtcTimedEngine(Engine[TimedClip]):
    """The head knows only English, so other speech is decoded by Whisper alone."""

    def __init__(self, whisper: WhisperEngine) -> None:
        self.whisper = whisper
        self.sample_rate, self.longest_clip_s = whisper.sample_rate, whisper.longest_clip_s
        self.device = whisper.device
        self.capabilities = replace(whisper.capabilities, ctc_languages=("en",))

    @cached_property
    def head(self) -> CtcHead:
        return CtcHead(shipped_model("birnn-en"), self.whisper.model)

    def encode(self, samples: Samples) -> TimedClip:
        with inference(self.whisper.model.precision):
            clip, layers = self.whisper.encode_layers(samples)
            features = side_by_side(layers, self.head.front_end.layers)
        return TimedClip(clip, Sound.of(features, samples, self.sample_rate))

    @torch.inference_mode()
    def decode(
        self, clips: Sequence[TimedClip], languages: Sequence[str], options: Options
    ) -> list[Recognition]:
        timed = [language == "en" and options.task != "translate" for language in languages]
        others = [index for index in range(len(clips)) if not timed[index]]
        plain = self.whisper.decode(
            [clips[index].whisper for index in others], [languages[i] for i in others], options
        )
        english = self._decode_english([c for c, t in zip(clips, timed, strict=True) if t], options)
        return [(english if is_timed else plain).pop(0) for is_timed in timed]

    def detect_language(self, clips: Sequence[TimedClip]) -> list[dict[str, float]]:
        return self.whisper.detect_language([clip.whisper for clip in clips])

    def resolve(self, options: Options) -> Options:
        return self.whisper.resolve(options)

    def prompt_tail(self, text: str) -> str:
        return self.whisper.prompt_tail(text)

    def score(self, clip: TimedClip, texts: Sequence[str], language: str) -> list[Tensor]:
        return self.whisper.score(clip.whisper, texts, language)

    def hear(self, clip: TimedClip) -> Heard:
        head, sound = self.head, clip.sound
        frames, frame_s = head(sound.features).numpy(), head.front_end.frame_ms / 1000
        return Heard(frames, sound.levels_db, head.vocabulary, frame_s)

    def _decode_english(self, clips: list[TimedClip], options: Options) -> list[Recognition]:
        heard = in_workers(self.hear, clips, worker_count(self.device))
        bonuses = [_bonuses(options.hotwords, it.text) for it in heard if options.hotwords]
        found = self.whisper.search(
            [clip.whisper for clip in clips], ["en"] * len(clips), options, bonuses=bonuses
        )
        return list(map(_timed, found, heard))


def _bonuses(hotwords: Sequence[str], heard: str) -> dict[str, float]:
    """Whisper's beam is narrow, so only hotwords like something that was heard may take it up."""
    return {
        phrase: _HOTWORD_BONUS
        for phrase in hotwords
        if any(similarity(way, heard, within=True) >= _LIKE_HEARD for way in readings(phrase))
    }


def _timed(recognition: Recognition, heard: Heard) -> Recognition:
    places = heard.find([word.word for word in recognition.words])
    words = [
        replace(word, start=start_s, end=end_s)
        for word, (start_s, end_s) in zip(recognition.words, heard.spans(places), strict=True)
    ]
    support = fmean([where.confidence if where else 0 for where in places] or [0])
    return replace(
        recognition, words=words, exact_times=True, corroborated=support >= _CORROBORATED
    )
