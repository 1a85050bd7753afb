"""Whisper with the shipped CTC head on its encoder: one pass of the encoder feeds both."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import torch
from rapidfuzz import fuzz
from torch import Tensor

from speech.audio.resampling import Samples
from speech.engines.ctc_times import Heard, Sound, hear
from speech.engines.engine import Opinion, Reading
from speech.engines.options import Options
from speech.engines.whisper import Clip, WhisperEngine
from speech.models.birnn.features import side_by_side
from speech.models.birnn.model import BiRNN
from speech.models.checkpoint import shipped_model
from speech.models.whisper.model import Whisper
from speech.text.spoken import readings
from speech.text.words import bare

_BASE_DIGEST = "608789a122605049"
_HOTWORD_BONUS = 6.0  # in nats; at 7.5, absent hotwords begin to be written
_LIKE_HEARD = 62  # in percent of the letters


def has_head(model: Whisper) -> bool:
    """Whether this is the encoder that the head was trained on, and not a fine-tuned one."""
    layers = (block.get_submodule("feed_forward.contract") for block in model.encoder.blocks)
    biases = torch.cat([cast(Tensor, layer.bias) for layer in layers]).half().cpu().numpy()
    return hashlib.sha256(biases.tobytes()).hexdigest().startswith(_BASE_DIGEST)


@dataclass(frozen=True)
class HybridClip(Clip):
    sound: Sound


class HybridEngine(WhisperEngine):
    """The head knows only English, so other speech is read as by Whisper alone."""

    @cached_property
    def head(self) -> BiRNN:
        model = self.model
        return BiRNN.load(shipped_model("birnn-en"), model.device, model.dtype, whisper=model)

    @torch.inference_mode()
    def encode(self, samples: Samples) -> HybridClip:
        clip, layers = self.encode_layers(samples)
        features = side_by_side(layers, self.head.config.front_end.layers)
        return HybridClip(clip.audio, clip.positions, Sound.of(features, samples, self.sample_rate))

    @torch.inference_mode()
    def read(
        self, clips: Sequence[Clip], languages: Sequence[str], options: Options
    ) -> list[Reading]:
        english = {
            index: clip
            for index, clip in enumerate(clips)
            if languages[index] == "en" and isinstance(clip, HybridClip)
            if options.task == "transcribe"
        }
        others = [index for index in range(len(clips)) if index not in english]
        plain = super().read([clips[i] for i in others], [languages[i] for i in others], options)
        found = dict(zip(others, plain, strict=True))
        found.update(zip(english, self._read_english(list(english.values()), options), strict=True))
        return [found[index] for index in range(len(clips))]

    def _read_english(self, clips: list[HybridClip], options: Options) -> list[Reading]:
        heard = hear(self.head, [clip.sound for clip in clips])
        bonuses = [_bonuses(options.hotwords, it.text) for it in heard if options.hotwords]
        found = self.search(clips, ["en"] * len(clips), options, bonuses=bonuses)
        return list(map(_timed, found, heard))


def _bonuses(hotwords: Sequence[str], heard: str) -> dict[str, float]:
    """Whisper's beam is narrow, so only hotwords like something that was heard may take it up."""
    letters = bare(heard)
    likeness = {
        phrase: max(fuzz.partial_ratio(bare(way), letters) for way in readings(phrase))
        for phrase in hotwords
    }
    return {phrase: _HOTWORD_BONUS for phrase in hotwords if likeness[phrase] >= _LIKE_HEARD}


def _timed(reading: Reading, heard: Heard) -> Reading:
    places = heard.find([word.word for word in reading.words])
    words = [
        replace(word, start=start_s, end=end_s)
        for word, (start_s, end_s) in zip(reading.words, heard.spans(places), strict=True)
    ]
    support = [where.confidence if where else 0 for where in places]
    return replace(reading, words=words, second_opinion=Opinion(heard.sounds_s, support))
