"""How the files of `f5d9aa0/` were made, by that release. Like `make.py`, it is not run again.

`python PATH/make_f5d9aa0.py FOLDER` makes them all. With `transcripts` after FOLDER it makes only
the transcripts, which is how the earlier release made those of `0.1.0/`.
"""

import contextlib
import itertools
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from make import speech

from speech.audio.reading import Recording
from speech.training.config import read_recipe, recipes

AUDIO, RATE = Path(__file__).resolve().parent.parent / "data", 16_000
RIVER = "A small boat was moving slowly down the Rivver."


def spoken(name, speed=1):
    return Recording(AUDIO / f"{name}.ogg").read(round(speed * RATE))


def write_manifests(rows):
    for split in ("train", "dev"):
        Path(f"{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def transcripts(folder, more):
    first, second = spoken("command"), spoken("river", 1.4)
    call = np.zeros((len(first) + len(second), 2), np.float32)
    call[: len(first), 0], call[len(first) :, 1] = first, second
    soundfile.write("call.wav", call, RATE)
    soundfile.write("talk.wav", call.sum(1), RATE)
    Path("talk.txt").write_text("Turn on the light. Nobody ever says these words here.\n" + RIVER)
    lines = {
        "plain": "transcribe talk.wav",
        "words": "transcribe call.wav --channels each --word-timestamps",
    }
    for name, line in (lines | more).items():
        text = speech(f"{line} --model base --language en -f json")
        (folder / f"transcript-{name}.json").write_text(text, "utf-8")


def models(folder):
    from speech.transcribe.speakers.diarizer import load_speaker_models

    def train(recipe, name, settings):
        speech(f"train {recipe} --data . -o {name} training.save_float16=true {settings}")
        return shutil.copy(f"{name}/model.safetensors", folder / f"{name}.safetensors")

    river = AUDIO / "river.ogg"
    write_manifests(
        [{"audio_filepath": str(river), "duration": Recording(river).measure(), "text": RIVER}]
    )
    settings = """init=tiny model.rank=1 training.epochs=30 training.warmup_steps=0
        training.learning_rate=5e-3 training.average_of=last"""
    adapter = train("whisper-adapt", "adapter", settings)
    heard = speech(f"transcribe {river} --model {adapter}")

    rows = []
    for name, speed in itertools.product(("garden", "train"), (0.8, 1, 1.3)):
        soundfile.write(path := f"{name}-{speed}.wav", spoken(name, speed), RATE)
        rows.append({"audio_filepath": path, "duration": 3, "text": "", "speaker": speed})
    write_manifests(rows)
    settings = "model.whisper=tiny model.channels=4 model.size=8 training.epochs=5"
    embedder = load_speaker_models(str(train("speakers", "speakers", settings))).embedder
    (vector,) = embedder(spoken("river"), [np.arange(99)])
    expected = {"adapter": heard, "speakers": [round(float(value), 4) for value in vector]}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    lines = (f"{json.dumps(name)}: {json.dumps(read_recipe(name))}" for name in recipes())
    (folder / "recipes.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    target.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        if sys.argv[2:] == ["transcripts"]:
            transcripts(target, {})
        else:
            speakers = "transcribe talk.wav --speaker-names Zoë,Bo --speakers 2 --word-timestamps"
            transcripts(target, {"speakers": speakers, "aligned": "align talk.wav talk.txt"})
            models(target)
