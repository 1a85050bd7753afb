"""Choosing the subcommand, and turning failures into one line and an exit status."""

import argparse
import contextlib
import importlib
import os
import signal
import sys
import threading
import traceback
from collections.abc import Sequence
from typing import NoReturn

from speech import __version__
from speech.cli.arguments import CommandParser
from speech.cli.console import report, set_up_streams
from speech.errors import SpeechError

# Each is a module with `add_arguments(parser)` and `run(args) -> int`.
_COMMANDS = {
    "transcribe": ("speech.cli.transcribe", "turn audio and video files into text or subtitles"),
    "align": ("speech.cli.align", "find the times of a transcript that you already have"),
    "edit": ("speech.cli.edit", "correct a transcript in the browser while its audio plays"),
    "convert": ("speech.cli.convert", "write a transcript or subtitles in another format"),
    "dictate": ("speech.cli.dictate", "show words as they are spoken, from a microphone or a pipe"),
    "listen": ("speech.cli.listen", "wait for a wake phrase, and transcribe the command after it"),
    "serve": ("speech.cli.serve", "offer OpenAI's audio API, Wyoming and a web page"),
    "download": ("speech.cli.download", "fetch and prepare models for use without a network"),
    "devices": ("speech.cli.devices", "list the microphones"),
    "train": ("speech.cli.train", "train a model from a recipe or a config file"),
    "evaluate": ("speech.cli.evaluate", "score a model on a manifest, or compare two"),
    "export": ("speech.cli.export", "write an adapted model in Hugging Face's format"),
    "generate": ("speech.cli.generate", "run a text model on an argument or on standard input"),
    "plot": ("speech.cli.plot", "draw what a trained model makes of one input"),
}


class _Terminated(KeyboardInterrupt):
    """SIGTERM unwinds as Ctrl-C does, which removes a half-written file."""


def _terminate(*_: object) -> NoReturn:
    raise _Terminated


def _added_commands() -> dict[str, tuple[str, str]]:
    """Those that packages declare as entry points, with their module's docstring as summary."""
    from importlib.metadata import entry_points

    found = entry_points(group="speech.commands")
    return {entry.name: (entry.module, entry.load().__doc__ or "") for entry in found}


def main(argv: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    commands = _COMMANDS if argv and argv[0] in _COMMANDS else _COMMANDS | _added_commands()
    listing = "\n".join(f"  {name:12}{summary}" for name, (_, summary) in commands.items())
    parser = argparse.ArgumentParser(
        prog="speech",
        usage="speech COMMAND [--help] ...",
        description=f"Speech recognition on your own machine.\n\ncommands:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", metavar="COMMAND", choices=commands, help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"speech {__version__}")
    name = parser.parse_args(argv[:1] or ["--help"]).command

    module_name, summary = commands[name]
    try:
        command = importlib.import_module(module_name)
        options = CommandParser(prog=f"speech {name}", description=summary)
        command.add_arguments(options)
        status: int = command.run(options.parse(argv[1:]))
    except KeyboardInterrupt as interrupt:
        report("interrupted")
        return 128 + (signal.SIGTERM if isinstance(interrupt, _Terminated) else signal.SIGINT)
    except BrokenPipeError:  # the reader, such as `head`, has all it wants
        return 141
    except SpeechError as error:
        report(str(error))
        return 1
    except OSError as error:
        report(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return 1
    except MemoryError:
        report("there is not enough memory")
        return 1
    return status


def _report_unforeseen(error: BaseException | None) -> None:
    """Libraries have errors of their own, even for a full disk."""
    if os.environ.get("SPEECH_DEBUG"):
        traceback.print_exception(error)
    else:
        report(f"{type(error).__name__}: {error} (SPEECH_DEBUG=1 shows where)")


def run() -> NoReturn:
    """The entry point of the program."""
    set_up_streams()
    signal.signal(signal.SIGTERM, _terminate)
    threading.excepthook = lambda thread: _report_unforeseen(thread.exc_value)
    try:
        status = main(sys.argv[1:])
    except SystemExit as stop:  # from argparse, whose help may be going to a closed pipe
        status = int(stop.code or 0)
    except KeyboardInterrupt:  # a second one, or one before the command was chosen
        status = 128 + signal.SIGINT
    except Exception as error:
        _report_unforeseen(error)
        status = 1
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with contextlib.suppress(OSError):
            stream.flush()
    if processes := sys.modules.get("speech.runtime.processes"):
        processes.stop_processes()
    # Python's own exit, which is skipped below, would remove multiprocessing's named semaphores.
    if multiprocessing := sys.modules.get("multiprocessing.util"):
        multiprocessing._exit_function()
    # Every file is closed by now, and taking torch apart would cost most of a second.
    os._exit(status)
