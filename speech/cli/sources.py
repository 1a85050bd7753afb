"""The flags that choose where live audio comes from."""

import argparse
import logging
from typing import TYPE_CHECKING

from speech.cli.arguments import positive
from speech.errors import SpeechError

if TYPE_CHECKING:
    from speech.audio.reading import Recording


def add_source_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("input")
    add = group.add_mutually_exclusive_group().add_argument
    add("--mic", metavar="NAME_OR_NUMBER", help="from `speech devices`")
    add("--input", metavar="FILE", help="a recording, or - for standard input")
    raw = "the input, by default standard input, is headerless 16-bit little-endian mono"
    group.add_argument("--raw", type=positive, metavar="RATE", help=raw)


def recording_in(args: argparse.Namespace) -> "Recording | None":
    """None stands for the microphone. It is checked here, since models take seconds to load."""
    from speech.audio.container import STANDARD_INPUT
    from speech.audio.microphone import choose_input
    from speech.audio.reading import Recording

    if args.raw and args.mic is not None:
        raise SpeechError("--raw describes a file or a pipe, and cannot go with --mic")
    if args.raw or args.input is not None:
        source = STANDARD_INPUT if args.input is None else args.input
        return Recording(source, args.raw, live=True, raw=bool(args.raw))
    choose_input(args.mic)
    logging.getLogger(choose_input.__module__).setLevel(logging.INFO)
    return None
