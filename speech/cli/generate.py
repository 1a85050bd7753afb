"""`speech generate`."""

import argparse
import codecs
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from speech.cli.arguments import add_runtime_arguments, positive
from speech.cli.console import report, show
from speech.cli.process import start_torch
from speech.errors import SpeechError

if TYPE_CHECKING:
    from speech.models.seq2seq.model import Seq2Seq


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a text model from `speech train`, or g2p")
    add("text", nargs="*", default=[], metavar="TEXT", help="default: each line of standard input")
    add("--beam-size", type=positive, metavar="N", help="1 is greedy (default: the model's own)")
    add_runtime_arguments(parser)


def run(args: argparse.Namespace) -> int:
    start_torch(args.threads)
    from speech.models.seq2seq.generation import generate

    model = text_model(args.model, args.device)
    number, failed = 0, False
    given = [" ".join(args.text)]
    for lines in [given] if args.text not in ([], ["-"]) else _arriving_lines():
        for result in generate(model, lines, args.beam_size):
            number += 1
            for warning in result.warnings:
                report(f"line {number}: warning: {warning}")
            if result.error:
                report(f"line {number}: {result.error}")
                failed = True
            show(f"{result.text}\n")  # even for a failure, so that lines keep their numbers
    return int(failed)


def text_model(name: str, device: str) -> "Seq2Seq":
    from speech.models.checkpoint import trained_model
    from speech.models.seq2seq.model import Seq2Seq
    from speech.runtime.device import choose_device

    if not (path := trained_model(name)):
        raise SpeechError(f"{name!r} is neither a model from `speech train` nor g2p")
    return Seq2Seq.load(path, choose_device(device))


def _arriving_lines() -> Iterator[list[str]]:
    """The whole lines that have come, so that a file is batched and a pipe is not kept waiting."""
    decoder, held = codecs.getincrementaldecoder("utf-8-sig")("replace"), ""
    while block := os.read(sys.stdin.fileno(), 1 << 16):
        *lines, held = (held + decoder.decode(block)).split("\n")
        yield lines
    if held := held + decoder.decode(b"", True):
        yield [held]
