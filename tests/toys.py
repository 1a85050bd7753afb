"""A language of beeps, which a tiny model learns in seconds: each letter has its own pitch."""

import json
import random

import numpy as np
import soundfile

from tests.sounds import RATE, silence, tone

PITCHES = {"a": 400, "b": 900, "c": 1600, " ": 2600, "\u0436": 4000}
LETTER_S, GAP_S = 0.12, 0.08
CONFIG = """
[model]
dropout = 0.05
front_end = { bands = 16, channels = 4 }
encoder = { layers = 1, size = 32 }
decoder = { size = 32, embedding_size = 8, attention_size = 16 }

[training]
epochs = 40
batch_size = 8
learning_rate = 1e-2
warmup_steps = 10
average = 2
average_of = "last"
"""


def beeps(text, rate=RATE):
    fade = np.hanning(round(LETTER_S * rate)).astype("f4")
    gap = silence(GAP_S, rate)
    parts = [p for letter in text for p in (tone(LETTER_S, rate, PITCHES[letter]) * fade, gap)]
    sound = np.concatenate([gap, *parts])
    return sound + np.random.default_rng(0).normal(0, 0.003, len(sound)).astype("f4")


def sentences(count, letters="abc", seed=0):
    chance = random.Random(seed)

    def word():
        return "".join(chance.choices(letters, k=chance.randint(1, 3)))

    return [" ".join(word() for _ in range(chance.randint(1, 2))) for _ in range(count)]


def write_recordings(folder, texts):
    """Audio with sidecar text, from eight speakers."""
    for index, text in enumerate(texts):
        path = folder / f"speaker{index % 8}" / f"{index}.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, beeps(text), RATE)
        path.with_suffix(".txt").write_text(text, "utf-8")
    return folder


def rows(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def write_rows(path, items):
    path.write_text("".join(json.dumps(item) + "\n" for item in items))
    return path
