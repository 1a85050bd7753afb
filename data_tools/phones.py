"""Prepared English corpora as one, with the times of their phones, from PocketSphinx."""

import functools
import multiprocessing
import re
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from data_tools import combined
from data_tools.corpus import Corpus, Request
from speech.cli.console import progress_bar
from speech.data.manifest import Utterance
from speech.data.phone_manifest import Aligned, SpokenWord, write_aligned
from speech.errors import AudioError, SpeechError
from speech.models.checkpoint import shipped_model
from speech.models.seq2seq.generation import generate
from speech.models.seq2seq.model import Seq2Seq
from speech.text.normalizers import basic
from speech.text.phones import PHONE_IDS

_RATE = 16_000
_FRAMES_PER_S = 100
# Two Gaussians, scored on every other frame: twice as fast as the defaults.
_SETTINGS = {"lm": None, "loglevel": "FATAL", "bestpath": False, "topn": 2, "ds": 2}


def read(request: Request) -> Corpus:
    kept = []
    for utterance in combined.gather(request):
        if re.fullmatch(r"[a-z' ]+", text := basic(utterance.text)):
            kept.append(replace(utterance, text=text))
        else:
            request.rejects.add("whose text is not in the letters a to z", utterance.id)
    return combined.with_dev(kept)


def write(corpus: Corpus, request: Request) -> list[str]:
    """Returns a line that describes each manifest."""
    words = {word for split in corpus.values() for u in split for word in u.text.split()}
    guesses = _guessed(sorted(word for word in words if _decoder().lookup_word(word) is None))
    lines, context = [], multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(mp_context=context, initializer=_learn, initargs=(guesses,)) as pool:
        for split, utterances in corpus.items():
            rows, results = [], pool.map(_align, utterances, chunksize=8)
            with progress_bar(len(utterances), iterable=results, desc=split) as bar:
                for utterance, result in zip(utterances, bar, strict=True):
                    if isinstance(result, str):
                        request.rejects.add(result, utterance.id)
                    else:
                        rows.append(Aligned(utterance, result))
            path = request.output_dir / f"{split}.jsonl"
            with request.output(path.name).replacing() as partial:
                write_aligned(partial, rows)
            minutes = sum(row.utterance.duration_s for row in rows) / 60
            lines.append(f"{path}: {len(rows)} utterances, {minutes:.1f} min")
    request.write_left_out()
    return lines


@functools.cache
def _decoder() -> Any:
    try:
        import pocketsphinx
    except ImportError as error:
        raise SpeechError("aligning phones needs PocketSphinx: pip install pocketsphinx") from error
    return pocketsphinx.Decoder(**_SETTINGS)


def _guessed(words: Sequence[str]) -> dict[str, str]:
    results = generate(Seq2Seq.load(shipped_model("g2p"), torch.device("cpu")), words)
    return {word: result.text for word, result in zip(words, results, strict=True) if result.text}


def _learn(pronunciations: dict[str, str]) -> None:
    for word, phones in pronunciations.items():
        _decoder().add_word(word, phones, False)


def _align(utterance: Utterance) -> tuple[SpokenWord, ...] | str:
    """The words, or why there are none."""
    try:
        samples = utterance.samples(_RATE)
    except AudioError:
        return "with unreadable audio"
    samples = samples * (20_000 / max(float(np.abs(samples).max(initial=0)), 1e-6))
    audio, decoder = samples.astype("<i2").tobytes(), _decoder()
    try:
        # The first pass chooses pronunciations and pauses, and the second places the phones.
        for prepare in (lambda: decoder.set_align_text(utterance.text), decoder.set_alignment):
            prepare()
            decoder.start_utt()
            decoder.process_raw(audio, full_utt=True)
            decoder.end_utt()
    except RuntimeError:
        return "whose text does not fit the audio"
    words = []
    for word in decoder.get_alignment():
        phones = [(phone.name, phone.start, phone.start + phone.duration) for phone in word]
        if phones and phones[0][0] in PHONE_IDS:
            edges = [start for _, start, _ in phones] + [phones[-1][2]]
            ids = tuple(PHONE_IDS[name] for name, _, _ in phones)
            words.append(SpokenWord(ids, tuple(edge / _FRAMES_PER_S for edge in edges)))
    whole = len(words) == len(utterance.text.split())
    return tuple(words) if whole else "whose text does not fit the audio"
