"""`speech listen`."""

import argparse
import contextlib
import dataclasses
import json

from speech.cli.arguments import add_runtime_arguments
from speech.cli.console import report, show
from speech.cli.corrections import add_correction_arguments, correction_keywords
from speech.cli.meter import meter
from speech.cli.process import start_torch
from speech.cli.program import Program
from speech.cli.sources import add_source_arguments, recording_in
from speech.cli.waking import add_wake_arguments
from speech.errors import SpeechError
from speech.formats.writers import one_line
from speech.wake.events import Command, Event, Wake


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_wake_arguments(parser)
    add_source_arguments(parser)
    commands = parser.add_argument_group("commands")
    add = commands.add_argument
    add("--no-command", action="store_true", help="report only wakes")
    add("--timeout", type=float, default=5, metavar="SECONDS", help="to begin one (default: 5)")
    add(
        "--pause",
        type=float,
        metavar="SECONDS",
        help="that ends one (default: 0.65, or 1.5 if its sentence seems unfinished)",
    )
    add(
        "--follow-up",
        type=float,
        default=0,
        metavar="SECONDS",
        help="after one, for another to begin with no phrase",
    )
    add("--model", default="auto", help="as for transcribe (default: Granite if it keeps up)")
    add("--language", default="en", help="of the commands (default: en)")
    add("--hotwords", action="append", metavar="A,B", help="names to favour, such as devices'")
    add_correction_arguments(commands)
    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print one JSON object a line")
    add("--exec", metavar="PROGRAM", help="run it for each command, which is its standard input")
    add_runtime_arguments(parser)
    parser.add_argument("--precision", default="auto", help="of the recognisers, as for transcribe")


def run(args: argparse.Namespace) -> int:
    if not args.wake:
        raise SpeechError("name a wake phrase to listen for, such as --wake 'hey kitchen'")
    program = None if args.exec is None else Program(args.exec)
    recording, corrections = recording_in(args), correction_keywords(args)
    start_torch(args.threads)
    from speech.wake.listener import Listener

    listener = Listener(
        args.wake,
        sensitivity=args.sensitivity,
        confirm=not args.no_confirm,
        command=not args.no_command,
        timeout_s=args.timeout,
        pause_s=args.pause,
        follow_up_s=args.follow_up,
        model=args.model,
        language=args.language,
        hotwords=",".join(args.hotwords or ()),
        device=args.device,
        precision=args.precision,
        **corrections,
    )
    events, phrase = listener.listen(recording, mic=args.mic), ""
    if recording is None:
        for text, phones in listener.phrases:
            report(f"say {text!r} ({phones})")
    with meter(listener), contextlib.closing(events):
        for event in events:
            show(f"{_as_json(event) if args.json else _as_text(event)}\n")
            phrase = event.phrase if isinstance(event, Wake) else phrase
            if program and (isinstance(event, Command) or args.no_command):
                text = event.text if isinstance(event, Command) else phrase
                program.submit(text, phrase, wait=recording is not None)
    return int(program is not None and not program.finish())


def _as_json(event: Event) -> str:
    return json.dumps({"event": type(event).__name__.lower(), **dataclasses.asdict(event)})


def _as_text(event: Event) -> str:
    if isinstance(event, Wake):
        return f"{event.time:8.2f}  wake     {one_line(event.phrase)}"
    if isinstance(event, Command):
        return f"{event.start:8.2f}  command  {one_line(event.text)}"
    return f"{event.time:8.2f}  timeout"
