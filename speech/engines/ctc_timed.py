"""Whisper with word times from the shipped CTC head. One pass of the encoder feeds both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from torch import Tensor

from speech.audio.resampling import Samples
from speech.decoding.stepping import Abandoned
from speech.engines.ctc_times import CtcFrames, Sound
from speech.engines.engine import Engine, Recognition
from speech.engines.settings import Decoding
from speech.engines.whisper import WhisperClip, WhisperEngine
from speech.models.birnn.ctc_head import CtcHead
from speech.models.birnn.features import side_by_side
from speech.models.checkpoint import shipped_model
from speech.models.whisper.frozen import FrozenWhisper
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
    whisper: WhisperClip
    sound: Sound


class CtcTimedEngine(Engine[TimedClip]):
    """The head knows only English, so other speech is decoded by Whisper alone."""

    def __init__(self, whisper: WhisperEngine) -> None:
        self.whisper = whisper
        self.sample_rate, self.longest_clip_s = whisper.sample_rate, whisper.longest_clip_s
        self.device = whisper.device
        self.capabilities = replace(whisper.capabilities, ctc_languages=("en",))
        self._head = CtcHead(shipped_model("birnn-en"), whisper.model)

    def encode(self, clips: Sequence[Samples]) -> list[TimedClip]:
        with self.whisper.model.network.inference():
            return [
                TimedClip(
                    clip,
                    Sound.of(
                        side_by_side(layers, self._head.front_end.layers), samples, self.sample_rate
                    ),
                )
                for (clip, layers), samples in zip(
                    self.whisper.encode_layers(clips), clips, strict=True
                )
            ]

    def decode(
        self, clips: Sequence[TimedClip], settings: Sequence[Decoding], abandoned: Abandoned = bool
    ) -> list[Recognition]:
        english = [
            at for at, it in enumerate(settings) if it.language == "en" and it.task != "translate"
        ]
        frames = dict(zip(english, self.ctc_frames([clips[at] for at in english]), strict=True))
        bonuses = {at: _bonuses(settings[at].hotwords, frames[at]) for at in english}
        states, timed = [clip.whisper for clip in clips], len(english) < len(clips)
        found = self.whisper.search(states, settings, abandoned, timed=timed, bonuses=bonuses)
        return [_timed(it, frames[at]) if at in frames else it for at, it in enumerate(found)]

    def memory_bytes(self, duration_s: float, decoding: Decoding | None) -> float:
        return self.whisper.memory_bytes(duration_s, decoding)

    def detect_language(self, clips: Sequence[TimedClip]) -> list[dict[str, float]]:
        return self.whisper.detect_language([clip.whisper for clip in clips])

    def resolve(self, decoding: Decoding) -> Decoding:
        return self.whisper.resolve(decoding)

    def prompt_tail(self, text: str) -> str:
        return self.whisper.prompt_tail(text)

    def score(self, clip: TimedClip, texts: Sequence[str], language: str) -> list[Tensor]:
        return self.whisper.score(clip.whisper, texts, language)

    def ctc_frames(self, clips: Sequence[TimedClip]) -> list[CtcFrames]:
        head, frame_s = self._head, self._head.front_end.frame_ms / 1000
        found = head([clip.sound.features for clip in clips]) if clips else []
        return [
            CtcFrames(frames.numpy(), clip.sound.levels_db, head.vocabulary, frame_s)
            for frames, clip in zip(found, clips, strict=True)
        ]


def _bonuses(hotwords: Sequence[str], frames: CtcFrames) -> dict[str, float]:
    """Whisper's beam is narrow, so only hotwords like something that was heard may take it up."""
    heard = frames.text if hotwords else ""
    return {
        phrase: _HOTWORD_BONUS
        for phrase in hotwords
        if any(similarity(way, heard, within=True) >= _LIKE_HEARD for way in readings(phrase))
    }


def _timed(recognition: Recognition, heard: CtcFrames) -> Recognition:
    places = heard.find([word.word for word in recognition.words])
    words = [
        replace(word, start=start_s, end=end_s)
        for word, (start_s, end_s) in zip(recognition.words, heard.spans(places), strict=True)
    ]
    support = fmean([where.confidence if where else 0 for where in places] or [0])
    return replace(recognition, words=words, trimmed=True, corroborated=support >= _CORROBORATED)
