"""`speech dictate`."""

import argparse
import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from speech.cli.arguments import add_runtime_arguments
from speech.cli.autosave import Autosave
from speech.cli.captions import Captions, captions
from speech.cli.console import report
from speech.cli.outputs import add_output_arguments, formats_in, layout_in, replaceable
from speech.cli.process import start_torch
from speech.cli.program import Program
from speech.cli.recognition import add_recognition_arguments, engine_from, keywords_in
from speech.cli.sources import add_source_arguments, recording_in
from speech.engines.settings import TASKS
from speech.errors import SpeechError
from speech.formats.events import Final
from speech.formats.transcript import EVERY_FORMAT, render
from speech.provenance import Output, file_mark

if TYPE_CHECKING:
    from speech.audio.reading import Recording
    from speech.audio.resampling import Samples
    from speech.transcribe.live import LiveSession

_RATE = 16_000
_SLOW_STEP_S, _SLOW_STEPS = 1.0, 3  # so many steps this slow in a row are worth a message


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_arguments(parser)
    add = add_recognition_arguments(parser).add_argument
    add("--model", default="base", help="as for transcribe (default: base)")
    add("--task", choices=TASKS, help="translate gives English")
    add("--initial-prompt", metavar="TEXT", help="text whose spellings and style to follow")
    add = add_output_arguments(parser, "txt", EVERY_FORMAT, "save the session there").add_argument
    add("--json", action="store_true", help="print one JSON object a line")
    add("--exec", metavar="PROGRAM", help="run it for each sentence, which is its standard input")
    add_runtime_arguments(parser)


def run(args: argparse.Namespace) -> int:
    options = keywords_in(args, task=args.task, initial_prompt=args.initial_prompt)
    if args.output_format != "txt" and not args.output_dir:
        raise SpeechError("--output-format is that of the saved session, and needs --output-dir")
    formats, recording = formats_in(args), recording_in(args)
    program = None if args.exec is None else Program(args.exec)
    is_file = recording is not None and not recording.arrives
    stem = Path(args.input).stem if is_file else time.strftime("dictation-%Y-%m-%d-%H%M%S")
    marks = [file_mark(args.input if is_file else "-")]
    paths = [args.output_dir / f"{stem}.{kind}" for kind in formats if args.output_dir]
    wanted = [Output(path, marks, args.overwrite) for path in paths]
    # A microphone's session cannot be had again, so it takes another name if it must.
    outputs = replaceable(wanted, {os.path.realpath(args.input)}) if is_file else wanted
    if wanted and not outputs:
        return 1
    start_torch(args.threads)
    from speech.transcribe.recognizer import Recognizer

    session = Recognizer(engine_from(args)).live(sample_rate=_RATE, **options)

    def content(kind: str) -> str | bytes | None:
        transcript = session.transcript()
        return render(transcript, kind, layout_in(args), stem) if transcript.duration else None

    def on_sentence(text: str) -> None:
        if program:
            program.submit(text, "", wait=True)

    # Stopping is how a microphone or a pipe ends. A file that is stopped is incomplete.
    with (
        Autosave(outputs, content) as saved,
        _stopping(not is_file) as stop,
        captions(args.json, on_sentence) as shown,
    ):
        _follow(
            session, _blocks(recording, args.mic, stop), shown, saved.changed, paced=not is_file
        )
    return int((program is not None and not program.finish()) or len(outputs) < len(wanted))


def _blocks(
    recording: "Recording | None", mic: str | None, stop: threading.Event
) -> Iterator["Samples"]:
    from speech.audio.microphone import Microphone

    if recording is None:
        yield from Microphone(mic, _RATE).blocks(stop)
        return
    yield from recording.blocks(_RATE, stop=stop)
    for warning in recording.warnings:
        report(f"{recording.name}: warning: {warning}")


def _follow(
    session: "LiveSession",
    blocks: Iterable["Samples"],
    shown: Captions,
    on_final: Callable[[], None],
    *,
    paced: bool,
) -> None:
    slow_steps = 0
    for block in blocks:
        started = time.monotonic()
        events = session.feed(block)
        spent_s = time.monotonic() - started
        if any(isinstance(event, Final) for event in events):
            on_final()
        for event in events:
            shown.add(event)
        if not session.speaking:
            shown.end_sentence()
        # A much longer block came from a pipe that is faster than speech.
        slow = spent_s > max(_SLOW_STEP_S, len(block) / _RATE / 2)
        slow_steps = slow_steps + 1 if slow else 0
        if paced and slow_steps == _SLOW_STEPS:
            report(
                f"this machine cannot keep up, so words come about every {spent_s:.0f} s; "
                "no audio is lost, and a smaller --model is quicker"
            )
            paced = False
    for event in session.finish():
        shown.add(event)
    shown.end_sentence()


@contextlib.contextmanager
def _stopping(gently: bool) -> Iterator[threading.Event]:
    """If `gently`, the first Ctrl-C or SIGTERM only sets the event. A second acts as usual."""
    stop = threading.Event()
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def request(*_: object) -> None:
        restore()
        stop.set()

    for number in usual if gently else ():
        signal.signal(number, request)
    try:
        yield stop
    finally:
        restore()
