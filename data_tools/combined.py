"""Prepared corpora as one, with stretches of sound in which nobody speaks."""

import math
from collections.abc import Iterator
from dataclasses import replace

from data_tools.corpus import Corpus, Request, keep_safe
from data_tools.splitting import hold_out
from speech.audio.augmentation import sounds_in
from speech.data.manifest import Utterance, read_manifest
from speech.errors import SpeechError
from speech.text.normalizers import basic

_DEV_SHARE = 0.03  # it only ranks epochs, and every speaker in it is missed in training
_STRETCH_S = 8  # at most


def read(request: Request) -> Corpus:
    corpus = with_dev(gather(request))
    corpus["train"] += _stretches(request)
    return corpus


def gather(request: Request) -> list[Utterance]:
    """A source is a manifest, or a prepared folder, of which only the training set is read."""
    if not request.sources:
        raise SpeechError("name one or more folders from `speech prepare` with --source")
    unwanted = [basic(phrase) for phrase in request.without]
    kept: dict[tuple[object, ...], Utterance] = {}
    for number, source in enumerate(request.sources, 1):
        manifest = keep_safe(request, source / "train.jsonl" if source.is_dir() else source)
        for utterance in read_manifest(manifest):
            text, name = basic(utterance.text), f"{number}/{utterance.id}"
            if any(f" {phrase}" in f" {text}" for phrase in unwanted):
                request.rejects.add("with a phrase that is to be left out", name)
            else:
                key = utterance.id, text, round(utterance.duration_s, 1)  # sources may overlap
                kept.setdefault(key, replace(utterance, id=name))
    return list(kept.values())


def with_dev(utterances: list[Utterance]) -> Corpus:
    if not utterances:
        raise SpeechError("no usable utterance was found")
    return hold_out({"train": utterances}, ["dev"], _DEV_SHARE)


def _stretches(request: Request) -> Iterator[Utterance]:
    for number, (path, length_s) in enumerate(sounds_in(request.no_speech, "--no-speech")):
        count = math.ceil(length_s / _STRETCH_S)
        for place in range(count):
            each_s = length_s / count
            yield Utterance(f"no-speech/{number}-{place}", path, each_s, "", place * each_s)
