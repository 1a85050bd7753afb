"""make or adapt a model for one wake phrase"""

import argparse
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from speech.cli.arguments import add_runtime_arguments, positive
from speech.cli.console import report, show
from speech.cli.outputs import add_overwrite_argument, replaceable
from speech.cli.process import start_torch
from speech.errors import SpeechError
from speech.provenance import Output, request_mark

if TYPE_CHECKING:
    from data_tools.corpus import Corpus
    from speech.data.manifest import Utterance
    from speech.models.trigger.model import Trigger
    from speech.models.trigger.phrase import Phrase

_RECIPE = "wake-phrase"
_FOLDS = 3  # each costs one more training, and fewer leave out more of the samples at once


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("phrase", metavar="PHRASE", help="words, or 'words=PHONES'")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="a .safetensors file")
    add("--samples", type=Path, metavar="DIR", help="recordings of the phrase, one in each file")
    add("--negatives", type=Path, metavar="DIR", help="recordings that must not wake it")
    add("--noise", type=Path, metavar="DIR", help="backgrounds to lay the recordings over")
    add(
        "--init",
        default="wake",
        metavar="FILE",
        help="the model to adapt (default: the shipped one)",
    )
    add("--epochs", type=positive, metavar="N", help="of 600 scenes each (default: 4)")
    add_overwrite_argument(parser)
    add_runtime_arguments(parser)


def run(args: argparse.Namespace) -> int:
    output: Path = args.output
    plot = output.with_name(f"{output.name}.png")
    if output.is_dir():
        raise SpeechError(f"--output must name a file, and {output} is a folder")
    output.parent.mkdir(parents=True, exist_ok=True)
    folders = [it and it.resolve() for it in (args.samples, args.negatives, args.noise)]
    marks = [request_mark(args.phrase, folders, args.init)]
    files = [Output(path, marks, args.overwrite) for path in (output, plot)]
    if len(replaceable(files)) < len(files):
        return 1
    start_torch(args.threads, training=True)
    from data_tools import wake_clips
    from speech.evaluation.wake_adaptation import backgrounds, trial
    from speech.evaluation.wake_plots import trade_off_figure
    from speech.models.checkpoint import Checkpoint, shipped_model
    from speech.models.trigger.model import Trigger
    from speech.models.trigger.phrase import Phrase

    if output.exists() and Checkpoint.load(output).kind != "trigger":
        raise SpeechError(f"{output} is another kind of model; choose another --output")
    phrase = Phrase.parse(args.phrase)
    report(f"training for {phrase.text!r} ({phrase.phones})")
    if phrase.warning:
        report(f"warning: {phrase.warning}")
    noise = backgrounds(args.noise)
    with _workspace() as work:
        made, said, others = _gather(args, phrase, work)

        def trained(samples: "list[Utterance]") -> "Trigger":
            return _train(args, phrase, wake_clips.combined(made, samples, others), work)

        model = trained(said)
        with files[0].replacing() as partial:
            model.checkpoint().save(partial)
        # Each sample is heard by a model that was trained without it.
        folds = []
        for number in range(_FOLDS if said else 0):
            report(f"cross-validating, {number + 1} of {_FOLDS}")
            held = said[number::_FOLDS]
            folds.append((trained([clip for clip in said if clip not in held]), held))
        positives = said or [clip for clip in made["dev"] if clip.text]
        negatives = [clip for clip in made["dev"] + others["dev"] if not clip.text]
        shipped, own = Trigger.load(shipped_model("wake")), Phrase.parse(phrase.with_phones)
        trials = {
            "typed phrase": trial(phrase, [(shipped, positives)], (shipped, negatives), noise),
            "this model": trial(own, folds or [(model, positives)], (model, negatives), noise),
        }
    figure = trade_off_figure({name: t.curve for name, t in trials.items()}, phrase.text)
    with files[1].replacing() as partial:
        figure.savefig(partial, format="png")
    voices = "your samples" if said else "synthetic voices"
    show(f"The GRU alone, on {voices} and on other speech that it was not trained on:\n")
    for name, result in trials.items():
        show(f"  {name}: {result.describe()}\n")
    show(f"{plot}\n{output}\n")
    return 0


@contextmanager
def _workspace() -> Iterator[Path]:
    """A folder that also takes the cached features, which would outlive their audio elsewhere."""
    from speech.training.feature_cache import kept_in

    with tempfile.TemporaryDirectory() as name, kept_in(Path(name) / "features"):
        yield Path(name)


def _gather(
    args: argparse.Namespace, phrase: "Phrase", work: Path
) -> "tuple[Corpus, list[Utterance], Corpus]":
    """The synthetic clips, the user's samples, and their negatives."""
    from data_tools import wake_clips
    from data_tools.voices import installed_voices

    voices = installed_voices()
    if not voices and not (args.samples and args.negatives):
        raise SpeechError(
            "there is no synthesiser: install espeak-ng or `pip install piper-tts`, "
            "or give both --samples and --negatives"
        )
    empty: Corpus = {"train": [], "dev": []}
    others = wake_clips.negatives(args.negatives) if args.negatives else empty
    samples = wake_clips.samples(phrase, args.samples) if args.samples else []
    return wake_clips.synthetic(phrase, voices, work), samples, others


def _train(args: argparse.Namespace, phrase: "Phrase", corpus: "Corpus", work: Path) -> "Trigger":
    from speech.data.manifest import write_manifest
    from speech.evaluation.dev import DEV_METRICS
    from speech.models.trigger.model import Trigger
    from speech.runtime.device import choose_device
    from speech.training.recipe import build_task
    from speech.training.trainer import train

    for split, clips in corpus.items():
        write_manifest(work / f"{split}.jsonl", clips)
    changes: dict[str, Any] = {
        "init": args.init,
        "model.phrase": phrase.with_phones,
        "scenes.noise_dirs": [os.fspath(args.noise)] if args.noise else [],
    }
    if args.epochs:
        changes["training.epochs"] = args.epochs
    device = choose_device(args.device)
    task = build_task(_RECIPE, changes, work, device)
    run = Path(tempfile.mkdtemp(dir=work))
    return Trigger.load(train(task, DEV_METRICS["trigger"], run, device))
