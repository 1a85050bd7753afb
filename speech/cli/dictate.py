"""`speech dictate`."""

import argparse
import contextlib
import os
import signal
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from speech.cli.arguments import add_runtime_arguments, number
from speech.cli.autosave import Autosave
from speech.cli.captions import captions
from speech.cli.console import report
from speech.cli.dictation import RATE, Dictation
from speech.cli.outputs import add_output_arguments, formats_in, layout_in, replaceable
from speech.cli.process import start_torch
from speech.cli.program import Program
from speech.cli.recognition import add_recognition_arguments, engine_from, keywords_in
from speech.cli.sources import add_source_arguments, recording_in
from speech.engines.settings import TASKS
from speech.errors import SpeechError
from speech.formats.transcript import EVERY_FORMAT, render
from speech.provenance import Output, file_mark
from speech.transcribe.spoken_punctuation import HOTWORDS

if TYPE_CHECKING:
    from speech.audio.reading import Recording
    from speech.audio.resampling import Samples
    from speech.keyboard.hold import HeldKey
    from speech.keyboard.typist import Typist

_PAUSE_S = 1.5  # longer than most hesitations; only a sentence's last mark waits for it


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_arguments(parser)
    add = add_recognition_arguments(parser).add_argument
    add("--model", default="auto", help="as for transcribe (default: Granite if it keeps up)")
    add("--task", choices=TASKS, help="translate gives English")
    add("--initial-prompt", metavar="TEXT", help="text whose spellings and style to follow")
    add = parser.add_argument_group("typing by voice").add_argument
    add("--type", action="store_true", help="type into the window that has the focus")
    add("--hold", metavar="KEY", help="listen only while it is down, such as f9 or ctrl_r")
    pause = f"that ends a sentence (default: {_PAUSE_S})"
    add("--pause", type=number(0.3, 10), default=_PAUSE_S, metavar="SECONDS", help=pause)
    commands = 'obey "comma", "new paragraph", "scratch that" and their like, in English'
    add("--spoken-punctuation", action="store_true", help=commands)
    add = add_output_arguments(parser, "txt", EVERY_FORMAT, "save the session there").add_argument
    add("--json", action="store_true", help="print one JSON object a line")
    add("--exec", metavar="PROGRAM", help="run it for each sentence, which is its standard input")
    add_runtime_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if args.spoken_punctuation:
        args.hotwords = [*(args.hotwords or ()), *HOTWORDS]
    options = keywords_in(args, task=args.task, initial_prompt=args.initial_prompt)
    if args.output_format != "txt" and not args.output_dir:
        raise SpeechError("--output-format is that of the saved session, and needs --output-dir")
    formats, recording = formats_in(args), recording_in(args)
    program = None if args.exec is None else Program(args.exec)
    is_file = recording is not None and not recording.arrives
    if args.hold is not None and is_file:
        raise SpeechError("--hold is for a microphone or a pipe, and --input names a file")
    stem = Path(args.input).stem if is_file else time.strftime("dictation-%Y-%m-%d-%H%M%S")
    marks = [file_mark(args.input if is_file else "-")]
    paths = [args.output_dir / f"{stem}.{kind}" for kind in formats if args.output_dir]
    wanted = [Output(path, marks, args.overwrite) for path in paths]
    # A microphone's session cannot be had again, so it takes another name if it must.
    outputs = replaceable(wanted, {os.path.realpath(args.input)}) if is_file else wanted
    if wanted and not outputs:
        return 1

    def content(kind: str) -> str | bytes | None:
        transcript = dictation.transcript()
        return render(transcript, kind, layout_in(args), stem) if transcript.duration else None

    def on_sentence(text: str) -> None:
        if program:
            program.submit(text, "", wait=True)

    with _keyboard(args) as (held, typist):
        start_torch(args.threads)
        from speech.transcribe.keeping_up import keeping_up
        from speech.transcribe.live import WINDOW_S
        from speech.transcribe.recognizer import Recognizer

        recognizer = Recognizer(keeping_up(engine_from(args), args.language, WINDOW_S))
        session = recognizer.live(sample_rate=RATE, pause_s=args.pause, **options)
        session.warm_up()
        dictation = Dictation(session, typist, spoken=args.spoken_punctuation)
        # Stopping is how a microphone or a pipe ends. A file that is stopped is incomplete.
        with (
            Autosave(outputs, content) as saved,
            _stopping(not is_file) as stop,
            captions(args.json, on_sentence, retractions=args.spoken_punctuation) as shown,
        ):
            blocks = _blocks(recording, args.mic, stop)
            if held:
                blocks = held.gated(blocks, RATE, args.pause)
                report(f"hold {args.hold} and speak")
            dictation.follow(blocks, shown, saved.changed, paced=not is_file)
    return int((program is not None and not program.finish()) or len(outputs) < len(wanted))


@contextlib.contextmanager
def _keyboard(args: argparse.Namespace) -> Iterator[tuple["HeldKey | None", "Typist | None"]]:
    """It is reached before the model loads, so that a refusal comes at once."""
    from speech.keyboard.hold import HeldKey
    from speech.keyboard.typist import Typist

    with contextlib.ExitStack() as stack:
        held = typist = None
        if args.hold is not None:
            held = stack.enter_context(contextlib.closing(HeldKey(args.hold)))
        if args.type:
            typist = Typist(held, erases=args.spoken_punctuation)
            stack.callback(typist.close)
        yield held, typist


def _blocks(
    recording: "Recording | None", mic: str | None, stop: threading.Event
) -> Iterator["Samples"]:
    from speech.audio.microphone import Microphone

    if recording is None:
        yield from Microphone(mic, RATE).blocks(stop)
        return
    yield from recording.blocks(RATE, stop=stop)
    for warning in recording.warnings:
        report(f"{recording.name}: warning: {warning}")


@contextlib.contextmanager
def _stopping(gently: bool) -> Iterator[threading.Event]:
    """If `gently`, the first Ctrl-C or SIGTERM only sets the event. A second acts as usual."""
    stop = threading.Event()
    usual = {kind: signal.getsignal(kind) for kind in (signal.SIGINT, signal.SIGTERM)}

    def restore() -> None:
        for kind, handler in usual.items():
            signal.signal(kind, handler)

    def request(*_: object) -> None:
        restore()
        stop.set()

    for kind in usual if gently else ():
        signal.signal(kind, request)
    try:
        yield stop
    finally:
        restore()
