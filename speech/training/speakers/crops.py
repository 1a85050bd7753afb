"""The frozen encoder's frames for each crop of a manifest, computed once and kept on disk."""

import hashlib
import random
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import soxr
import torch
from torch import Tensor
from tqdm import tqdm

from speech.audio.resampling import Samples
from speech.data.manifest import Utterance
from speech.errors import AudioError
from speech.files import file_identity
from speech.models.checkpoint import read_tensors, write_tensors
from speech.models.speaker.features import FRAME_SAMPLES, FrozenBlocks
from speech.models.whisper.config import SAMPLE_RATE
from speech.notices import Notice
from speech.training import cache_space, feature_cache
from speech.training.waveform_scenes import SceneConfig, Scenery

_SPEEDS = (1.0, 0.9, 1.1)  # at another speed a speaker is another voice
_UTTERANCES_OF_A_VOICE = 6  # many voices matter more than many hours
_UTTERANCES_IN_A_FILE = 250
_CROPS_IN_A_SCENE = 5  # about 8 s, like the windows that the head is used on
_SHORTEST_FRAMES, _LONGEST_FRAMES = 15, 50  # of a crop: more of one recording teaches little
_QUIET_DB = 22  # below the loud frames


class _Take(NamedTuple):
    voice: str
    speed: float
    utterance: Utterance


def crops_of(samples: Samples) -> list[Samples]:
    """An utterance without its long pauses, in two pieces of whole frames if it is long enough."""
    frames = samples[: len(samples) // FRAME_SAMPLES * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)
    if len(frames) < _SHORTEST_FRAMES:
        return []
    power = frames.var(1)
    loud = power > np.quantile(power, 0.95) * 10 ** (-_QUIET_DB / 10)
    sustained = np.convolve(loud, np.ones(5), "same") >= 3  # which a click is not
    frames = frames[np.convolve(sustained, np.ones(5), "same") > 0][: 2 * _LONGEST_FRAMES]
    count = min(2, len(frames) // _SHORTEST_FRAMES)
    return [crop.flatten() for crop in np.array_split(frames, count)] if count else []


def voice_crops(
    utterances: Sequence[Utterance], blocks: FrozenBlocks, scenes: SceneConfig
) -> dict[str, list[Tensor]]:
    """For each voice, its crops' frames, each (T, D) in float16."""
    first = list(_takes(utterances))
    # Each speaker is heard once more as another voice, and half of those only by telephone.
    # Without these the head takes all callers for one another.
    near, calling = list[_Take](), list[_Take]()
    for take in (take for take in first if take.speed == 1):
        by_telephone, faster = divmod(zlib.crc32(take.voice.encode()) % 4, 2)
        speed, speaker = _SPEEDS[1 + faster], take.voice.rpartition("@")[0]
        (calling if by_telephone else near).append(
            _Take(f"{speaker}@{speed}", speed, take.utterance)
        )
    calls = scenes.model_copy(update={"telephone_share": 1.0})
    voices: dict[str, list[Tensor]] = {}
    for takes, config in ((first, scenes), (near, scenes), (calling, calls)):
        for voice, crop in _cached(takes, blocks, config):
            voices.setdefault(voice, []).append(crop)
    return voices


def _cached(
    takes: Sequence[_Take], blocks: FrozenBlocks, scenes: SceneConfig
) -> Iterator[tuple[str, Tensor]]:
    scenery = Scenery(scenes)
    for start in tqdm(range(0, len(takes), _UTTERANCES_IN_A_FILE), "features", disable=None):
        part = takes[start : start + _UTTERANCES_IN_A_FILE]
        sources = [(take, file_identity(take.utterance.path)) for take in part]
        key = hashlib.sha256(repr((sources, blocks.key, scenes)).encode())
        path = feature_cache.folder() / f"voices-1-{key.hexdigest()[:24]}.safetensors"
        if path.exists():
            tensors, stored = read_tensors(path)
            names, frames = stored["voices"], list(tensors["frames"].split(stored["lengths"]))
            feature_cache.mark_used(path)
        else:
            names, frames = _encode(part, blocks, scenery, np.random.default_rng(start))
            size = sum(crop.nbytes for crop in frames)
            if frames and cache_space.make_room(feature_cache.folder(), size):
                header = {"voices": names, "lengths": [len(crop) for crop in frames]}
                write_tensors(path, {"frames": torch.cat(frames)}, header)
        yield from zip(names, frames, strict=True)


def _takes(utterances: Sequence[Utterance]) -> Iterator[_Take]:
    """An utterance whose speaker is not known is a voice of its own."""
    counts: Counter[str] = Counter()
    for utterance in random.Random(0).sample(utterances, len(utterances)):
        speaker = utterance.speaker or ""
        if not speaker or speaker.startswith("sentence: "):  # as Common Voice 1 is prepared
            speaker = utterance.id
        if (turn := counts[speaker] // _UTTERANCES_OF_A_VOICE) < len(_SPEEDS):
            counts[speaker] += 1
            yield _Take(f"{speaker}@{_SPEEDS[turn]}", _SPEEDS[turn], utterance)


def _encode(
    takes: Sequence[_Take], blocks: FrozenBlocks, scenery: Scenery, chance: np.random.Generator
) -> tuple[list[str], list[Tensor]]:
    crops: list[tuple[str, Samples]] = []
    for voice, speed, utterance in takes:
        try:
            samples = utterance.recording().read(SAMPLE_RATE)
        except AudioError as error:
            Notice("left_out", f"leaving out {error}").log()
            continue
        if speed != 1:
            samples = soxr.resample(samples, SAMPLE_RATE * speed, SAMPLE_RATE)
        crops += [(voice, crop) for crop in crops_of(samples)]
    crops = [crops[index] for index in chance.permutation(len(crops))]
    frames: list[Tensor] = []
    for start in range(0, len(crops), _CROPS_IN_A_SCENE):
        chosen = [crop for _, crop in crops[start : start + _CROPS_IN_A_SCENE]]
        scene = torch.from_numpy(scenery.scene(chosen, chance))
        encoded = blocks([scene.float()])[0].half().cpu()
        frames += encoded.split([len(crop) // FRAME_SAMPLES for crop in chosen])
    return [voice for voice, _ in crops], frames
