"""`speech train`."""

import argparse
import sys
from pathlib import Path

from speech import ranks
from speech.cli.arguments import add_runtime_arguments
from speech.cli.console import show
from speech.cli.process import start_torch
from speech.files import write_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from speech.training.config import recipes

    add = parser.add_argument
    add(
        "recipe",
        metavar="RECIPE_OR_CONFIG",
        help="granite-adapt fine-tunes a recogniser, and birnn trains one from scratch. "
        f"It may be a TOML file, a preset's name, or any of {', '.join(recipes())}",
    )
    add("overrides", nargs="*", default=[], metavar="key=value", help="such as training.epochs=10")
    add("--data", type=Path, required=True, metavar="DIR", help="with train.jsonl and dev.jsonl")
    add("-o", "--output-dir", type=Path, required=True, metavar="DIR", help="a run here resumes")
    add_runtime_arguments(parser)


def run(args: argparse.Namespace) -> int:
    start_torch(args.threads, training=True)
    from speech.evaluation.dev import DEV_METRICS
    from speech.evaluation.gain import baseline_errors, final_errors, verdict
    from speech.runtime.device import choose_device
    from speech.training.config import read_overrides
    from speech.training.recipe import build_task
    from speech.training.trainer import joined_on, train

    device = choose_device(args.device)
    with joined_on(device):
        task = build_task(args.recipe, read_overrides(args.overrides), args.data, device)
        metric = DEV_METRICS[task.config["kind"]]
        before = baseline_errors(task, metric, device)
        for name, errors in before.items():
            _say(f"before: dev {errors} for {name}")
        path = train(task, metric, args.output_dir, device)
        lines = verdict(task, before, final_errors(task, metric, path, device)) if before else []
    for line in lines:
        _say(line)
    if ranks.rank() == 0:
        if lines:
            write_lines(args.output_dir / "result.txt", lines)
        show(f"{path}\n")
    return 0


def _say(line: str) -> None:
    if ranks.rank() == 0:
        print(line, file=sys.stderr, flush=True)
