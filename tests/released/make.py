"""How the files of `0.1.0/` were made. They are never made again: they stand for users' files.

For a later release, run `python PATH/make.py FOLDER` with that release as `speech`, where FOLDER is
new and beside this file.
"""

import contextlib
import io
import itertools
import json
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import surface

from speech.cli.main import _COMMANDS, _added_commands, main
from speech.models.birnn.model import BiRNN
from speech.settings import flattened
from speech.training.config import recipes
from speech.training.recipe import _KINDS

CLIPS = """file,text,speaker,start,end,split
{0}/wake.ogg,Hey kitchen.,Zoë,,,train
{0}/command.ogg,Turn on the light.,Zoë,,,train
{0}/other-wake.ogg,Good morning robot.,Zoë,0.05,1.2,train
{0}/wake-and-command.ogg,Hey kitchen turn on the light.,Zoë,,,dev
{0}/river.ogg,A small boat was moving slowly down the river.,Zoë,,,test
"""
CONFIG = """[model]
front_end = { bands = 8, channels = 2 }
encoder = { layers = 1, size = 4 }
decoder = { size = 4, embedding_size = 2, attention_size = 2 }

[augment]
frequency_masks = 1
time_masks_per_s = 1

[training]
epochs = 3
batch_size = 1
learning_rate = 3e-2
warmup_steps = 2
average = 2
average_of = "last"
save_every_s = 0
"""
QUICK = """training.save_float16=true training.save_every_s=999 training.learning_rate=0.02
    training.batch_size=40 training.warmup_steps=5 training.cpu_bfloat16=false"""
SMALL = """model.dropout=0 model.encoder.size=12 model.encoder.layers=1 model.decoder.size=12
    model.decoder.embedding_size=4 model.decoder.attention_size=4"""


def speech(line, status=0):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert main(line.split()) == status
    return out.getvalue()


def make(folder, work):
    audio, expected = folder.parent.parent / "data", {}

    def train(name, recipe, data, settings):
        speech(f"train {recipe} --data {data} -o {work}/{name} {QUICK} {settings}")
        return work / name / "model.safetensors"

    (work / "clips.csv").write_text(CLIPS.format(audio), "utf-8")
    speech(f"prepare folder --source {work}/clips.csv -o {folder}")
    for split in ("train", "dev", "test"):  # ids would otherwise hold this machine's paths
        path = folder / f"{split}.jsonl"
        path.write_text(path.read_text("utf-8").replace(f"{audio}/", ""), "utf-8")
    (folder / "config.toml").write_text(CONFIG)

    # A run that is interrupted in the middle of its second epoch, and how it then ends.
    run = f"train {folder}/config.toml --data {folder} -o"
    forward, calls = BiRNN.forward, itertools.count(1)

    def interrupted(*arguments):
        if next(calls) == 7:
            raise KeyboardInterrupt
        return forward(*arguments)

    with mock.patch.object(BiRNN, "forward", interrupted):
        speech(f"{run} {folder}/run", 130)
    shutil.rmtree(folder / "run/tensorboard")  # its names hold the machine's
    speech(f"{run} {shutil.copytree(folder / 'run', work / 'resumed')}")
    history = (work / "resumed/history.jsonl").read_text().splitlines()
    expected["run"] = list(map(json.loads, history))

    settings = f"""{SMALL} training.epochs=200 data.subwords=24 data.language_model=true
        model.front_end.bands=16 augment.frequency_masks=0 augment.time_masks_per_s=0"""
    model = shutil.copy(
        train("recognizer", folder / "config.toml", folder, settings),
        folder / "recognizer.safetensors",
    )
    expected["recognizer"] = json.loads(
        speech(f"transcribe {audio}/command.ogg --model {model} -f json --word-timestamps")
    )["segments"]

    pairs = "one\tun\ttrain\ntwo\tdeux\ttrain\nfive\tcinq\ttrain\nten\tdix\tdev\nsix\tsix\ttest\n"
    (work / "pairs.tsv").write_text("source\ttarget\tsplit\n" + pairs)
    speech(f"prepare pairs --source {work}/pairs.tsv -o {work}/pairs")
    shutil.copy(work / "pairs/train.jsonl", folder / "pairs.jsonl")
    settings = f"{SMALL} training.epochs=80 training.average_of=last"
    model = shutil.copy(
        train("text", "dates", work / "pairs", settings), folder / "text.safetensors"
    )
    expected["text"] = speech(f"generate {model} two")

    speech(f"prepare phones --source {folder} -o {work}/phones")
    settings = "model.size=16 model.layers=1 model.channels=2 training.epochs=150"
    phones = train("phone-net", "wake-phones", work / "phones", settings)
    trigger = train("trigger", "wake", work / "phones", f"init={phones} training.epochs=60")
    for name, clips in {"said": ["wake"] * 4, "not": ["command", "river", "train"]}.items():
        (work / name).mkdir()
        for number, clip in enumerate(clips):
            shutil.copy(audio / f"{clip}.ogg", work / name / f"{number}.ogg")
    model = folder / "wake.safetensors"
    with mock.patch("data_tools.voices.installed_voices", list):
        given = f"--samples {work}/said --negatives {work}/not --init {trigger} --epochs 1"
        assert main(["train-wake", "hey kitchen", "-o", str(model), *given.split()]) == 0
    Path(f"{model}.png").unlink()
    expected["wake"] = speech(
        f"listen --wake {model} --input {audio}/wake.ogg --no-confirm --no-command --json"
    )
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


def command_lines(command):
    """The least that the command needs, and each flag and choice that may follow it."""
    parser, needed, flags = surface.parser_of(command), [], []
    for action in parser._actions:
        if action.required:
            needed += [*action.option_strings[:1], next(iter(action.choices or "1"))]
    needed = " ".join(needed)
    for flag, action in parser._option_string_actions.items():
        values = [""] if action.nargs == 0 else action.choices or [str(action.default or "en"), "1"]
        good = [
            f"{flag} {v}".strip() for v in values if surface.accepts(parser, f"{needed} {flag} {v}")
        ]
        assert good or action.dest == "help", flag
        flags += good if action.choices else good[:1]
    choices = [c for a in parser._actions if not a.option_strings for c in a.choices or ()]
    return {"needs": needed, "flags": flags, "first": choices}


def describe(folder):
    found = {
        "python": list(surface.python_facts()),
        "commands": {name: command_lines(name) for name in _COMMANDS | _added_commands()},
        "recipes": list(recipes()),
        "settings": {k: flattened(kind().model_dump(mode="json")) for k, kind in _KINDS.items()},
    }
    (folder / "surface.json").write_text(json.dumps(found, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(sys.argv[1]).resolve(), Path(scratch))
    describe(Path(sys.argv[1]))
