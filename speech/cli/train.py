"""`speech train`."""

import argparse
from pathlib import Path

from speech import ranks
from speech.cli.arguments import add_runtime_arguments
from speech.cli.console import show
from speech.cli.process import start_torch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from speech.training.config import recipes

    add = parser.add_argument
    add("recipe", metavar="RECIPE_OR_CONFIG", help=f"a TOML file, or {', '.join(recipes())}")
    add("overrides", nargs="*", default=[], metavar="key=value", help="such as training.epochs=10")
    add("--data", type=Path, required=True, metavar="DIR", help="with train.jsonl and dev.jsonl")
    add("-o", "--output-dir", type=Path, required=True, metavar="DIR", help="a run here resumes")
    add_runtime_arguments(parser)


def run(args: argparse.Namespace) -> int:
    start_torch(args.threads, training=True)
    from speech.evaluation.dev import DEV_METRICS
    from speech.runtime.device import choose_device
    from speech.training.config import read_overrides
    from speech.training.recipe import build_task
    from speech.training.trainer import train

    device = choose_device(args.device)
    task = build_task(args.recipe, read_overrides(args.overrides), args.data, device)
    path = train(task, DEV_METRICS[task.config["kind"]], args.output_dir, device)
    if ranks.rank() == 0:
        show(f"{path}\n")
    return 0
