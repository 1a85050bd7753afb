"""The recordings that one wake phrase is trained on: synthetic ones, and the user's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from data_tools.corpus import Corpus
from data_tools.voices import Script, Voice
from speech.audio.augmentation import sounds_in
from speech.cli.console import progress_bar
from speech.data.manifest import Utterance
from speech.errors import SpeechError
from speech.models.trigger.phrase import Phrase
from speech.text.normalizers import basic
from speech.training.wake.near_misses import near_miss

_TAKES = {True: 24, False: 6}  # of the phrase, by natural voices and by others
_FEWEST_SAMPLES = 3
_LONGEST_SAMPLE_S = 6
_PIECE_S = 10
_HELD_OUT = 4  # one in this many
_SENTENCES = (
    "Could you put the plates away before dinner",
    "I think the meeting was moved to Thursday",
    "There is a parcel waiting at the front door",
    "How much milk is left in the fridge",
    "She usually walks the dog along the beach",
    "Hey, have you seen my yellow jacket anywhere",
    "Okay, we should probably leave in five minutes",
    "The television has been too loud all evening",
)


def synthetic(phrase: Phrase, voices: Sequence[Voice], folder: Path) -> Corpus:
    """Whole voices are held out, so that dev speaks for a new one."""
    chance, corpus = np.random.default_rng(0), dict[str, list[Utterance]](train=[], dev=[])
    with progress_bar(len(voices), iterable=voices, desc="synthesising") as bar:
        for number, voice in enumerate(bar):
            for take, (script, text) in enumerate(_scripts(phrase, _TAKES[voice.natural], chance)):
                samples, rate = voice.say(script, chance)
                path = folder / f"{voice.name}-{take}.wav"
                soundfile.write(path, samples.clip(-1, 1), rate)
                clip = Utterance(path.stem, path, len(samples) / rate, text, speaker=voice.name)
                corpus["dev" if number % _HELD_OUT == 1 else "train"].append(clip)
    return corpus


def _scripts(
    phrase: Phrase, takes: int, chance: np.random.Generator
) -> Iterator[tuple[Script, str]]:
    """What to say, and the text that labels it."""
    wanted = basic(phrase.text)
    for take in range(takes):
        yield (phrase.words if phrase.spelled_out else wanted + ".,?!"[take % 4]), phrase.text
        yield near_miss(phrase.words, chance, longer=False), ""
        if take % 2 and f" {wanted} " not in f" {basic(text := str(chance.choice(_SENTENCES)))} ":
            yield text, ""
    if len(phrase.words) > 1:
        yield phrase.words[1:], ""
        yield phrase.words[:-1], ""


def samples(phrase: Phrase, folder: Path) -> list[Utterance]:
    """Each file in `folder` is the phrase, said once."""
    found = sounds_in(str(folder), "--samples")
    if long := [path for path, length_s in found if not 0.2 <= length_s <= _LONGEST_SAMPLE_S]:
        raise SpeechError(
            f"{long[0]}: a sample must be the phrase said once, in 0.2 to {_LONGEST_SAMPLE_S} s"
        )
    if len(found) < _FEWEST_SAMPLES:
        raise SpeechError(f"--samples: {folder} needs at least {_FEWEST_SAMPLES} recordings")
    return [Utterance(str(path), path, length_s, phrase.text) for path, length_s in found]


def negatives(folder: Path) -> Corpus:
    """Nothing in `folder` is the phrase. Its files may be of any length."""
    pieces = [
        Utterance(f"{path}@{start_s}", path, min(_PIECE_S, length_s - start_s), "", start_s)
        for path, length_s in sounds_in(str(folder), "--negatives")
        for start_s in range(0, max(1, int(length_s)), _PIECE_S)
    ]
    train = [piece for place, piece in enumerate(pieces) if place % _HELD_OUT != 1]
    return {"train": train, "dev": pieces[1::_HELD_OUT]}


def combined(made: Corpus, said: Sequence[Utterance], others: Corpus) -> Corpus:
    """The user's samples are repeated until they are as many as the synthetic positives.

    They are in dev too, which only shows how training goes.
    """
    copies = max(1, sum(bool(clip.text) for clip in made["train"]) // max(1, len(said)))
    repeated = [replace(u, id=f"{u.id} {n}") for u in said for n in range(copies)]
    corpus = {
        "train": made["train"] + repeated + others["train"],
        "dev": [*made["dev"], *said, *others["dev"]],
    }
    if all(clip.text for clip in corpus["dev"]):
        raise SpeechError(f"--negatives needs two files, or one longer than {_PIECE_S + 1} s")
    return corpus
