"""`speech plot`."""

import argparse
import math
from pathlib import Path

from speech.cli.arguments import add_runtime_arguments
from speech.cli.console import report, show
from speech.cli.recognition import add_recognition_arguments, engine_from
from speech.cli.runtime import start_torch
from speech.errors import SpeechError
from speech.transcribe.options import Options

_LONGEST_S = 30
_SHORTEST_S = 0.05


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model from `speech train`")
    add("input", metavar="INPUT", help="an audio file")
    add(
        "-o",
        "--output",
        type=Path,
        default=Path("plot.png"),
        metavar="FILE",
        help="png, svg or pdf",
    )
    add("--offset", type=float, default=0, metavar="SECONDS", help="where in the audio to start")
    add_recognition_arguments(parser)
    add_runtime_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if not 0 <= args.offset < math.inf:
        raise SpeechError(f"--offset must be 0 or more, not {args.offset}")
    start_torch(args.threads)
    from speech.audio.reading import Recording
    from speech.evaluation.plots import recognition_figure, save
    from speech.models.checkpoint import trained_model
    from speech.transcribe.birnn_engine import BiRNNEngine

    if not trained_model(args.model):
        raise SpeechError(f"plot needs a model from `speech train`, not {args.model!r}")
    engine = engine_from(args)
    assert isinstance(engine, BiRNNEngine)
    options = engine.resolve(Options(language=args.language, beam_size=args.beam_size))
    recording = Recording(args.input, span_s=(args.offset, _LONGEST_S))
    samples = recording.read(engine.sample_rate)
    if recording.duration_s < _SHORTEST_S:
        raise SpeechError(f"{recording.name}: there is no audio after {args.offset:g} s")
    if (recording.expected_s or 0) > args.offset + _LONGEST_S:
        report(f"drawing {_LONGEST_S} s of {recording.name}; choose another part with --offset")
    save(recognition_figure(engine, samples, options), args.output)
    show(f"{args.output}\n")
    return 0
