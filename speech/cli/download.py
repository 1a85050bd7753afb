"""`speech download`."""

import argparse

from speech.cli.arguments import add_runtime_arguments
from speech.cli.console import report
from speech.cli.process import start_torch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("models", nargs="*", metavar="MODEL", help="as for transcribe's --model (default: auto)")
    add("--speakers", action="store_true", help="also the models that tell speakers apart")
    add("--wake", action="store_true", help="also the models that listen for a wake phrase")
    add("--precision", default="auto", help="that the later runs will use")
    add_runtime_arguments(parser)


def run(args: argparse.Namespace) -> int:
    start_torch(args.threads)
    from speech.engines.loading import load_engine
    from speech.engines.scheduled import ScheduledEngine
    from speech.runtime.device import choose_device
    from speech.transcribe.speakers.diarizer import load_speaker_models
    from speech.wake.confirmation import MODEL

    names = [*(args.models or ["auto"]), *[MODEL] * args.wake]
    # Each of auto's models is named, since auto would go on without Granite if that failed.
    parts = (("base", "granite") if name == "auto" else (name,) for name in names)
    for name in dict.fromkeys(part for own in parts for part in own):
        ScheduledEngine(load_engine(name, device=args.device, precision=args.precision)).warm_up()
        report(f"{name} is ready")
    if args.speakers:
        load_speaker_models("speakers", choose_device(args.device))
        report("the speakers' models are ready")
    return 0
