"""`speech export`."""

import argparse
from pathlib import Path

from speech.cli.console import show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run of granite-adapt or whisper-adapt, or its model")
    add("-o", "--output-dir", type=Path, required=True, metavar="DIR")


def run(args: argparse.Namespace) -> int:
    from speech.models.export import export

    export(args.model, args.output_dir)
    show(f"{args.output_dir}\n")
    return 0
